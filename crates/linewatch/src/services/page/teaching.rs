//! Teaches a model from the parts that pass a camera, by running `linewatch teach` on the agent's own pictures.

use std::collections::BTreeSet;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use linewatch_agent::{Command, Handle, Outcome, this_program};
use linewatch_core::command::Command as Operator;
use linewatch_core::config::Config;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::time::Timestamp;
use linewatch_web::{AsyncResult, Lesson};
use rustix::process::{Pid, setpriority_process};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::fs;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, spawn_blocking};

use super::uploads;

const FOLDER: &str = "teaching";
const MAX_PICTURES: usize = 200;
const INTERVAL: Duration = Duration::from_secs(1);
/// The longest wait for the next picture.
const PATIENCE: Duration = Duration::from_secs(300);
/// The longest wait for the frame after a request, which is less than the page waits for its answer.
const FRAME_PATIENCE: Duration = Duration::from_secs(10);
const FRAME_INTERVAL: Duration = Duration::from_millis(200);
/// Counting comes first.
const NICENESS: i32 = 19;

/// Asks for one picture, and is told why there is none.
type Request = oneshot::Sender<Result<(), String>>;

/// There is one lesson at a time, and it is forgotten at a restart.
pub struct Teaching {
    status: watch::Sender<Value>,
    task: Mutex<Option<JoinHandle<()>>>,
    /// Open only while a lesson by hand collects its pictures.
    requests: Mutex<mpsc::Sender<Request>>,
}

impl Default for Teaching {
    fn default() -> Self {
        Self {
            status: watch::Sender::new(json!({"stage": "idle"})),
            task: Mutex::default(),
            requests: Mutex::new(mpsc::channel(1).0),
        }
    }
}

impl Teaching {
    pub fn status(&self) -> Value {
        self.status.borrow().clone()
    }

    /// Gives a lesson by hand its next picture.
    pub fn take_picture(&self) -> AsyncResult<()> {
        let (request, answer) = oneshot::channel();
        // A request that is refused is dropped, which ends the wait for its answer.
        let _ = self.requests.lock().unwrap_or_else(PoisonError::into_inner).try_send(request);
        Box::pin(async { answer.await.unwrap_or_else(|_| Err("no lesson is waiting for a picture".into())) })
    }

    /// Begins a lesson, or without one gives up the one under way.
    pub fn set(&self, handle: &Handle, lesson: Option<Lesson>) -> Result<(), String> {
        let mut task = self.task.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(lesson) = lesson else {
            task.take().iter().for_each(JoinHandle::abort);
            self.status.send_replace(json!({"stage": "idle"}));
            return Ok(());
        };
        let config = handle.config().borrow().clone();
        let camera = config.cameras.iter().find(|camera| camera.name == lesson.camera).cloned();
        let camera = camera.ok_or_else(|| format!("there is no camera named {:?}", lesson.camera))?;
        if task.as_ref().is_some_and(|task| !task.is_finished()) {
            return Err("another model is being taught".into());
        }
        if config.mqtt.as_ref().is_some_and(|mqtt| mqtt.model_key.is_some()) {
            return Err("this node takes only signed models: teach elsewhere, sign the file and upload it".into());
        }
        match lesson.pictures {
            Some(count) if !(1..=MAX_PICTURES).contains(&count) => {
                return Err(format!("pictures must be from 1 to {MAX_PICTURES}"));
            }
            None if self.status()["lesson"]["camera"] != lesson.camera.as_str() => {
                return Err("there are no earlier pictures of this camera".into());
            }
            _ => {}
        }
        let (sender, requests) = mpsc::channel(1);
        *self.requests.lock().unwrap_or_else(PoisonError::into_inner) = sender;
        let requests = (lesson.by_hand && lesson.pictures.is_some()).then_some(requests);
        let job = Job { handle: handle.clone(), config, camera, lesson, status: self.status.clone() };
        job.report("collecting", json!({"taken": 0}));
        *task = Some(tokio::spawn(async move {
            match job.run(requests).await {
                Ok(result) => job.report("done", result),
                Err(error) => job.report("failed", json!({"error": error.to_string()})),
            }
        }));
        Ok(())
    }
}

struct Job {
    handle: Handle,
    config: Arc<Config>,
    camera: CameraConfig,
    lesson: Lesson,
    status: watch::Sender<Value>,
}

impl Job {
    fn report(&self, stage: &str, mut fields: Value) {
        fields["stage"] = stage.into();
        fields["lesson"] = json!(self.lesson);
        self.status.send_replace(fields);
    }

