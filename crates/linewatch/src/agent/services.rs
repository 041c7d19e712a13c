//! The parts of the service that live beside the agent's loop and reach it through its handle.

use std::path::Path;

use linewatch_core::config::{Config, Problems};
use linewatch_core::event::NewEvent;

use super::Handle;
use crate::failure::Failure;
use crate::power::{self, Power};
use crate::site::{self, Site};
use crate::update::Relay;
use crate::uplink::{self, Uplink};

/// What each part can find wrong with a configuration before it starts.
pub fn check(config: &Config, root: &Path, problems: &mut Problems) {
    uplink::check(config, problems);
    power::check(&config.power, root, problems);
    site::check(config, problems);
}

/// Whether a change needs the parts to be stopped and started. They follow any other through the handle.
pub fn must_restart(old: &Config, new: &Config) -> bool {
    (&old.mqtt, &old.http) != (&new.mqtt, &new.http)
}

pub struct Services {
    uplink: Uplink,
    power: Power,
    site: Site,
    _updates: Relay,
}

impl Services {
    /// Starts every part, or none.
    pub async fn start(config: &Config, handle: &Handle) -> Result<Self, Failure> {
        let power = Power::start(config, handle.clone())?;
        let site = Site::start(config, handle.clone())?;
        let uplink = Uplink::start(config, handle.clone())?;
        Ok(Self { uplink, power, site, _updates: Relay::start(handle) })
    }

    /// Commits an event with the counter that it changes, and then sends it.
    pub fn record(&self, event: NewEvent) {
        self.uplink.record(event);
    }

    /// The uplink stops last, so that it carries the others' last words.
    pub async fn stop(self) {
        self.power.stop();
        self.site.stop().await;
        self.uplink.stop().await;
    }
}
