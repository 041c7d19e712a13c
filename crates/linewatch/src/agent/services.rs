//! The parts of the service that live beside the agent's loop and reach it through its handle.

use std::path::Path;

use linewatch_core::config::http::HttpConfig;
use linewatch_core::config::mqtt::MqttConfig;
use linewatch_core::config::{Config, Problems};
use linewatch_core::event::NewEvent;

use super::Handle;
use crate::failure::Failure;
use crate::services::mqtt::{self, Uplink};
use crate::services::page::{self, Site};
use crate::services::power::{self, Power};
use crate::services::update::Relay;

/// What each part can find wrong with a configuration before it starts.
pub fn check(config: &Config, root: &Path, problems: &mut Problems) {
    mqtt::check(config, problems);
    power::check(&config.power, root, problems);
    page::check(config, problems);
}

pub struct Services {
    /// Each of these two is kept with the table that it started from, and is absent only if it failed to restart.
    uplink: Option<(Uplink, Option<MqttConfig>)>,
    site: Option<(Site, Option<HttpConfig>)>,
    power: Power,
    _updates: Relay,
}

impl Services {
    /// Starts every part, or none.
    pub async fn start(config: &Config, handle: &Handle) -> Result<Self, Failure> {
        let power = Power::start(config, handle.clone())?;
        let mut services = Self { uplink: None, site: None, power, _updates: Relay::start(handle) };
        services.follow(config, handle).await?;
        services.power.begin_run();
        Ok(services)
    }

    /// Restarts the parts whose table has changed. The others follow the configuration through the handle.
    pub async fn follow(&mut self, config: &Config, handle: &Handle) -> Result<(), Failure> {
        if let Some((site, _)) = self.site.take_if(|(_, table)| *table != config.http) {
            site.stop().await;
        }
        if self.site.is_none() {
            self.site = Some((Site::start(config, handle.clone())?, config.http.clone()));
        }
        if let Some((uplink, _)) = self.uplink.take_if(|(_, table)| *table != config.mqtt) {
            uplink.stop().await;
        }
        if self.uplink.is_none() {
            self.uplink = Some((Uplink::start(config, handle.clone())?, config.mqtt.clone()));
        }
        Ok(())
    }

    /// Commits an event with the counter that it changes, and then sends it.
    pub fn record(&self, event: NewEvent) {
        if let Some((uplink, _)) = &self.uplink {
            uplink.record(event);
        }
    }

    /// The uplink stops last, so that it carries the others' last words.
    pub async fn stop(self) {
        self.power.stop();
        if let Some((site, _)) = self.site {
            site.stop().await;
        }
        if let Some((uplink, _)) = self.uplink {
            uplink.stop().await;
        }
    }
}
