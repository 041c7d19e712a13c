//! Tries changed zones, lines, masks and regions on the last objects, so that none can blind a camera unnoticed.

use linewatch_core::comparison::Interest;
use linewatch_worker::protocol::LoadedModels;

use super::Vision;
use super::camera_models::digests_of;
use crate::error::ComparisonError;
use crate::setup::Setup;

impl Vision {
    /// Refuses a change after which a rule would count none of what it counts. `models` are those of `next`, if any
    /// is loaded for it.
    ///
    /// It gives a warning instead where that is likely to be meant: on the page, whose user sees the picture, and
    /// where the rules name other classes, as for the next product.
    pub fn check_rules(&self, next: &Setup, models: Option<&LoadedModels>) -> Result<Vec<String>, ComparisonError> {
        let mut warnings = Vec::new();
        let Some(serving) = &self.models else { return Ok(warnings) };
        for config in &next.config.cameras {
            let Ok(camera) = self.cameras.get(&config.name) else { continue };
            // Another model may find other objects.
            if digests_of(&camera.config, serving) != digests_of(config, models.unwrap_or(serving)) {
                continue;
            }
            let Some((rule, objects)) = camera.rule_blinded_by(config) else { continue };
            let name = &config.name;
            let fault =
                format!("{rule:?} on camera {name:?} would count none of the last {objects} objects that it counted");
            if !next.is_edited_on_the_page() && Interest::of(&camera.config) == Interest::of(config) {
                return Err(ComparisonError::Rules(fault));
            }
            warnings.push(format!("but {fault}"));
        }
        Ok(warnings)
    }
}
