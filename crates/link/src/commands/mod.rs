//! Which commands may run: their form, their permission, their expiry, and whether they have run before.

mod journal;
mod model_key;
mod queue;

use std::collections::BTreeSet;

use linewatch_core::command::{Command, Permission, Reply, Request};
pub use linewatch_core::config::remote::vet_config;
use linewatch_core::time::Timestamp;
pub use linewatch_core::trial::Evidence;
use linewatch_core::{redact, text};
use serde_json::Value;

pub use self::journal::{AwaitedUpdate, Journal, digest_of};
pub use self::model_key::ModelKey;
pub use self::queue::{Queue, Queued};

/// The trial of a configuration, on the system's monotonic clock.
pub type Trial = linewatch_core::trial::Trial<std::time::Instant>;

/// The largest command, in bytes. A configuration of 64 cameras with their rules takes about a tenth of it.
pub const MAX_COMMAND_BYTES: usize = 256 * 1024;

const MAX_ID_BYTES: usize = 128;
const MAX_ERROR_CHARS: usize = 2000;
const ALREADY_DONE: &str = "already_done";

/// What to do with a message on the `command` topic.
#[derive(Debug, PartialEq)]
pub enum Decision {
    /// Carry it out.
    Run(Request),
    /// Send this: a refusal, or the reply that its id has had before.
    Answer(Reply),
    /// Nothing, as its id is running and will be answered.
    Ignore,
}

/// The earlier name of [`Decision`].
#[deprecated(note = "renamed to `Decision`")]
pub type Verdict = Decision;

/// Judges a message on the `command` topic.
pub fn judge(payload: &[u8], allowed: &BTreeSet<Permission>, journal: &Journal, now: Timestamp) -> Decision {
    let request = match parse(payload) {
        Ok(request) => request,
        Err(error) => return Decision::Answer(reply(salvage_id(payload), Err(error))),
    };
    let repeat = |earlier: Option<&Reply>| match (earlier, &request.rollout) {
        (None, _) => Decision::Ignore,
        (Some(earlier), Some(rollout)) if earlier.ok => {
            let refusal =
                format!("the roll-out {rollout:?} was carried out at {}, and does not run again", earlier.time);
            let data = Some(serde_json::json!({ ALREADY_DONE: true }));
            Decision::Answer(Reply { data, ..reply(Some(request.id.clone()), Err(refusal)) })
        }
        (Some(earlier), _) => Decision::Answer(earlier.clone()),
    };
    if let Some(earlier) = journal.find(&request.id) {
        return repeat(earlier);
    }
    let outcome = if let Some(missing) = request.command.missing_permission(allowed) {
        Err(format!("this command is not allowed: {} is not in mqtt.commands", serde_json::json!(missing)))
    } else if request.expires < now {
        let what = request.rollout.as_ref().map_or("the command".into(), |name| format!("the roll-out {name:?}"));
        Err(format!("{what} expired at {}, and the node's clock says {now}", request.expires))
    } else if let Some(earlier) = journal.find_rollout(&request) {
        return repeat(earlier);
    } else if request.dry_run == Some(true) && !has_more_to_check(&request.command) {
        Ok("dry run: the command is allowed".into())
    } else {
        return Decision::Run(request);
    };
    Decision::Answer(reply(Some(request.id), outcome))
}

/// Whether the agent has checks of its own for a dry run.
fn has_more_to_check(command: &Command) -> bool {
    command.edits_config() || matches!(command, Command::UpdateModel { .. })
}

/// Whether a roll-out is refused only because the node has carried it out before.
pub fn is_already_done(reply: &Reply) -> bool {
    reply.data.as_ref().is_some_and(|data| data[ALREADY_DONE] == true)
}

/// A reply whose error, which may quote the request, is of bounded length.
pub fn reply(id: Option<String>, outcome: Result<String, String>) -> Reply {
    Reply::new(id, outcome.map_err(|error| error.chars().take(MAX_ERROR_CHARS).collect()))
}

