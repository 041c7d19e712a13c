//! What must be installed, from `packaging/dependencies.toml`, which the Debian package and the image follow too.

use std::sync::LazyLock;

use gstreamer as gst;
use linewatch_core::camera::CameraFault;
use serde::Deserialize;

use crate::error::CaptureError;
use crate::gpu::can_open_library;

/// Where a dependency is expected to be installed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Required,
    Jetson,
    Recommended,
    Optional,
}

/// How the machine gets its software.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum System {
    Debian,
    /// The Yocto image, on which nothing can be installed.
    Image,
}

impl System {
    fn running() -> Self {
        let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
        let id = release.lines().find_map(|line| line.strip_prefix("ID="));
        if id.is_some_and(|id| id.trim_matches('"') == "linewatch-os") { Self::Image } else { Self::Debian }
    }
}

/// Something that is found at run time. The file describes the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    /// What it is needed for, such as `RTSP cameras`.
    pub purpose: String,
    level: Level,
    #[serde(default)]
    sources: Vec<String>,
    #[serde(default)]
    elements: Vec<String>,
    #[serde(default)]
    formats: Vec<String>,
    /// Its kernel modules.
    #[serde(default)]
    pub modules: Vec<String>,
    #[serde(default)]
    libraries: Vec<String>,
    debian: Option<String>,
    #[serde(default)]
    yocto: Vec<String>,
    image_option: Option<String>,
}

#[derive(Deserialize)]
struct List {
    dependency: Vec<Dependency>,
}

static LIST: LazyLock<List> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../packaging/dependencies.toml")).expect("the built-in list is valid")
});

impl Dependency {
    /// Those that a complete installation has on this machine.
    pub fn expected(is_jetson: bool) -> impl Iterator<Item = &'static Self> {
        let system = System::running();
        LIST.dependency.iter().filter(move |entry| entry.is_expected(system, is_jetson))
    }

    /// The elements without which a kind of source cannot be opened.
    pub(crate) fn elements_of_source(kind: &str) -> impl Iterator<Item = &'static str> {
        let applies = move |entry: &&Self| entry.sources.iter().any(|source| source == kind || source == "all");
        LIST.dependency.iter().filter(applies).flat_map(|entry| entry.elements.iter().map(String::as_str))
    }

    pub(crate) fn of_element(element: &str) -> Option<&'static Self> {
        LIST.dependency.iter().find(|entry| entry.elements.iter().any(|name| name == element))
    }

    pub(crate) fn of_format(media_type: &str) -> Option<&'static Self> {
        let reading = |format: &str| LIST.dependency.iter().find(|entry| entry.formats.iter().any(|it| it == format));
        reading(media_type).or_else(|| reading("*"))
    }

    /// Its elements and library that are not installed.
    pub fn missing(&self) -> Result<Vec<&str>, CaptureError> {
        init()?;
        let elements = self.elements.iter().filter(|name| !is_installed(name));
        let library = self.libraries.first().filter(|_| !self.libraries.iter().any(|name| can_open_library(name)));
        Ok(elements.chain(library).map(String::as_str).collect())
    }

    /// False also where it names no element by which to tell.
    pub(crate) fn is_known_to_be_installed(&self) -> bool {
        !self.elements.is_empty() && self.elements.iter().all(|name| is_installed(name))
    }

    /// How to get it on this machine, as an instruction.
    pub fn advice(&self) -> String {
        self.advice_for(System::running())
    }

    fn is_expected(&self, system: System, is_jetson: bool) -> bool {
        let is_left_out = system == System::Image && self.image_option.is_some();
        !is_left_out && (self.level == Level::Required || (self.level == Level::Jetson && is_jetson))
    }

    fn advice_for(&self, system: System) -> String {
        match (system, &self.debian, &self.image_option) {
            (System::Debian, Some(package), _) if self.level == Level::Jetson => {
                format!("install {package}, on a Jetson")
            }
            (System::Debian, Some(package), _) => format!("install {package}"),
            (System::Debian, None, _) => format!("install what is needed for {}", self.purpose),
            (System::Image, _, Some(option)) => format!("build the image with {option} in LINEWATCH_OPTIONS"),
            (System::Image, _, None) if self.yocto.is_empty() => format!("the image has nothing for {}", self.purpose),
            (System::Image, _, None) => format!("build the image with {}", self.yocto.join(" and ")),
        }
    }
}

