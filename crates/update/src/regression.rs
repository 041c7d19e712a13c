//! Compares a new release with the old one. Pure.

use linewatch_core::update::{Fingerprint, Service};

/// How far a score may move. FP16 kernels that sum in another order stay well inside it.
const SCORE_TOLERANCE: f32 = 0.02;
/// The same, as a share of the highest score, for a model that sees next to nothing in the probe picture.
const RELATIVE_TOLERANCE: f32 = 0.5;
/// Scores this small are rounding noise.
const NOISE: f32 = 0.002;

/// What is wrong with the model in the new release, if anything.
pub fn model_regression(before: &Fingerprint, now: &Fingerprint) -> Option<String> {
    if before.engine != now.engine {
        return Some(format!("the model ran on {} before, and runs on {} now", before.engine, now.engine));
    }
    if before.digest != now.digest {
        return (!(before.built_in && now.built_in)).then(|| "another model is in force than before".into());
    }
    let highest = before.scores.first().copied().unwrap_or_default();
    let tolerance = (highest * RELATIVE_TOLERANCE).clamp(NOISE, SCORE_TOLERANCE);
    let score = |of: &Fingerprint, rank: usize| of.scores.get(rank).copied().unwrap_or_default();
    (0..before.scores.len().max(now.scores.len()))
        .map(|rank| (score(before, rank), score(now, rank)))
        .find(|(was, is)| is.is_nan() || (was - is).abs() > tolerance)
        .map(|(was, is)| format!("the model's outputs changed: a score of {was:.3} is now {is:.3}"))
}

/// Waits for the service to do all that it did before, without a break.
pub struct ServiceCheck<'a> {
    before: &'a Service,
    settle_s: u64,
    /// The run that has worked, and since when.
    working: Option<(String, u64)>,
}

impl<'a> ServiceCheck<'a> {
    pub fn new(before: &'a Service, settle_s: u64) -> Self {
        Self { before, settle_s, working: None }
    }

    /// Takes the service's latest status. Gives what is still wrong, or nothing once it has passed.
    ///
    /// Time is taken from the status itself, so an agent that wrote it once and froze never passes.
    pub fn observe(&mut self, now: Option<&Service>) -> Option<String> {
        let working = self.working.take();
        let Some(now) = now else {
            return Some("the service is not running".into());
        };
        if let Some(fault) = service_regression(self.before, now) {
            return Some(fault);
        }
        let since = working.filter(|(run, _)| *run == now.run).map_or(now.written_s, |(_, since)| since);
        self.working = Some((now.run.clone(), since));
        (now.written_s.saturating_sub(since) < self.settle_s)
            .then(|| format!("the service did not work for {} s without a break", self.settle_s))
    }
}

fn service_regression(before: &Service, now: &Service) -> Option<String> {
    if let Some(engine) = before.engine.as_ref().filter(|_| before.engine != now.engine) {
        let is = now.engine.as_deref().unwrap_or("no engine");
        return Some(format!("the service ran on {engine} before, and runs on {is} now"));
    }
    let lost: Vec<_> = before.cameras.iter().filter(|name| !now.cameras.contains(name)).map(String::as_str).collect();
    if !lost.is_empty() {
        return Some(format!("cameras that worked before do not work now: {}", lost.join(", ")));
    }
    (before.broker && !now.broker).then(|| "the broker was connected before, and is not now".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn print(engine: &str, scores: &[f32]) -> Fingerprint {
        Fingerprint { digest: "d".into(), built_in: false, engine: engine.into(), scores: scores.into() }
    }

    fn service(written_s: u64, run: &str, cameras: &[&str], broker: bool) -> Service {
        let cameras = cameras.iter().map(|&name| name.into()).collect();
        Service { written_s, run: run.into(), engine: Some("cuda".into()), cameras, broker }
    }

    #[test]
    fn rounding_passes_but_other_outputs_or_another_engine_do_not() {
        let before = print("cuda", &[0.9, 0.4, 0.004]);
        assert_eq!(model_regression(&before, &print("cuda", &[0.895, 0.41])), None);
        assert!(model_regression(&before, &print("cuda", &[0.9, 0.3])).unwrap().contains("0.400 is now 0.300"));
        assert!(model_regression(&before, &print("cuda", &[0.9, 0.4, 0.3, 0.2])).is_some());
        assert!(model_regression(&before, &print("cuda", &[f32::NAN, 0.4])).is_some());
        assert!(model_regression(&before, &print("cpu", &before.scores)).unwrap().contains("runs on cpu now"));
    }

    #[test]
    fn only_the_built_in_model_may_change_with_the_release() {
        for built_in in [false, true] {
            let before = Fingerprint { built_in, ..print("cpu", &[0.9]) };
            let now = Fingerprint { digest: "other".into(), built_in, ..print("cpu", &[0.1]) };
            assert_eq!(model_regression(&before, &now).is_none(), built_in);
        }
    }

    #[test]
    fn a_faint_answer_may_not_vanish() {
        assert!(model_regression(&print("cpu", &[0.012, 0.01]), &print("cpu", &[])).is_some());
        assert_eq!(model_regression(&print("cpu", &[0.012, 0.01]), &print("cpu", &[0.013, 0.009])), None);
    }

    #[test]
    fn only_what_worked_before_is_demanded() {
        let before = service(0, "old", &["a"], false);
        assert_eq!(ServiceCheck::new(&before, 0).observe(Some(&service(9, "new", &["a", "b"], false))), None);
        let before = service(0, "old", &["a", "b", "c"], true);
        let fault = |now| ServiceCheck::new(&before, 0).observe(Some(&now)).unwrap();
        assert!(fault(service(9, "new", &["b"], true)).ends_with(": a, c"));
        assert!(fault(service(9, "new", &["a", "b", "c"], false)).contains("broker"));
        assert!(fault(Service { engine: Some("cpu".into()), ..before.clone() }).contains("runs on cpu now"));
    }

    #[test]
    fn it_passes_exactly_when_one_run_has_worked_for_the_settling_time() {
        let before = service(0, "old", &["a"], true);
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut check = ServiceCheck::new(&before, 20);
            let mut run = 0;
            let mut streak = 0;
            for time in (0..300).step_by(5) {
                let upset = random.u8(0..16);
                run += u32::from(upset == 0);
                let now = service(time, &run.to_string(), if upset == 1 { &[] } else { &["a"] }, upset != 2);
                streak = match upset {
                    0 => 1,
                    1..=3 => 0,
                    _ => streak + 1,
                };
                let passed = check.observe(Some(&now).filter(|_| upset != 3)).is_none();
                assert_eq!(passed, streak >= 5, "seed {seed} at {time} s");
            }
        }
    }
}
