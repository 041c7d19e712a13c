//! Live pictures. One is made only when a viewer asks, and all viewers share it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use linewatch_core::counts::Counts;
use linewatch_core::detection::Detection;
use linewatch_core::track::SceneFrame;
use serde::Serialize;

use crate::Appliance;
use crate::labels::{self, LabelKind};

const MAX_SIDE: u32 = 800;
/// The most pictures a second, for one camera and for all together.
const MAX_RATE: f64 = 15.0;
const MAX_TOTAL_RATE: f64 = 30.0;
/// Even a slow camera is asked this often, so that its picture is not a whole frame late.
const MIN_RATE: f64 = 0.5;

/// A camera's last analysed frame.
pub struct Preview {
    /// The upright picture.
    pub jpeg: Vec<u8>,
    /// What was found in it.
    pub frame: Arc<SceneFrame>,
    /// What a lower threshold would add.
    pub weak_detections: Vec<Detection>,
}

/// The line of JSON before a picture.
#[derive(Serialize)]
struct PreviewHeader<'a> {
    #[serde(flatten)]
    frame: &'a SceneFrame,
    weak_detections: &'a [Detection],
    counts: Option<&'a Counts>,
    label_kinds: BTreeMap<&'a str, LabelKind>,
    /// How often it is worth asking.
    interval_ms: u128,
}

/// When the last picture was asked for, and the answer.
type Latest = Option<(Instant, Result<Bytes, String>)>;

#[derive(Default)]
pub struct Previews(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Latest>>>>);

impl Previews {
    /// One line of JSON and then the JPEG that it describes, or `None` if there is no such camera.
    pub async fn get(&self, appliance: &dyn Appliance, name: &str) -> Option<Result<Bytes, String>> {
        let config = appliance.config();
        let camera = config.cameras.iter().find(|camera| camera.name == name)?;
        let share = MAX_TOTAL_RATE / config.cameras.len() as f64;
        let interval = Duration::from_secs_f64(1.0 / camera.fps.clamp(MIN_RATE, MAX_RATE).min(share));
        let slot = {
            let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            slots.retain(|name, _| config.cameras.iter().any(|camera| camera.name == *name));
            slots.entry(name.to_owned()).or_default().clone()
        };
        let arrived = Instant::now();
        let mut latest = slot.lock().await;
        // A viewer that keeps to the interval must not get the same picture twice through jitter.
        if let Some((asked, answer)) = &*latest
            && arrived.saturating_duration_since(*asked) < interval.mul_f32(0.8)
        {
            return Some(answer.clone());
        }
        // Set before the wait, so that the limit also holds for viewers that disconnect.
        let waiting = latest.take().map_or_else(|| Err("the first picture is on its way".into()), |(_, last)| last);
        let (_, answer) = latest.insert((Instant::now(), waiting));
        // The frame is chosen now, and its JPEG may be a while, so these are the counts that go with it.
        let counts = appliance.counts();
        *answer = appliance.preview(name, MAX_SIDE).await.and_then(|Preview { jpeg, frame, weak_detections }| {
            let header = PreviewHeader {
                frame: &frame,
                weak_detections: &weak_detections,
                counts: counts.get(name),
                label_kinds: labels::kinds(&frame),
                interval_ms: interval.as_millis(),
            };
            let header = serde_json::to_vec(&header).map_err(|error| error.to_string())?;
            Ok([&header[..], b"\n", &jpeg].concat().into())
        });
        Some(answer.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use linewatch_core::config::Config;
    use linewatch_core::event::Event;
    use linewatch_core::health::Health;
    use linewatch_core::update::JournalEntry;
    use tokio::sync::{broadcast, watch};

    use super::*;
    use crate::{AsyncResult, RuleChange, SavedIn};

    /// Counts the pictures that it is asked for.
    #[derive(Default)]
    struct Counter(AtomicUsize);

    impl Appliance for Counter {
        fn config(&self) -> Arc<Config> {
            let text = "model.path = 'a'\ncamera = [{ name = 'slow', source = 'builtin:conveyor', fps = 0.5 }]";
            Arc::new(Config::parse(text, "/".as_ref()).unwrap())
        }
        fn counts(&self) -> Arc<BTreeMap<String, Counts>> {
            Arc::default()
        }
        fn picture(&self, _: &str, _: u32) -> AsyncResult<(Vec<u8>, Arc<SceneFrame>)> {
            self.0.fetch_add(1, Ordering::Relaxed);
            Box::pin(async { Err("dark".into()) })
        }
        fn health(&self) -> watch::Receiver<Arc<Health>> {
            unreachable!()
        }
        fn events(&self) -> broadcast::Receiver<Arc<Event>> {
            unreachable!()
        }
        fn update(&self) -> AsyncResult<Option<JournalEntry>> {
            unreachable!()
        }
        fn snapshot_dir(&self) -> PathBuf {
            unreachable!()
        }
        fn change_rule(&self, _: RuleChange) -> AsyncResult<SavedIn> {
            unreachable!()
        }
    }

    #[tokio::test]
    async fn viewers_share_one_picture() {
        let previews = Previews::default();
        let appliance = Counter::default();
        let start = Instant::now();
        assert_eq!(previews.get(&appliance, "absent").await, None);
        for _ in 0..10 {
            assert_eq!(previews.get(&appliance, "slow").await, Some(Err("dark".into())));
        }
        assert!(appliance.0.into_inner() as u64 <= 1 + start.elapsed().as_secs());
    }
}
