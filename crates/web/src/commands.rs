//! The agent's commands, as the page sends them. One that is sent again under the same id is answered, and not run.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use linewatch_core::command::{Command, Permission, Reply};
use linewatch_core::config::Config;
use linewatch_core::redact;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use crate::Appliance;

const MAX_ID_BYTES: usize = 64;
const MAX_REMEMBERED: usize = 128;
/// A trial can outlast a connection, so a request waits only this long, and is then sent again.
const WAIT: Duration = Duration::from_secs(5);

/// The body of `POST /api/command`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PageRequest {
    /// Chosen by the sender, and noted in the revision that the command makes.
    pub id: String,
    /// Only checks the command, and changes nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// What to do.
    #[serde(flatten)]
    pub command: Command,
}

impl PageRequest {
    /// An unknown field is refused: a misspelt `rule` would otherwise mean every rule.
    pub(crate) fn read(fields: &Map<String, Value>) -> Result<Self, String> {
        let request: Self = serde_json::from_value(fields.clone().into())
            .map_err(|error| format!("the command is malformed: {}", redact::quoted(&error.to_string())))?;
        let known = json!(request);
        match fields.iter().find(|(key, value)| known.get(key).is_none() && !value.is_null()) {
            Some((key, _)) => Err(format!("the command {} has no field {:?}", known["command"], redact::value(key))),
            None => Ok(request),
        }
    }

    /// A page without a password is open to every user of the machine, who must not gain the watchdog's powers by it.
    pub(crate) fn check_without_password(&self, config: &Config) -> Result<(), String> {
        use Permission::{Reboot, Restart, SetBudget, SetPowerMode, Update, UpdateRollback};
        let needed = self.command.permission();
        let acts_on_the_machine = [Reboot, Restart, Update, UpdateRollback, SetPowerMode, SetBudget].contains(&needed);
        if acts_on_the_machine && !config.mqtt.as_ref().is_some_and(|mqtt| mqtt.commands.contains(&needed)) {
            let name = json!(needed);
            return Err(format!("this page has no password: give [http] one, or list {name} in mqtt.commands"));
        }
        Ok(())
    }
}

/// It holds nothing while the command runs.
type AwaitedReply = watch::Receiver<Option<Reply>>;

/// Oldest first.
#[derive(Default)]
pub struct Commands(Mutex<VecDeque<(PageRequest, AwaitedReply)>>);

impl Commands {
    /// Gives nothing if the command is still running.
    pub async fn run(&self, appliance: &dyn Appliance, request: PageRequest) -> Option<Reply> {
        let id = request.id.clone();
        let mut awaited = match self.begin(appliance, request) {
            Ok(awaited) => awaited,
            Err(refusal) => return Some(Reply::new(Some(id), Err(refusal))),
        };
        let has_ended = tokio::time::timeout(WAIT, awaited.wait_for(Option::is_some)).await.ok()?.is_ok();
        match has_ended {
            true => awaited.borrow().clone(),
            false => Some(Reply::new(Some(id), Err("the command ended without an answer".into()))),
        }
    }

    fn begin(&self, appliance: &dyn Appliance, request: PageRequest) -> Result<AwaitedReply, String> {
        if !(1..=MAX_ID_BYTES).contains(&request.id.len()) {
            return Err(format!("id must have from 1 to {MAX_ID_BYTES} bytes"));
        }
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((earlier, awaited)) = known.iter().find(|(earlier, _)| earlier.id == request.id) {
            return if *earlier == request { Ok(awaited.clone()) } else { Err("another command has this id".into()) };
        }
        if known.len() == MAX_REMEMBERED {
            let ended = known.iter().position(|(_, awaited)| awaited.borrow().is_some());
            known.remove(ended.ok_or("too many commands are running")?);
        }
        let (sender, awaited) = watch::channel(None);
        let id = request.id.clone();
        let running = appliance.run_command(request.clone());
        // A task of its own, so that the reply is there for a sender whose connection was cut.
        tokio::spawn(async move {
            let reply = match running.await {
                Ok((text, data)) => Reply { data, ..Reply::new(Some(id), Ok(text)) },
                Err(refusal) => Reply::new(Some(id), Err(refusal)),
            };
            sender.send_replace(Some(reply));
        });
        known.push_back((request, awaited.clone()));
        Ok(awaited)
    }
}
