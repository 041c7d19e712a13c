//! What the scheduler gives to a model that runs beside those that serve: frames, plans and a share of the budget.

use std::sync::{Arc, Mutex};

use linewatch_core::tiling::Tiling;
use linewatch_engine::{ModelSet, Plan};
use linewatch_governor::Demand;

use super::Scheduler;
use crate::protocol::FrameId;
use crate::slot::RecentFrame;

/// The share of a budget that it gets once every camera has its floor. Without any, no trial would end in a hot cabinet.
const ASSURED_SHARE: f64 = 0.1;

/// In passes a second.
#[derive(Debug, Default)]
pub(super) struct ShadowRate {
    pub wanted_fps: f64,
    pub granted_fps: f64,
}

impl ShadowRate {
    /// It comes after every camera.
    pub fn demand(&self, limit_fps: f64) -> Demand {
        Demand { wanted_fps: self.wanted_fps, floor_fps: ASSURED_SHARE * limit_fps, priority: i32::MIN }
    }
}

impl Scheduler {
    /// The models of this request, until they take over or others are staged.
    pub fn staged_models(&self, id: u64) -> Option<Arc<Mutex<ModelSet>>> {
        self.lock().staged.as_ref().filter(|staged| staged.id == id).map(|staged| Arc::clone(&staged.fresh))
    }

    /// Asks for this many passes a second, and gives how many may be made.
    pub fn ask_for_shadow(&self, wanted_fps: f64) -> f64 {
        let mut state = self.lock();
        if std::mem::replace(&mut state.shadow.wanted_fps, wanted_fps) != wanted_fps {
            state.share_rates(crate::protocol::monotonic_now());
        }
        state.shadow.granted_fps
    }

    /// The passes a second that these cameras have lately had, to the nearest whole one.
    pub fn passes_per_s(&self, cameras: &[String]) -> f64 {
        let state = self.lock();
        let slots = state.slots.iter().filter(|slot| cameras.contains(&slot.spec.name));
        slots.map(|slot| slot.health.fps * f64::from(slot.health.frame_cost())).sum::<f64>().round()
    }

    pub fn plan_of(&self, camera: &str) -> Option<Arc<Plan>> {
        Some(Arc::clone(&self.lock().named(camera)?.plan))
    }

    pub fn tiling_of(&self, camera: &str) -> Option<Tiling> {
        Some(self.lock().named(camera)?.spec.stages.tiling)
    }

    /// Lends the camera's last analysed frame if that is newer than `after`, until [`Self::return_frame`].
    pub fn lend_analysed(&self, camera: &str, after: Option<FrameId>) -> Option<Arc<RecentFrame>> {
        let mut state = self.lock();
        let slot = state.named(camera)?;
        slot.lend_frame(Some(slot.last_analysed.filter(|id| Some(*id) > after)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shadow_stays_within_the_budget_and_takes_nothing_of_a_cameras_floor() {
        let rates = |budget_fps: f64| {
            let camera = Demand { wanted_fps: 100.0, floor_fps: 20.0, priority: -1000 };
            let shadow = ShadowRate { wanted_fps: 20.0, granted_fps: 0.0 }.demand(budget_fps);
            let mut rates = [0.0; 2];
            linewatch_governor::share(budget_fps, &[camera, shadow], &mut rates);
            rates
        };
        let expected = [[100.0, 20.0], [100.0, 15.0], [45.0, 5.0], [20.0, 0.0], [0.0, 0.0]];
        assert_eq!([f64::INFINITY, 115.0, 50.0, 20.0, 0.0].map(rates), expected);
    }
}
