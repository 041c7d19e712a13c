//! `linewatch teach`.

mod finder;
mod reading;
mod summary;

use std::path::{Path, PathBuf};
use std::time::Duration;

use linewatch_core::config::camera::{CameraConfig, CaptureSpec};
use linewatch_core::config::model::ModelConfig;
use linewatch_core::durable::write_durably;
use linewatch_core::tiling::Tiling;
use linewatch_teach::{Backbone, LEAST_PARTS, Limit, Options, Progress, Stage, Taught, TeachError, Teacher};

use self::finder::Finder;
use self::reading::Reading;
use crate::commands::model::backbones::{self, PUBLISHED};
use crate::commands::model_args::ModelArgs;
use crate::commands::sources;
use crate::commands::tiling_args::TilingArgs;
use crate::failure::Failure;
use crate::output;
use crate::progress::ProgressLine;

const LIMIT: &str = "The limit";
const OBJECTS: &str = "Teaching from a camera, or from the objects that a detector finds";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Good parts: folders, pictures and videos, or one live source [default: the source of --camera]
    #[arg(value_name = "GOOD", required_unless_present = "config")]
    good: Vec<String>,
    /// The model to write
    #[arg(long, value_name = "FILE.onnx")]
    out: PathBuf,
    /// dinov2-small, resnet18, or their weights in a file or folder
    #[arg(long, value_name = "NAME|FILE", default_value = PUBLISHED[0].name)]
    backbone: PathBuf,
    /// How large the backbone sees a picture: the side of a square of that area, from 112 to 672 [default: 280]
    #[arg(long, value_name = "N")]
    size: Option<usize>,
    /// The pictures are cut around single objects, so they may have any shape
    #[arg(long)]
    stretch: bool,
    /// Parts may lie any way round: also teach each picture turned
    #[arg(long)]
    any_angle: bool,
    /// Leave out of the model the pictures that look odd
    #[arg(long)]
    drop_odd: bool,
    /// The most pictures or objects to take [default: 1000 pictures, 64 frames of a video, or 200 objects]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    count: Option<u16>,
    /// Stop reading after this much of a source [default: all of a file, 600 of a live source]
    #[arg(long, value_name = "N")]
    seconds: Option<u32>,
    /// How many bits of a 16-bit picture are in use, such as 12 for a Mono12 camera
    #[arg(long, value_name = "BITS", value_parser = clap::value_parser!(u8).range(8..=16))]
    bit_depth: Option<u8>,
    /// Print the report as JSON, with every picture's score
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    tiling: TilingArgs,
    /// Known defects, to see which the limit catches: a folder, picture or video. May be repeated
    #[arg(long, value_name = "BAD", help_heading = LIMIT)]
    defects: Vec<String>,
    /// Move the limit to where it best tells those defects from the good parts
    #[arg(long, requires = "defects", conflicts_with = "limit", help_heading = LIMIT)]
    fit_limit: bool,
    /// Move the limit to this score. Under 0.5 is stricter
    #[arg(long, value_name = "SCORE", help_heading = LIMIT)]
    limit: Option<f32>,
    /// A configuration, whose camera gives the source, the region and the detector
    #[arg(long, value_name = "FILE", help_heading = OBJECTS)]
    config: Option<PathBuf>,
    /// That camera's name, if there are several
    #[arg(long, value_name = "NAME", requires = "config", help_heading = OBJECTS)]
    camera: Option<String>,
    /// Teach the objects with these labels, as --model or the camera's detector finds them
    #[arg(long, value_name = "LABEL,LABEL", value_delimiter = ',', help_heading = OBJECTS)]
    label: Vec<String>,
    #[command(flatten)]
    model: ModelArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let (camera, cameras_detector) = camera(&args)?.unzip();
    let detector = detector(&args, cameras_detector)?;
    check_out(&args.out, detector.as_ref())?;
    let cameras_spec = camera.as_ref().map(|it| it.spec().map_err(Failure::BadInput)).transpose()?.map(|it| it.capture);
    let bit_depth = args.bit_depth.or(cameras_spec.as_ref().and_then(|spec| spec.bit_depth));
    let good = match cameras_spec.filter(|_| args.good.is_empty()) {
        Some(spec) => vec![spec],
        None => specs(&args.good, bit_depth)?,
    };
    let defects = specs(&args.defects, bit_depth)?;
    reading::check_enough(&good, detector.is_some())?;
    let given = args.tiling.tiling();
    let own = camera.as_ref().map(CameraConfig::tiling).unwrap_or_default();
    let tiling = Tiling { region: given.region.or(own.region), tile: given.tile.or(own.tile) };

    let mut stdout = linewatch_worker::claim_stdout().map_err(Failure::failed)?;
    let (file, weights) = backbones::read(&args.backbone)?;
    let unusable = |cause| Failure::bad_input(format!("the backbone {}: {cause}", file.display()));
    let teacher = Teacher::new(Backbone::new(&weights).map_err(unusable)?, options(&args, tiling, detector.is_some()))?;
    let labels: Vec<_> = args.label.iter().map(|label| label.trim().to_owned()).collect();
    let mut reading = Reading {
        capture: linewatch_worker::capture(None)?,
        teacher: &teacher,
        finder: detector.map(|detector| Finder::open(&detector, camera, tiling, &labels)).transpose()?,
        labels: &labels,
        count: args.count.map(usize::from),
        length: args.seconds.map(|seconds| Duration::from_secs(seconds.into())),
        line: ProgressLine::new(),
    };
    let good = reading.parts(&good)?;
    let is_of_objects = reading.finder.is_some();
    if is_of_objects && good.len() < LEAST_PARTS {
        return Err(Failure::bad_input(format!(
            "too few objects: found {} that were wholly in view, and teaching needs at least {LEAST_PARTS}. \
             See what the detector finds with `linewatch detect`, or let more parts pass",
            good.len()
        )));
    }
    let defects = reading.parts(&defects)?.concat();
    if defects.is_empty() && !args.defects.is_empty() {
        tracing::warn!("--defects gave nothing to score, so the limit is unchecked");
    }
    drop(reading);

    let mut line = ProgressLine::new();
    let Taught { onnx, report } = teacher.teach(&good, &defects, &mut |progress| show_teaching(&mut line, progress))?;
    write_durably(&args.out, &onnx)
        .map_err(|error| Failure::failed(format!("{} cannot be written: {error}", args.out.display())))?;
    summary::warnings(&report).iter().for_each(|warning| tracing::warn!("{warning}"));
    let text = if args.json {
        serde_json::to_string(&report).map_err(Failure::failed)? + "\n"
    } else {
        summary::text(&report, &args.out, (!is_of_objects && !args.stretch).then_some(tiling))
    };
    output::write(&mut stdout, text).map(drop)
}

