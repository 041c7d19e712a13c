//! Takes the `inspect` commands out of the queue of commands, since a part waits neither for those nor for the disk.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use linewatch_agent::Handle;
use linewatch_core::command::Command;
use linewatch_core::time::Timestamp;
use linewatch_link::Link;
use linewatch_link::commands::{Decision, Journal, judge, parse, reply};
use tokio::sync::{mpsc, watch};

/// A message on the `command` topic.
pub struct Received {
    /// When it came, on the monotonic clock.
    pub at: Duration,
    pub payload: Bytes,
}

/// Answers each `inspect`, and passes every other payload on to `others`.
pub async fn run(
    handle: Handle,
    mut link: watch::Receiver<Option<Arc<Link>>>,
    mut received: mpsc::Receiver<Received>,
    others: mpsc::Sender<Bytes>,
) {
    // In the stored journal, a minute of parts would crowd out the commands that must never run twice.
    let mut journal = Journal::default();
    while let Some(Received { at, payload }) = received.recv().await {
        let Ok(Command::Inspect { camera, inspection, part }) = parse(&payload).map(|request| request.command) else {
            if others.send(payload).await.is_err() {
                return;
            }
            continue;
        };
        let allowed = handle.config().borrow().mqtt.as_ref().map(|mqtt| mqtt.commands.clone()).unwrap_or_default();
        let answer = match judge(&payload, &allowed, &journal, Timestamp::now()) {
            Decision::Run(request) => {
                journal.begin(&request.id);
                let outcome = handle.inspect(camera, inspection, part, at);
                let answer = reply(Some(request.id), outcome.map_err(|error| error.to_string()));
                journal.finish(&answer);
                answer
            }
            Decision::Answer(answer) => answer,
            Decision::Ignore => continue,
        };
        let Ok(Some(link)) = link.wait_for(Option::is_some).await.map(|link| link.clone()) else { return };
        link.publish_reply(&answer);
    }
}
