//! What a configuration names: the models, the cameras and the brokers.

use std::collections::BTreeMap;
use std::path::Path;

use linewatch_capture::{Capture, CaptureError};
use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::{CameraConfig, Source};
use linewatch_core::config::{Config, Problems};
use linewatch_core::delivery::LinkProblemKind;
use linewatch_engine::{Engine, EngineError};

use super::finding::Finding;
use crate::appliance;
use crate::services::plc;
use crate::services::power::BoardLimits;

/// What `run` refuses in a file that parses: a Modbus map that cannot be made, and limits that the board cannot hold.
pub fn settings(config: &Config) -> Finding {
    let mut problems = Problems::default();
    plc::check(config, None, &mut problems);
    BoardLimits::new(Path::new("/")).check(&config.power, &mut problems);
    let mistakes: Vec<_> = problems.into_list().into_iter().map(|(key, message)| format!("{key}: {message}")).collect();
    if mistakes.is_empty() {
        Finding::ok("configuration", format!("node {:?}", config.node.id))
    } else {
        Finding::fail("configuration", mistakes.join("\n"), "correct the file")
    }
}

pub fn model(config: &Config) -> Finding {
    let open = |(name, model)| Ok((name, linewatch_engine::open(&model, &linewatch_engine::default_cache_dir())?));
    let engines: BTreeMap<String, _> = match config
        .models_in_use()
        .into_iter()
        .map(open)
        .collect::<Result<_, EngineError>>()
    {
        Ok(engines) => engines,
        Err(failure) => {
            return Finding::fail("model", failure, "check its table; `linewatch model inspect FILE` explains a file");
        }
    };
    let mut problems = Problems::default();
    config.check_labels(|name| Some(&engines.get(name)?.labels[..]), &mut problems);
    config.check_shapes(|name| Some(engines.get(name)?.shapes), &mut problems);
    let unknown: Vec<_> = problems.into_list().into_iter().map(|(_, message)| message).collect();
    if unknown.is_empty() {
        let describe = |(name, engine): (&String, &Engine)| {
            let title = if engines.len() > 1 { format!("{name}: ") } else { String::new() };
            format!("{title}{} classes, on {}", engine.labels.len(), engine.description)
        };
        Finding::ok("model", engines.iter().map(describe).collect::<Vec<_>>().join("; "))
    } else {
        Finding::fail("model", unknown.join("\n"), "correct the rules")
    }
}

/// What is amiss with models that load. One that does not is a failure of [`model`].
pub fn model_warnings(config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    for model in config.models_in_use().values() {
        for warning in linewatch_engine::load_model(model).map(|loaded| loaded.warnings()).unwrap_or_default() {
            findings.push(Finding::warn("model", format!("{}: {warning}", model.path.display()), warning.fix()));
        }
    }
    findings
}

/// The built-in model passes every other check on a real camera, and then counts nothing.
pub fn demo_model(config: &Config) -> Option<Finding> {
    let models = config.models_in_use();
    let is_mismatched = |camera: &&CameraConfig| {
        let is_real = camera.source.parse().is_ok_and(|source| source != Source::Conveyor);
        is_real && models.get(&camera.stages().detector).is_some_and(|model| model.is_builtin())
    };
    let names: Vec<_> = config.cameras.iter().filter(is_mismatched).map(|camera| camera.name.as_str()).collect();
    let detail = format!("the demo's model, which knows only the demo's parts, is used for {}", names.join(", "));
    (!names.is_empty())
        .then(|| Finding::warn("demo model", detail, "set model.path to an ONNX detector for your parts"))
}

/// Takes a frame from every camera at once, so that dead ones are waited for together.
pub fn cameras(config: &Config) -> Vec<Finding> {
    let capture = match linewatch_worker::capture(None) {
        Ok(capture) => capture,
        Err(failure) => return vec![Finding::fail("cameras", failure, "reinstall GStreamer")],
    };
    std::thread::scope(|scope| {
        let tries: Vec<_> = config.cameras.iter().map(|it| scope.spawn(|| camera(&capture, it))).collect();
        tries.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

fn camera(capture: &Capture, camera: &CameraConfig) -> Finding {
    let check = format!("camera {}", camera.name);
    let first_frame = |spec| {
        let mut reader = capture.read(spec)?;
        let (width, height) = reader.next_picture()?.map(|picture| picture.frame().upright_size()).unwrap_or_default();
        Ok(format!("{} gives {width}x{height}", camera.source))
    };
    match camera.spec().as_ref().map(|spec| first_frame(&spec.capture)) {
        Ok(Ok(detail)) => Finding::ok(&check, detail),
        Ok(Err(CaptureError { fault, detail })) => Finding::fail(&check, detail, camera_fix(fault)),
        Err(mistake) => Finding::fail(&check, mistake, "correct its table"),
    }
}

fn camera_fix(fault: CameraFault) -> &'static str {
    match fault {
        CameraFault::Refused => "check its power, its cable, and the host and port in `source`",
        CameraFault::LoginRefused => "check `username` and `password`",
        CameraFault::TimedOut => "check the route to it and any firewall; over RTSP, try transport = \"tcp\"",
        CameraFault::NotFound => "check the path in `source`; `linewatch init` lists the local cameras",
        CameraFault::Unavailable => {
            "stop whatever else has it open, such as the service, and add this user to the group video"
        }
        CameraFault::NoDecoder => "add the package that is named, or set the camera to H.264 or MJPEG",
        CameraFault::MissingPlugin => "install the package that is named",
        CameraFault::Disconnected => "check how many clients the camera admits at once",
        CameraFault::BadStream | CameraFault::WorkerDown | CameraFault::CrashedWorker => {
            "check that `source` names the video itself and not a web page, and that a player can show it"
        }
    }
}

pub fn brokers(config: &Config) -> Vec<Finding> {
    let Some(mqtt) = &config.mqtt else {
        return vec![Finding::warn("broker", "none is configured, so nothing is published", "add an [mqtt] table")];
    };
    let runtime = match appliance::runtime() {
        Ok(runtime) => runtime,
        Err(failure) => return vec![Finding::fail("broker", failure, "raise the limit on open files")],
    };
    let finding = |broker| match runtime.block_on(linewatch_link::probe(mqtt, broker)) {
        Ok(()) => Finding::ok("broker", format!("{broker} accepts a connection")),
        Err(fault) => Finding::fail("broker", &fault, broker_fix(fault.kind)),
    };
    mqtt.brokers.iter().map(finding).collect()
}

fn broker_fix(kind: LinkProblemKind) -> &'static str {
    match kind {
        LinkProblemKind::Unreachable => "start the broker, or correct mqtt.url; events wait on disk meanwhile",
        LinkProblemKind::LoginRefused => "check mqtt.username and mqtt.password",
        LinkProblemKind::CertificateExpired => "renew the certificate, and check this machine's clock",
        LinkProblemKind::CertificateRefused => {
            "name the broker's CA in [mqtt.tls], and use the host name on its certificate"
        }
        LinkProblemKind::BadCredentials => "make the file that is named readable by this user",
        LinkProblemKind::TopicDenied | LinkProblemKind::Refused => {
            "see the broker's log, and check mqtt.protocol and its access list"
        }
    }
}