    async fn run(&self, requests: Option<mpsc::Receiver<Request>>) -> io::Result<Value> {
        let folder = self.config.node.state_dir.join(FOLDER);
        let pictures = folder.join("good");
        if let Some(count) = self.lesson.pictures {
            let _ = fs::remove_dir_all(&folder).await;
            fs::create_dir_all(&pictures).await?;
            match requests {
                Some(requests) => self.collect_by_hand(count, &pictures, requests).await?,
                None => self.collect(count, &pictures).await?,
            }
        }
        self.report("teaching", json!({}));
        let out = folder.join("taught.onnx");
        let report = self.teach(&pictures, &folder.join("camera.toml"), &out).await?;
        let config = self.config.clone();
        let name = format!("{}-taught", self.camera.name);
        let store = move || -> io::Result<PathBuf> {
            let model = std::fs::read(&out)?;
            std::fs::remove_file(&out)?;
            let sha256 = format!("{:x}", Sha256::digest(&model));
            uploads::store(&config, &name, &sha256, Cursor::new(model))
        };
        let path = spawn_blocking(store).await??;
        Ok(json!({"report": report, "path": path.to_string_lossy()}))
    }

    /// No object is taken twice, since a part that is scored against itself would make the limit too tight.
    async fn collect(&self, count: usize, folder: &Path) -> io::Result<()> {
        let labels = &self.lesson.labels;
        let mut seen = BTreeSet::new();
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
            let wanted =
                preview.frame.tracks.iter().filter(|track| labels.iter().any(|it| it.as_str() == &*track.label));
            let objects: BTreeSet<u64> = wanted.map(|track| track.id).collect();
            if !labels.is_empty() && (objects.is_empty() || !objects.is_disjoint(&seen)) {
                continue;
            }
            seen = objects;
            taken += 1;
            last_taken = Instant::now();
            self.keep(folder, taken, &preview.jpeg).await?;
        }
        Ok(())
    }

    async fn collect_by_hand(
        &self,
        count: usize,
        folder: &Path,
        mut requests: mpsc::Receiver<Request>,
    ) -> io::Result<()> {
        let mut taken = 0;
        while taken < count
            && let Some(request) = requests.recv().await
        {
            let picture = tokio::time::timeout(FRAME_PATIENCE, self.next_picture()).await;
            if let Ok(jpeg) = &picture {
                taken += 1;
                self.keep(folder, taken, jpeg).await?;
            }
            let silent = |_| format!("the camera gave no picture within {} s", FRAME_PATIENCE.as_secs());
            let _ = request.send(picture.map(drop).map_err(silent));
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
        fs::write(folder.join(format!("{number:03}.jpg")), jpeg).await?;
        self.report("collecting", json!({ "taken": number }));
        Ok(())
    }

    async fn teach(&self, pictures: &Path, camera_file: &Path, out: &Path) -> io::Result<Value> {
        fs::write(camera_file, self.camera_text().map_err(io::Error::other)?).await?;
        let mut command = tokio::process::Command::new(this_program());
        command.args(["teach", "--json", "--config"]).arg(camera_file).arg("--out").arg(out).arg(pictures);
        command.args(self.lesson.labels.iter().map(|label| format!("--label={label}")));
        command.args(self.lesson.limit.map(|limit| format!("--limit={limit}")));
        command.env("LINEWATCH_LOG", "error").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.kill_on_drop(true).spawn()?;
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            setpriority_process(Some(pid), NICENESS)?;
        }
        let output = child.wait_with_output().await?;
        if output.status.success() {
            return Ok(serde_json::from_slice(&output.stdout)?);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let last_line = said.lines().rfind(|line| !line.trim().is_empty()).map(|it| it.trim_start_matches("error: "));
        Err(io::Error::other(last_line.map_or_else(|| format!("teaching ended with {}", output.status), String::from)))
    }

    /// A configuration with the camera's detector, region and tiles, and without its address or password.
    fn camera_text(&self) -> Result<String, toml::ser::Error> {
        let CameraConfig { region, tile, .. } = &self.camera;
        let mut camera = toml::Table::new();
        camera.insert("name".into(), "camera".into());
        camera.insert("source".into(), "builtin:conveyor".into());
        camera.extend(region.map(|edges| ("region".to_owned(), toml::Value::from(edges.to_vec()))));
        camera.extend(tile.map(|side| ("tile".to_owned(), toml::Value::from(side))));
        let mut tables = toml::Table::new();
        tables.insert("model".into(), toml::Value::try_from(self.config.detector_of(&self.camera))?);
        tables.insert("camera".into(), toml::Value::Array(vec![toml::Value::Table(camera)]));
        toml::to_string(&tables)
    }
}