/// Reads a request. An unknown field is refused: a misspelt `camera` would otherwise mean every camera.
pub fn parse(payload: &[u8]) -> Result<Request, String> {
    if payload.len() > MAX_COMMAND_BYTES {
        return Err(format!("the command is too large: the limit is {MAX_COMMAND_BYTES} bytes"));
    }
    let json = text::decode(payload).map_err(|error| format!("the command is not a JSON object: {error}"))?;
    let fields: serde_json::Map<String, Value> = serde_json::from_str(&json)
        .map_err(|error| format!("the command is not a JSON object: {}", redact::quoted(&error.to_string())))?;
    if !fields.get("id").and_then(Value::as_str).is_some_and(is_id) {
        return Err(format!("a command needs an `id`: text of 1 to {MAX_ID_BYTES} bytes"));
    }
    if fields.get("expires").is_none_or(|time| serde_json::from_value::<Timestamp>(time.clone()).is_err()) {
        return Err("a command needs `expires`: a time in RFC 3339, such as 2030-01-01T12:00:00Z".into());
    }
    let request: Request = serde_json::from_value(Value::Object(fields.clone()))
        .map_err(|error| format!("the command is malformed: {}", redact::quoted(&error.to_string())))?;
    if request.rollout.as_deref().is_some_and(|name| !is_id(name) || redact::may_hold_a_secret(name)) {
        return Err(format!("a roll-out's name is plain text of 1 to {MAX_ID_BYTES} bytes"));
    }
    // A field that release 0.1.0 lacks is not written while it is `null`, so that its nodes take the command.
    let known = serde_json::json!(request);
    match fields.iter().find(|(key, value)| known.get(key).is_none() && !value.is_null()) {
        Some((unknown, _)) => {
            Err(format!("the command {} has no field {:?}", known["command"], redact::value(unknown)))
        }
        None => Ok(request),
    }
}

fn is_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len())
}

