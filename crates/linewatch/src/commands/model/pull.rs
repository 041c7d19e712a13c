//! `linewatch model pull`.

use std::fs;
use std::path::{Path, PathBuf};

use linewatch_core::config::model::ModelConfig;

use super::backbones::Published;
use super::hub::Hub;
use crate::download::{Remote, parse_sha256};
use crate::failure::Failure;
use crate::output;

/// Where an export lies when the user names only the repository.
const USUAL_FILES: [&str; 2] = ["model.onnx", "onnx/model.onnx"];
const CONFIGURATION: [&str; 2] = ["config.json", "preprocessor_config.json"];

/// A COCO detector under the Apache licence, with a short name.
struct Known {
    name: &'static str,
    repository: &'static str,
    file: &'static str,
    sha256: &'static str,
}

static KNOWN: [Known; 2] = [
    Known {
        name: "yolox-s",
        repository: "opencv/object_detection_yolox",
        file: "object_detection_yolox_2022nov.onnx",
        sha256: "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
    },
    Known {
        name: "detr-resnet-50",
        repository: "facebook/detr-resnet-50",
        file: "model.safetensors",
        sha256: "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    },
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// yolox-s (recommended), detr-resnet-50, OWNER/REPOSITORY or OWNER/REPOSITORY/PATH.onnx; or for `teach`,
    /// dinov2-small or resnet18
    name: String,
    /// The folder to write [default: one named after the model, here]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// A branch, tag or commit
    #[arg(long, default_value = "main")]
    revision: String,
    /// The checksum that the file must have [default: the one that the hub states]
    #[arg(long, value_parser = parse_sha256)]
    sha256: Option<String>,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let pull = |repository, name| {
        let folder = args.to.clone().unwrap_or_else(|| PathBuf::from(name));
        Pull { hub: Hub::from_environment(), repository, folder, args }
    };
    let parts: Vec<&str> = args.name.split('/').collect();
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte))
    };
    if !is_plain(&args.revision) {
        return Err(Failure::bad_input(format!("{:?} is no branch, tag or commit", args.revision)));
    }
    if let Some(backbone) = Published::named(&args.name) {
        let folder = args.to.as_deref().unwrap_or(backbone.name.as_ref());
        let path = backbone.pull(folder, &args.revision, args.sha256.as_deref())?;
        output::note(format_args!(
            "a backbone. Try: linewatch teach --backbone {} --out part.onnx GOOD",
            folder.display()
        ));
        return output::print(format_args!("{}\n", path.display()));
    }
    let path = match (KNOWN.iter().find(|known| known.name.eq_ignore_ascii_case(&args.name)), &parts[..]) {
        (Some(known), _) => pull(known.repository.into(), known.name).known(known)?,
        (None, [owner, name, file @ ..]) if parts.iter().all(|part| is_plain(part)) => {
            pull(format!("{owner}/{name}"), name).export(&file.join("/"))?
        }
        _ => {
            let forms =
                "yolox-s, detr-resnet-50, dinov2-small, resnet18, OWNER/REPOSITORY or OWNER/REPOSITORY/PATH.onnx";
            return Err(Failure::bad_input(format!("{:?} names no model: expected {forms}", args.name)));
        }
    };
    let model = linewatch_engine::load_model(&ModelConfig::new(&path))?;
    output::note(format_args!(
        "{}, {} classes. Try: linewatch detect --model {} VIDEO",
        model.family,
        model.contract.labels.len(),
        path.display()
    ));
    output::print(format_args!("{}\n", path.display()))
}

struct Pull<'a> {
    hub: Hub,
    repository: String,
    folder: PathBuf,
    args: &'a Args,
}

impl Pull<'_> {
    fn known(&self, known: &Known) -> Result<PathBuf, Failure> {
        let other = KNOWN.iter().find(|other| other.name != known.name).unwrap_or(known).name;
        let unavailable = |cause: String| {
            Failure::failed(format!("{} cannot be fetched: {cause}. Try `linewatch model pull {other}`", known.name))
        };
        let remote = self.find(known.file).map_err(|failure| unavailable(failure.to_string()))?;
        let mut remote = remote.ok_or_else(|| unavailable(format!("the hub does not give {}", known.repository)))?;
        remote.sha256 = Some(self.args.sha256.as_deref().unwrap_or(known.sha256).into());
        let path = self.download(&remote, known.file)?;
        if known.file.ends_with(".onnx") { Ok(path) } else { self.convert_detr(&path) }
    }

    fn convert_detr(&self, weights: &Path) -> Result<PathBuf, Failure> {
        let path = self.folder.join("model.onnx");
        let convert = || -> Result<(), Box<dyn std::error::Error>> {
            let partial = path.with_added_extension("part");
            fs::write(&partial, linewatch_model::published::detr::to_onnx(&fs::read(weights)?)?)?;
            fs::rename(partial, &path)?;
            Ok(fs::remove_file(weights)?)
        };
        convert().map_err(|error| Failure::failed(format!("{} cannot be made: {error}", path.display())))?;
        Ok(path)
    }

    /// Fetches an ONNX file, with the external weights and configuration that exporters put beside it.
    fn export(&self, named: &str) -> Result<PathBuf, Failure> {
        let files = if named.is_empty() { &USUAL_FILES[..] } else { &[named] };
        let mut found =
            files.iter().filter_map(|&file| Some(self.find(file).transpose()?.map(|remote| (file, remote))));
        let (file, mut remote) = found.next().transpose()?.ok_or_else(|| {
            let repository = &self.repository;
            let files = files.join(" or ");
            Failure::bad_input(format!(
                "the hub gives no {files} in {repository}. Check the name, or set HF_TOKEN if it is private"
            ))
        })?;
        remote.sha256 = self.args.sha256.clone().or(remote.sha256);
        let path = self.download(&remote, file)?;
        if remote.sha256.is_none() {
            output::note(format_args!("the hub states no SHA-256 for {file}: give --sha256 to check it"));
        }
        for companion in
            [format!("{file}_data"), format!("{file}.data")].iter().map(String::as_str).chain(CONFIGURATION)
        {
            if let Some(remote) = self.find(companion)? {
                self.download(&remote, companion)?;
            }
        }
        Ok(path)
    }

    fn find(&self, file: &str) -> Result<Option<Remote>, Failure> {
        self.hub.find(&self.repository, &self.args.revision, file)
    }

    fn download(&self, remote: &Remote, file: &str) -> Result<PathBuf, Failure> {
        fs::create_dir_all(&self.folder)
            .map_err(|error| Failure::bad_input(format!("{}: {error}", self.folder.display())))?;
        let path = self.folder.join(file.rsplit('/').next().unwrap_or(file));
        self.hub.client.download(remote, &path)?;
        Ok(path)
    }
}
