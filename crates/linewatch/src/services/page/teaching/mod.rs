//! Teaches a model from the parts that pass a camera, by running `linewatch teach` on the agent's own pictures.

mod pictures;

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use linewatch_agent::{Handle, this_program};
use linewatch_core::config::Config;
use linewatch_core::config::camera::CameraConfig;
use linewatch_web::{AsyncResult, Lesson, PictureStep};
use rustix::process::{Pid, setpriority_process};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::fs;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, spawn_blocking};

use self::pictures::Request;
use super::uploads;

const FOLDER: &str = "teaching";
const MAX_PICTURES: usize = 200;
/// Counting comes first. At 19, a lesson would take 70 times as long on cores that are busy.
const NICENESS: i32 = 10;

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

    pub fn step_by_hand(&self, step: PictureStep) -> AsyncResult<()> {
        let (request, answer) = oneshot::channel();
        // A request that is refused is dropped, which ends the wait for its answer.
        let _ = self.requests.lock().unwrap_or_else(PoisonError::into_inner).try_send((step, request));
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
        let config = self.handle.config();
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