fn show_teaching(line: &mut ProgressLine, Progress { stage, done, total }: Progress) {
    let what = match stage {
        Stage::Learning => "learning pictures",
        Stage::Choosing => "choosing patches",
        Stage::Scoring => "scoring pictures",
    };
    line.show(what, done, total);
}

/// The camera that `--config` and `--camera` name, with the table of its detector.
fn camera(args: &Args) -> Result<Option<(CameraConfig, ModelConfig)>, Failure> {
    let Some(file) = &args.config else { return Ok(None) };
    let config = super::config_file::load(file)?;
    let camera = match (&args.camera, &config.cameras[..]) {
        (None, [only]) => Some(only),
        (name, cameras) => cameras.iter().find(|camera| Some(&camera.name) == name.as_ref()),
    };
    let names: Vec<_> = config.cameras.iter().map(|camera| &camera.name).collect();
    let unknown = || Failure::bad_input(format!("give --camera one of the names in {}: {names:?}", file.display()));
    camera.map(|camera| Some((camera.clone(), config.detector_of(camera).clone()))).ok_or_else(unknown)
}

/// What finds the objects, unless whole pictures are taught.
fn detector(args: &Args, of_the_camera: Option<ModelConfig>) -> Result<Option<ModelConfig>, Failure> {
    if args.model.has_model() {
        return args.model.config().map(Some);
    }
    if args.label.is_empty() {
        return Ok(None);
    }
    let missing = || Failure::bad_input("--label needs a detector that finds those objects: give --model or --config");
    of_the_camera.map(Some).ok_or_else(missing)
}

/// Refuses at the start a file that could not be written at the end, or should not be.
fn check_out(out: &Path, detector: Option<&ModelConfig>) -> Result<(), Failure> {
    let refuse = |why: &str| Failure::bad_input(format!("--out {}: {why}", out.display()));
    if out.is_dir() || !out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) {
        return Err(refuse("name a file that ends in .onnx"));
    }
    if out.canonicalize().is_ok_and(|out| detector.and_then(|it| it.path.canonicalize().ok()) == Some(out)) {
        return Err(refuse("this is the detector: choose another name"));
    }
    let folder = out.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    tempfile::tempfile_in(folder).map(drop).map_err(|error| refuse(&format!("its folder cannot be written: {error}")))
}

fn specs(arguments: &[String], bit_depth: Option<u8>) -> Result<Vec<CaptureSpec>, Failure> {
    let inputs = sources::expand(arguments)?;
    Ok(inputs.into_iter().map(|input| CaptureSpec { bit_depth, ..CaptureSpec::new(input.source) }).collect())
}

/// The region and tiles are the detector's, if there is one.
fn options(args: &Args, tiling: Tiling, has_detector: bool) -> Options {
    Options {
        tiling: if has_detector { Tiling::default() } else { tiling },
        stretch: args.stretch || has_detector,
        side: args.size,
        any_angle: args.any_angle,
        drop_odd: args.drop_odd,
        limit: if args.fit_limit { Limit::FitDefects } else { args.limit.map_or(Limit::Usual, Limit::At) },
        device: args.model.config_or_builtin().device,
        cache_dir: linewatch_engine::default_cache_dir(),
    }
}

impl From<TeachError> for Failure {
    fn from(error: TeachError) -> Self {
        if error.is_bad_input() { Self::bad_input(error) } else { Self::failed(error) }
    }
}
