//! Collects a lesson's pictures: as parts pass, or one at each request.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use linewatch_agent::{Command, Outcome};
use linewatch_core::command::Command as Operator;
use linewatch_core::time::Timestamp;
use linewatch_web::PictureStep;
use serde_json::json;
use tokio::fs;
use tokio::sync::{mpsc, oneshot};

use super::Job;

const INTERVAL: Duration = Duration::from_secs(1);
/// The longest wait for the next picture.
const PATIENCE: Duration = Duration::from_secs(300);
/// The longest wait for the frame after a request, which is less than the page waits for its answer.
const FRAME_PATIENCE: Duration = Duration::from_secs(10);
const FRAME_INTERVAL: Duration = Duration::from_millis(200);

/// Its sender is told why the step could not be taken.
pub type Request = (PictureStep, oneshot::Sender<Result<(), String>>);

impl Job {
    /// No frame or object is taken twice, since a part that is scored against itself would make the limit too tight.
    pub(super) async fn collect(&self, count: usize, folder: &Path) -> io::Result<()> {
        let labels = &self.lesson.labels;
        let mut seen = BTreeSet::new();
        let mut last_frame = None;
        let mut taken = 0;
        let mut last_taken = Instant::now();
        while taken < count {
            if last_taken.elapsed() > PATIENCE {
                let cause = "the camera is down, no such part passed, or one stayed in view";
                return Err(io::Error::other(format!("only {taken} of {count} pictures could be taken: {cause}")));
            }
            tokio::time::sleep(INTERVAL).await;
            let command = Command::Operator(Operator::Snapshot { camera: self.camera.name.clone() });
            let Ok(Outcome::Preview(preview)) = self.handle.execute(command).await else { continue };
            let frame = Some(preview.frame.detections.time);
            if std::mem::replace(&mut last_frame, frame) == frame {
                continue;
            }
            let wanted =
                preview.frame.tracks.iter().filter(|track| labels.iter().any(|it| it.as_str() == &*track.label));
            let objects: BTreeSet<u64> = wanted.map(|track| track.id).collect();
            if !labels.is_empty() && (objects.is_empty() || !objects.is_disjoint(&seen)) {
                continue;
            }
            seen.extend(objects);
            taken += 1;
            last_taken = Instant::now();
            self.keep(folder, taken, &preview.jpeg).await?;
        }
        Ok(())
    }

    pub(super) async fn collect_by_hand(
        &self,
        count: usize,
        folder: &Path,
        mut requests: mpsc::Receiver<Request>,
    ) -> io::Result<()> {
        let mut taken = 0;
        while taken < count
            && let Some((step, answer)) = requests.recv().await
        {
            let outcome = match step {
                PictureStep::Take => match tokio::time::timeout(FRAME_PATIENCE, self.next_picture()).await {
                    Ok(jpeg) => {
                        taken += 1;
                        self.keep(folder, taken, &jpeg).await?;
                        Ok(())
                    }
                    Err(_) => Err(format!("the camera gave no picture within {} s", FRAME_PATIENCE.as_secs())),
                },
                PictureStep::TakeBack if taken == 0 => Err("no picture has been taken".to_owned()),
                PictureStep::TakeBack => {
                    fs::remove_file(file_of(folder, taken)).await?;
                    taken -= 1;
                    self.report("collecting", json!({ "taken": taken }));
                    Ok(())
                }
            };
            let _ = answer.send(outcome);
        }
        Ok(())
    }

    /// The last analysed frame may be seconds old, and show the part before or the hand that changed it.
    async fn next_picture(&self) -> Vec<u8> {
        let asked = Timestamp::now();
        loop {
            tokio::time::sleep(FRAME_INTERVAL).await;
            let command = Command::Operator(Operator::Snapshot { camera: self.camera.name.clone() });
            if let Ok(Outcome::Preview(preview)) = self.handle.execute(command).await
                && preview.frame.detections.time >= asked
            {
                return preview.jpeg;
            }
        }
    }

    async fn keep(&self, folder: &Path, number: usize, jpeg: &[u8]) -> io::Result<()> {
        fs::write(file_of(folder, number), jpeg).await?;
        self.report("collecting", json!({ "taken": number }));
        Ok(())
    }
}

fn file_of(folder: &Path, number: usize) -> PathBuf {
    folder.join(format!("{number:03}.jpg"))
}
