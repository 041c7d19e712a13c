//! The published backbones that `teach` builds on, and where their weights are found.

use std::fs;
use std::path::{Path, PathBuf};

use super::hub::Hub;
use crate::download::{MAX_BYTES, too_large};
use crate::failure::Failure;

const FILE: &str = "model.safetensors";

/// Weights under the Apache licence, with a short name.
pub struct Published {
    pub name: &'static str,
    repository: &'static str,
    sha256: &'static str,
}

/// The default is first.
pub static PUBLISHED: [Published; 2] = [
    Published {
        name: "dinov2-small",
        repository: "facebook/dinov2-small",
        sha256: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    },
    Published {
        name: "resnet18",
        repository: "timm/resnet18.a1_in1k",
        sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    },
];

impl Published {
    /// By its short name or its repository.
    pub fn named(name: &str) -> Option<&'static Self> {
        PUBLISHED.iter().find(|it| [it.name, it.repository].iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// Fetches the weights into a folder, and gives their file. `sha256` takes the place of the known checksum.
    pub fn pull(&self, folder: &Path, revision: &str, sha256: Option<&str>) -> Result<PathBuf, Failure> {
        let hub = Hub::from_environment();
        let absent = || Failure::failed(format!("the hub does not give {}", self.repository));
        let mut remote = hub.find(self.repository, revision, FILE)?.ok_or_else(absent)?;
        remote.sha256 = Some(sha256.unwrap_or(self.sha256).into());
        fs::create_dir_all(folder).map_err(|error| Failure::bad_input(format!("{}: {error}", folder.display())))?;
        let path = folder.join(FILE);
        hub.client.download(&remote, &path)?;
        Ok(path)
    }

    /// The weights in the cache. Only their first use needs the network.
    fn cached(&self) -> Result<PathBuf, Failure> {
        let folder = linewatch_engine::default_cache_dir().join("backbones").join(self.name);
        if folder.join(FILE).is_file() {
            return Ok(folder.join(FILE));
        }
        tracing::info!("fetching {} into {}", self.repository, folder.display());
        self.pull(&folder, "main", None).map_err(|cause| {
            Failure::failed(format!(
                "the backbone {name} cannot be fetched: {cause}. Run `linewatch model pull {name}` on a machine with \
                 internet, copy the folder that it writes, and name that in --backbone",
                name = self.name
            ))
        })
    }
}

/// The file and the bytes of the backbone that is named: a file, a folder that `model pull` wrote, or a published one.
pub fn read(named: &Path) -> Result<(PathBuf, Vec<u8>), Failure> {
    let local = [named.into(), named.join(FILE)].into_iter().find(|path: &PathBuf| path.is_file());
    let path = match (local, named.to_str().and_then(Published::named)) {
        (Some(path), _) => path,
        (None, Some(published)) => published.cached()?,
        (None, None) => {
            let [first, second] = PUBLISHED.each_ref().map(|it| it.name);
            let forms = format!("{first}, {second}, a .safetensors file, or a folder with a {FILE}");
            return Err(Failure::bad_input(format!("there is no backbone {}: name {forms}", named.display())));
        }
    };
    let unreadable = |error| Failure::bad_input(format!("the backbone {}: {error}", path.display()));
    if path.metadata().map_err(unreadable)?.len() > MAX_BYTES {
        return Err(too_large(&path.to_string_lossy()));
    }
    let bytes = fs::read(&path).map_err(unreadable)?;
    Ok((path, bytes))
}
