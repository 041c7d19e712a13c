//! Which of the models' classes each rule can count.

use linewatch_agent::ModelLabels;
use linewatch_core::config::Config;
use linewatch_core::config::rules::admits;
use linewatch_link::RuleLabels;

/// A camera whose model has not been loaded is left out.
pub fn by_rule(config: &Config, models: &ModelLabels) -> RuleLabels {
    let mut cameras = RuleLabels::new();
    for camera in &config.cameras {
        let Some(classes) = models.get(&camera.stages().detector) else { continue };
        let zones = camera.zones.iter().map(|zone| (&zone.name, &zone.labels));
        let lines = camera.lines.iter().map(|line| (&line.name, &line.labels));
        let rules = zones.chain(lines).map(|(rule, wanted)| {
            (rule.clone(), classes.iter().filter(|class| admits(wanted, class)).cloned().collect())
        });
        cameras.insert(camera.name.clone(), rules.collect());
    }
    cameras
}
