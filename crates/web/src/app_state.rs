//! What all routes share.

use std::sync::Arc;

use crate::Appliance;
use crate::access::AccessControl;
use crate::commands::Commands;
use crate::previews::Previews;
use crate::recorder::Recorder;
use crate::sessions::Sessions;

pub struct AppState {
    pub appliance: Arc<dyn Appliance>,
    pub recorder: Arc<Recorder>,
    pub access: Arc<AccessControl>,
    pub sessions: Arc<Sessions>,
    /// Held while a model arrives.
    pub uploading: tokio::sync::Mutex<()>,
    pub previews: Previews,
    pub commands: Commands,
}

impl AppState {
    pub fn new(
        appliance: Arc<dyn Appliance>,
        recorder: Arc<Recorder>,
        access: Arc<AccessControl>,
        sessions: Arc<Sessions>,
    ) -> Self {
        Self {
            appliance,
            recorder,
            access,
            sessions,
            uploading: tokio::sync::Mutex::default(),
            previews: Previews::default(),
            commands: Commands::default(),
        }
    }
}
