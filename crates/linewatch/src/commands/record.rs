//! `linewatch record`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use linewatch_capture::{CodedRing, Container, Picture, Reader, Recorder};
use linewatch_core::config::camera::{CaptureSpec, Source};

use crate::commands::annotate::Annotator;
use crate::commands::config_file;
use crate::commands::sources::SNAPSHOT_FPS;
use crate::failure::Failure;
use crate::{appliance, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The new .mp4 or .mkv file
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Stop after this long [default: at Ctrl-C, or at a file's end]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// A camera of the configuration, with its login and settings, in place of SOURCE
    #[arg(long, value_name = "NAME", conflicts_with = "source")]
    camera: Option<String>,
    /// The configuration that has that camera
    #[arg(long, value_name = "FILE", requires = "camera")]
    config: Option<PathBuf>,
    /// Any source that a camera can have, such as rtsp://HOST/PATH or /dev/video0
    #[arg(value_name = "SOURCE", required_unless_present = "camera")]
    source: Option<String>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let (spec, fps) = args.source()?;
    let out = args.out.display();
    let container = Container::of(&args.out);
    let container = container.ok_or_else(|| Failure::bad_input(format!("--out {out}: it must end in .mp4 or .mkv")))?;
    let mut stdout = linewatch_worker::claim_stdout().map_err(Failure::failed)?;
    linewatch_capture::preflight(&spec)?;
    let capture = linewatch_worker::capture(None)?;
    // A recording cannot be made again, so none is written over.
    let file = File::create_new(&args.out).map_err(|error| Failure::bad_input(format!("--out {out}: {error}")))?;
    let ring = CodedRing::default();
    ring.keep(Some(Duration::MAX));
    let opened = capture.read_keeping(&spec, fps, ring.clone()).and_then(|mut it| Ok((it.next_picture()?, it)));
    let (first, reader) = opened.inspect_err(|_| drop(fs::remove_file(&args.out)))?;

    let mut sink = Sink::new(&args.out, file, container, ring).inspect_err(|_| drop(fs::remove_file(&args.out)))?;
    let length = args.seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
    let mut saved = Duration::ZERO;
    let may_end = matches!(spec.source, Source::File(_) | Source::Pipeline(_));
    let outcome = copy(first, reader, &mut sink, length, &mut saved).and_then(|ending| match ending {
        Ending::OfTheStream if !may_end => Err(Failure::failed("the camera closed the stream")),
        _ => Ok(()),
    });
    // What came before a camera failed is worth keeping.
    let how = sink.finish()?;
    output::write(&mut stdout, format!("{out}: {:.1} s, {how}\n", saved.as_secs_f64()))?;
    outcome.map_err(|cause| Failure::failed(format!("the recording ended early: {cause}")))
}

impl Args {
    /// The frames are saved as they come, so that the camera's `rotate` applies to the file as it does to the camera.
    fn source(&self) -> Result<(CaptureSpec, f64), Failure> {
        if let Some(source) = &self.source {
            let source: Source =
                source.parse().map_err(|mistake| Failure::bad_input(format!("the source {mistake}")))?;
            return Ok((CaptureSpec::new(source), SNAPSHOT_FPS));
        }
        let config = config_file::load(&config_file::require(self.config.clone())?)?;
        let Some(camera) = config.cameras.iter().find(|camera| Some(&camera.name) == self.camera.as_ref()) else {
            let names: Vec<_> = config.cameras.iter().map(|camera| &camera.name).collect();
            return Err(Failure::bad_input(format!("--camera must name one of {names:?}")));
        };
        Ok((CaptureSpec { rotate: None, ..camera.spec().map_err(Failure::BadInput)?.capture }, camera.fps))
    }
}

enum Ending {
    AsAsked,
    OfTheStream,
}

/// Goes on until the stream's end, its `length` or a signal, and notes how much has been `saved`.
fn copy(
    mut next: Option<Picture>,
    mut reader: Reader,
    sink: &mut Sink,
    length: Duration,
    saved: &mut Duration,
) -> Result<Ending, Failure> {
    let stops = stop_requests()?;
    while let Some(picture) = next {
        if picture.position() >= length || stops.try_recv().is_ok() {
            return Ok(Ending::AsAsked);
        }
        sink.add(&picture)?;
        *saved = picture.position();
        next = reader.next_picture()?;
    }
    Ok(Ending::OfTheStream)
}

fn stop_requests() -> Result<mpsc::Receiver<()>, Failure> {
    let runtime = appliance::runtime()?;
    // Signals are caught from here on, and not only once the thread runs.
    let signal = {
        let _inside = runtime.enter();
        appliance::stop_signal()
    };
    let (sender, requests) = mpsc::channel();
    let wait = move || {
        runtime.block_on(signal);
        let _ = sender.send(());
    };
    std::thread::Builder::new().name("signals".into()).spawn(wait).map_err(Failure::failed)?;
    Ok(requests)
}

enum Sink {
    Coded(Recorder),
    Raw(Box<Annotator>),
}

impl Sink {
    fn new(path: &Path, file: File, container: Container, ring: CodedRing) -> Result<Self, Failure> {
        if ring.unusable_codec().is_some() {
            return Ok(Self::Raw(Box::new(Annotator::for_option("--out", path.into())?)));
        }
        Ok(Self::Coded(Recorder::new(ring, file, container)))
    }

    fn add(&mut self, picture: &Picture) -> Result<(), Failure> {
        match self {
            Self::Coded(recorder) => recorder.write().map_err(Failure::failed),
            Self::Raw(encoder) => encoder.add_with(picture, |_| ()),
        }
    }

    /// Says how the frames were saved.
    fn finish(self) -> Result<&'static str, Failure> {
        match self {
            Self::Coded(recorder) => recorder.finish().map(|()| "as the camera coded it").map_err(Failure::failed),
            Self::Raw(encoder) => encoder.finish("").map(|()| "encoded as H.264"),
        }
    }
}
