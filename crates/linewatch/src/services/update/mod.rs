//! The unprivileged side of updates: asks the root updater, and passes on what it reports.

mod outcome;
mod relay;

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use linewatch_core::config::Models;
use linewatch_core::update::{Fingerprint, SOCKET, UpdateReply, UpdateRequest};

pub use self::outcome::{await_outcome, read_journal};
pub use self::relay::relay;
use crate::failure::Failure;

/// Where the agent says which models it is running, which need not be those in the configuration file.
const MODELS_IN_USE: &str = "run/linewatch/model.json";
/// The updater and RAUC are both started on demand.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// A request that the updater has taken on.
pub struct Accepted {
    /// The journal's last step before this request's own.
    pub after_step: u64,
    /// Closes when the updater is done.
    pub connection: UnixStream,
}

/// Hands a request to the updater. The inner error is its refusal, and the outer one a failure to reach it.
pub fn ask(root: &Path, request: &UpdateRequest) -> io::Result<Result<Accepted, String>> {
    let exchange = || {
        let mut connection = UnixStream::connect(root.join(SOCKET))?;
        connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
        connection.write_all(format!("{}\n", serde_json::json!(request)).as_bytes())?;
        let mut line = String::new();
        BufReader::new(&connection).read_line(&mut line)?;
        let reply: UpdateReply = serde_json::from_str(&line)?;
        Ok(reply.map(|after_step| Accepted { after_step, connection }))
    };
    exchange().map_err(|error: io::Error| {
        io::Error::other(match error.kind() {
            io::ErrorKind::NotFound => "this machine has no A/B updates: they are part of the Linewatch image".into(),
            io::ErrorKind::PermissionDenied => "only root and the user linewatch may ask for an update".into(),
            _ => format!("the updater did not answer: {error}"),
        })
    })
}

/// What the models in use make of the probe picture, for the health gate to compare across releases.
pub fn fingerprint(root: &Path) -> Result<Fingerprint, Failure> {
    let text = std::fs::read(root.join(MODELS_IN_USE));
    let text = text.map_err(|error| Failure::Failed(format!("the service is not running: {error}")))?;
    let models: Models = serde_json::from_slice(&text).map_err(Failure::failed)?;
    // The built-in model may change with the release, so it is compared only where the site has none of its own.
    let built_in = models.values().all(|config| config.is_builtin());
    let mut digests = Vec::new();
    let mut engines = Vec::new();
    let mut scores = Vec::new();
    for config in models.values().filter(|config| config.is_builtin() == built_in) {
        let (engine, own_scores) = linewatch_engine::fingerprint(config, &linewatch_engine::default_cache_dir())?;
        digests.push(engine.digest);
        engines.push(engine.kind.name());
        scores.extend(own_scores);
    }
    Ok(Fingerprint { digest: digests.join(" "), built_in, engine: engines.join(" and "), scores })
}
