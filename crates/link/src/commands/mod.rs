//! Which commands may run: their form, their permission, their expiry, and whether they have run before.

mod journal;
mod model_key;

use std::collections::BTreeSet;

use linewatch_core::command::{Permission, Reply, Request};
pub use linewatch_core::config::remote::vet_config;
use linewatch_core::time::Timestamp;
pub use linewatch_core::trial::Evidence;
use linewatch_core::{redact, text};
use serde_json::Value;

pub use self::journal::Journal;
pub use self::model_key::ModelKey;

/// The trial of a configuration, on the system's monotonic clock.
pub type Trial = linewatch_core::trial::Trial<std::time::Instant>;

/// The largest command, in bytes. A configuration of 64 cameras with their rules takes about a tenth of it.
pub const MAX_COMMAND_BYTES: usize = 256 * 1024;

const MAX_ID_BYTES: usize = 128;
const MAX_ERROR_CHARS: usize = 2000;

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
    let refusal = match journal.find(&request.id) {
        Some(earlier) => return earlier.cloned().map_or(Decision::Ignore, Decision::Answer),
        None if !allowed.contains(&request.command.permission()) => {
            format!(
                "this command is not allowed: {} is not in mqtt.commands",
                serde_json::json!(request.command.permission())
            )
        }
        None if request.expires < now => {
            format!("the command expired at {}, and the node's clock says {now}", request.expires)
        }
        None => return Decision::Run(request),
    };
    Decision::Answer(reply(Some(request.id), Err(refusal)))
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
    let known = serde_json::json!(request);
    match fields.keys().find(|key| known.get(key).is_none()) {
        Some(unknown) => Err(format!("the command {} has no field {:?}", known["command"], redact::value(unknown))),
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