/// Starts GStreamer, which reads the list of installed plugins.
pub(crate) fn init() -> Result<(), CaptureError> {
    gst::init().map_err(|error| CaptureError::new(CameraFault::MissingPlugin, format!("GStreamer failed: {error}")))
}

/// Whether GStreamer has an element or a plugin of this name.
pub(crate) fn is_installed(name: &str) -> bool {
    gst::ElementFactory::find(name).is_some() || gst::Registry::get().find_plugin(name).is_some()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use gstreamer::prelude::*;

    use super::*;

    /// Elements that the code never makes, whose names it uses for something else.
    const OTHER_WORDS: [&str; 2] = ["alpha", "pipeline"];

    /// The code in a folder, without its tests.
    fn code_in(folder: &Path) -> Vec<String> {
        let read = |entry: std::io::Result<std::fs::DirEntry>| {
            let path = entry.unwrap().path();
            if path.is_dir() {
                return code_in(&path);
            }
            let text = std::fs::read_to_string(path).unwrap();
            vec![text.split("#[cfg(test)]\n").next().unwrap().to_owned()]
        };
        std::fs::read_dir(folder).unwrap().flat_map(read).collect()
    }

    #[test]
    fn every_element_that_the_code_names_is_listed() {
        init().unwrap();
        let mut named = 0;
        for code in code_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")) {
            let pieces: Vec<_> = code.split('"').collect();
            for pair in pieces.windows(2) {
                let is_element = gst::ElementFactory::find(pair[1]).is_some() && !OTHER_WORDS.contains(&pair[1]);
                // One that is not installed here, such as a Jetson's, is known by the call that makes it.
                if is_element || pair[0].ends_with("make(") {
                    assert!(Dependency::of_element(pair[1]).is_some(), "add {} to dependencies.toml", pair[1]);
                    named += 1;
                }
            }
        }
        assert!(named > 10, "{named}");
    }

    #[test]
    fn each_element_is_listed_with_the_packages_that_really_hold_it() {
        init().unwrap();
        for entry in &LIST.dependency {
            for element in &entry.elements {
                let plugin = gst::ElementFactory::find(element).and_then(|factory| factory.plugin());
                let Some(plugin) = plugin else { continue };
                let Some(set) = plugin.source().strip_prefix("gst-").map(|set| format!("gstreamer1.0-{set}")) else {
                    continue;
                };
                assert_eq!(entry.debian.as_ref(), Some(&set), "{element}");
                // Yocto makes a package of each plugin, and one that depends on all of a set.
                let holders = [format!("{set}-{}", plugin.plugin_name()), format!("{set}-meta"), set];
                let is_in_image = entry.yocto.iter().any(|package| holders.contains(package));
                let may_be_absent = entry.yocto.is_empty() && entry.level != Level::Required;
                assert!(is_in_image || may_be_absent, "the image needs {} for {element}", holders[0]);
            }
        }
    }

    #[test]
    fn the_advice_suits_the_system() {
        let libav = Dependency::of_format("video/x-h265").unwrap();
        assert_eq!(libav.advice_for(System::Debian), "install gstreamer1.0-libav");
        assert_eq!(libav.advice_for(System::Image), "build the image with libav in LINEWATCH_OPTIONS");
        assert!(libav.is_expected(System::Debian, true) && !libav.is_expected(System::Image, true));
        let bayer = Dependency::of_element("bayer2rgb").unwrap();
        assert_eq!(bayer.advice_for(System::Image), "build the image with gstreamer1.0-plugins-bad-bayer");
        let argus = Dependency::of_element("nvarguscamerasrc").unwrap();
        assert!(argus.is_expected(System::Debian, true) && !argus.is_expected(System::Debian, false));
    }

    #[test]
    fn what_is_not_installed_is_named() {
        let text = "purpose = 'x'\nlevel = 'required'\nelements = ['queue', 'absent']\nlibraries = ['libabsent.so.1']";
        assert_eq!(toml::from_str::<Dependency>(text).unwrap().missing().unwrap(), ["absent", "libabsent.so.1"]);
        assert!(Dependency::elements_of_source("rtsp").any(|element| element == "rtspsrc"));
        assert!(Dependency::elements_of_source("file").all(|element| element != "rtspsrc"));
    }
}