/// Finds the id of a request that is malformed or cut off, so that its sender can match the refusal.
fn salvage_id(payload: &[u8]) -> Option<String> {
    let text = text::decode_lossy(payload);
    let value = text.split(r#""id""#).skip(1).find_map(|after| after.trim_start().strip_prefix(':'))?;
    serde_json::Deserializer::from_str(value).into_iter::<String>().next()?.ok().filter(|id| is_id(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAUSE: &str = r#"{"id": "a", "expires": "2030-01-01T00:00:00Z", "command": "pause", "camera": "belt"}"#;

    fn decide(payload: &[u8], journal: &Journal) -> Decision {
        judge(payload, &[Permission::Pause].into(), journal, Timestamp::from_unix_ms(1_700_000_000_000))
    }

    #[test]
    fn a_mistyped_command_is_refused_without_its_secret() {
        let mut random = fastrand::Rng::with_seed(14);
        for fields in [
            r#""command": "update", "url": "https://site:§@files.example/a.raucb""#,
            r#""command": "update_model", "url": "https://files.example/a.onnx?token=§", "sha256": "00""#,
            r#""command": "apply_config", "config": "[mqtt]\npassword = \"§\"", "timeout_s": 60"#,
            r#""command": "apply_config", "config": "", "timeout_s": "password = '§'""#,
            r#""command": "https://site:§@files.example", "https://site:§@files.example": 1"#,
        ] {
            let whole = format!(r#"{{"id": "a", "expires": "2030-01-01T00:00:00Z", {fields}}}"#);
            let as_a_string = serde_json::json!(whole).to_string();
            for _ in 0..500 {
                let mut text: Vec<char> = random.choice([&whole, &as_a_string]).unwrap().chars().collect();
                let at = random.usize(..text.len());
                text.splice(at..at + random.usize(..2), random.choice(['"', ':', ',', '\\', '}', 'x']));
                let text = String::from_iter(text).replace('§', "hunter2");
                let is_a_setting = text.contains(['=', '@']);
                let refusal = parse(text.as_bytes()).err().unwrap_or_default();
                assert!(!is_a_setting || !refusal.contains("hunter2"), "{text}: {refusal}");
            }
        }
    }

    #[test]
    fn each_mistake_is_named_in_a_reply_with_the_id() {
        for (from, to, expected) in [
            ("2030", "2020", "expired at 2020"),
            ("2030-01-01T00:00:00Z", "tomorrow", "RFC 3339"),
            ("\"camera\"", "\"camra\"", "no field \"camra\""),
            ("pause", "snapshot", "\"snapshot\" is not in mqtt.commands"),
            ("pause", "dance", "unknown variant `dance`"),
            ("pause", "set_camera_rate", "missing field `fps`"),
            ("pause", "set_budget", "missing field `budget_w`"),
            ("}", "", "not a JSON object"),
            ("belt", &"x".repeat(MAX_COMMAND_BYTES), "too large"),
        ] {
            let Decision::Answer(reply) = decide(PAUSE.replace(from, to).as_bytes(), &Journal::default()) else {
                panic!("{expected}")
            };
            assert!(!reply.ok && reply.id.as_deref() == Some("a"), "{reply:?}");
            assert!(reply.error.as_ref().unwrap().contains(expected), "{reply:?}");
        }
    }

    #[test]
    fn a_repeat_is_silent_while_it_runs_and_then_gets_the_same_reply() {
        let mut journal = Journal::default();
        assert!(matches!(decide(PAUSE.as_bytes(), &journal), Decision::Run(_)));
        journal.begin("a");
        assert_eq!(decide(PAUSE.as_bytes(), &journal), Decision::Ignore);
        let done = reply(Some("a".into()), Ok("paused".into()));
        journal.finish(&done);
        assert_eq!(decide(PAUSE.as_bytes(), &Journal::from_bytes(&journal.to_bytes())), Decision::Answer(done));
    }

    #[test]
    fn a_roll_out_runs_once_under_any_id_unless_it_failed_or_was_overtaken() {
        let attempt = |id: &str| PAUSE.replace(r#""a","#, &format!(r#""{id}", "rollout": "quiet","#));
        let run = |journal: &mut Journal, payload: &str, outcome: Option<Result<&str, &str>>| {
            let Decision::Run(request) = decide(payload.as_bytes(), journal) else { panic!("{payload}") };
            journal.begin_request(&request, None);
            outcome.into_iter().for_each(|it| {
                journal.finish(&reply(Some(request.id.clone()), it.map(Into::into).map_err(Into::into)))
            });
        };
        let is_refused = |journal: &Journal, id: &str| match decide(attempt(id).as_bytes(), journal) {
            Decision::Answer(reply) => {
                is_already_done(&reply) && reply.error.unwrap().contains("\"quiet\" was carried out")
            }
            _ => false,
        };
        let mut journal = Journal::default();
        run(&mut journal, &attempt("1"), Some(Err("no such camera")));
        run(&mut journal, &attempt("2"), None);
        assert_eq!(decide(attempt("3").as_bytes(), &journal), Decision::Ignore);
        journal.finish(&reply(Some("2".into()), Ok("paused".into())));
        (0..600).for_each(|other| journal.begin(&format!("other {other}")));
        let mut journal = Journal::from_bytes(&journal.to_bytes());
        assert!(is_refused(&journal, "2") && is_refused(&journal, "3"));

        run(&mut journal, &PAUSE.replace("pause", "resume"), Some(Ok("resumed")));
        assert!(is_refused(&journal, "2"), "a replay undid a later command");
        run(&mut journal, &attempt("3"), Some(Ok("paused")));
        run(&mut journal, &attempt("4").replace("belt", "roof"), Some(Ok("paused")));
        let Decision::Answer(late) = decide(attempt("5").replace("2030", "2020").as_bytes(), &journal) else {
            panic!()
        };
        assert!(late.error.unwrap().starts_with("the roll-out \"quiet\" expired"));
    }

    #[test]
    fn a_dry_run_never_runs_and_each_new_command_needs_its_permission() {
        let dry = PAUSE.replace('}', r#", "dry_run": true}"#);
        assert!(matches!(decide(dry.as_bytes(), &Journal::default()), Decision::Answer(Reply { ok: true, .. })));

        use Permission::{ApplyConfig, GetConfig, PatchConfig, UpdateModel};
        let add_model = r#""add_model", "model": "m", "url": "u", "sha256": "0""#;
        for (command, allowed, runs) in [
            (r#""patch_config", "patch": "", "if_revision": null"#, &[ApplyConfig][..], true),
            (r#""apply_config", "config": """#, &[PatchConfig], false),
            (r#""rollback_config""#, &[PatchConfig, GetConfig], false),
            (r#""list_revisions""#, &[GetConfig], true),
            (add_model, &[UpdateModel], false),
            (add_model, &[ApplyConfig], false),
            (add_model, &[UpdateModel, PatchConfig], true),
        ] {
            let payload = PAUSE.replace(r#""pause", "camera": "belt""#, command);
            let allowed = allowed.iter().copied().collect();
            let decision = judge(payload.as_bytes(), &allowed, &Journal::default(), Timestamp::default());
            assert_eq!(matches!(decision, Decision::Run(_)), runs, "{command}: {decision:?}");
        }
    }

    #[test]
    fn mangled_commands_never_panic_or_run_what_is_not_allowed() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..3000 {
            let mut payload = PAUSE.as_bytes().to_vec();
            payload[random.usize(..PAUSE.len())] = random.u8(..);
            payload.truncate(random.usize(..2 * PAUSE.len()));
            if let Decision::Run(request) = decide(&payload, &Journal::default()) {
                assert_eq!(request.command.permission(), Permission::Pause);
            }
        }
    }
}
