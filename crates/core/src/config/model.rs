//! The `[model]` table: which detector runs, on what, and any part of its contract that the file does not tell.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::detector::Thresholds;

/// The `path` of the model that is compiled into the program.
pub const BUILTIN_CONVEYOR: &str = "builtin:conveyor";
/// The most frames in one pass.
pub const MAX_BATCH: usize = 64;
/// The longest side of a model's input, in pixels.
pub const MAX_INPUT_SIDE: usize = 4096;

/// Declares an enum that the file and the command line spell alike, in any letter case.
macro_rules! choice {
    ($(#[$about:meta])* $name:ident { $($(#[$meaning:meta])* $variant:ident = $word:literal $(| $alias:literal)*,)+ }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
        pub enum $name {
            $($(#[$meaning])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// The word for it in the configuration.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(self.name())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.trim().to_ascii_lowercase().replace('_', "-").as_str() {
                    $($word $(| $alias)* => Ok(Self::$variant),)+
                    _ => Err(format!("{text:?} is not one of {}", [$($word),+].join(", "))),
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
            }
        }
    };
}

choice! {
    /// The engine that runs the model.
    Device {
        /// The fastest engine that works here.
        Auto = "auto",
        /// The built-in CPU engine.
        Cpu = "cpu",
        /// The built-in CUDA engine.
        Cuda = "cuda" | "gpu",
        /// ONNX Runtime's CPU provider.
        OnnxruntimeCpu = "onnxruntime-cpu",
        /// ONNX Runtime's CUDA provider.
        OnnxruntimeCuda = "onnxruntime-cuda",
        /// ONNX Runtime's TensorRT provider.
        Tensorrt = "tensorrt",
    }
}

choice! {
    /// A layout of outputs, with the input that its training tool prepares.
    Family {
        /// Ultralytics' raw head (v5u, v8, 11, 26): `[1, 4 + classes, rows]`.
        Yolov8 = "yolov8" | "yolo11" | "ultralytics",
        /// Classic YOLOv5: `[1, rows, 5 + classes]`, decoded.
        Yolov5 = "yolov5",
        /// YOLOX with its head undecoded: `[1, rows, 5 + classes]`.
        Yolox = "yolox",
        /// YOLOX with the decoding in the graph.
        YoloxDecoded = "yolox-decoded",
        /// Final boxes with score and class (YOLOv10, YOLO26): `[1, rows, 6]`.
        YoloEndToEnd = "yolo-end-to-end" | "end2end",
        /// DeepStream-Yolo's export: `[1, rows, 6]`, not yet suppressed.
        DeepstreamYolo = "deepstream-yolo",
        /// Ultralytics' RT-DETR: one output, with boxes from 0 to 1.
        UltralyticsRtDetr = "ultralytics-rt-detr",
        /// RT-DETR and D-FINE, from their own repositories or from Hugging Face.
        RtDetr = "rt-detr" | "rtdetr" | "d-fine" | "dfine",
        /// Classic DETR, whose last class means "nothing".
        Detr = "detr",
        /// RF-DETR.
        RfDetr = "rf-detr" | "rfdetr",
        /// One number for each class, about the whole picture: `[1, classes]`.
        Classifier = "classifier",
        /// A score of the whole picture and a map of scores, from `linewatch teach` or anomalib.
        Anomaly = "anomaly" | "anomalib",
    }
}

choice! {
    /// The order of the input's channels.
    ChannelOrder {
        /// Red first.
        Rgb = "rgb",
        /// Blue first.
        Bgr = "bgr",
    }
}

choice! {
    /// How a frame of another shape is fitted to the input.
    Resize {
        /// Keeps the proportions and pads both sides.
        Letterbox = "letterbox",
        /// Keeps the proportions and pads right and below.
        TopLeft = "top-left",
        /// Fills the input.
        Stretch = "stretch",
    }
}

choice! {
    /// What the four numbers of a box are.
    BoxFormat {
        /// Left, top, right, bottom, in input pixels.
        Xyxy = "xyxy",
        /// Centre and size, in input pixels.
        Cxcywh = "cxcywh",
        /// Left, top, right, bottom, from 0 to 1.
        XyxyNormalized = "xyxy-normalized",
        /// Centre and size, from 0 to 1.
        CxcywhNormalized = "cxcywh-normalized",
    }
}

choice! {
    /// What turns a class's number into a probability.
    Activation {
        /// It already is one.
        None = "none",
        /// The logistic function.
        Sigmoid = "sigmoid",
        /// A softmax. A detector's last item means "nothing".
        Softmax = "softmax",
    }
}

choice! {
    /// The narrowest arithmetic that TensorRT may use.
    Precision {
        /// 32-bit floats.
        Fp32 = "fp32",
        /// 16-bit floats.
        Fp16 = "fp16",
        /// 8-bit integers.
        Int8 = "int8",
    }
}

/// Class names, in the order of the model's classes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of names, or the path of a label file")]
pub enum Labels {
    /// The names themselves.
    Names(Vec<String>),
    /// A file that holds them.
    File(PathBuf),
}

/// The `[model.tensorrt]` table.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TensorrtConfig {
    /// The narrowest arithmetic allowed. By default `"fp16"`.
    pub precision: Option<Precision>,
    /// TensorRT's or ONNX Runtime's calibration table for `int8`, which a quantised model does not need.
    pub calibration_table: Option<PathBuf>,
    /// The deep learning accelerator to use, counted from 0.
    pub dla_core: Option<u8>,
}

/// The detector. Every optional setting is otherwise worked out from the file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    /// An ONNX file, a folder that holds one, or `builtin:conveyor`.
    pub path: PathBuf,
    /// The engine.
    #[serde(default = "default_device")]
    pub device: Device,
    /// The lowest score kept, from 0 to 1.
    #[serde(default = "default_score", deserialize_with = "fraction")]
    pub score: f32,
    /// A box is dropped when it overlaps a better one of its class by more than this, from 0 to 1.
    #[serde(default = "default_iou", deserialize_with = "fraction")]
    pub iou: f32,
    /// The most frames in one pass on a GPU, from 1 to 64.
    #[serde(default = "default_batch", deserialize_with = "batch")]
    pub batch: usize,
    /// The class names, or a file that holds them. By default the model's own.
    pub labels: Option<Labels>,
    /// The layout of the outputs. By default worked out from the file.
    pub family: Option<Family>,
    /// Width and height of the input, where the export leaves them free. By default the file's, or else 640 by 640.
    pub input_size: Option<[usize; 2]>,
    /// The order of the input's channels. By default that of its family.
    pub channels: Option<ChannelOrder>,
    /// The value of white. A sample becomes `(sample / 255 * pixel_max - mean) / std`. By default that of its family.
    pub pixel_max: Option<f32>,
    /// What is subtracted from each input channel. By default that of its family.
    pub mean: Option<[f32; 3]>,
    /// What each input channel is then divided by. By default that of its family.
    pub std: Option<[f32; 3]>,
    /// How a frame is fitted to the input. By default that of its family.
    pub resize: Option<Resize>,
    /// The grey that fills what the frame leaves free. By default 114.
    pub padding: Option<u8>,
    /// What the four numbers of a box are: in input pixels, or normalized to run from 0 to 1. By default that of its
    /// family.
    pub box_format: Option<BoxFormat>,
    /// What turns a class's number into a probability. With `softmax`, a detector's last class is the background. By
    /// default that of its family.
    pub activation: Option<Activation>,
    /// Whether overlapping boxes of one class are suppressed. By default that of its family.
    pub nms: Option<bool>,
    /// ONNX Runtime's shared library. By default `ORT_DYLIB_PATH`, or else `libonnxruntime.so.1`.
    pub onnxruntime_library: Option<PathBuf>,
    /// Options of the `tensorrt` device.
    #[serde(default)]
    pub tensorrt: TensorrtConfig,
}

impl ModelConfig {
    /// The defaults for the model at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            device: default_device(),
            score: default_score(),
            iou: default_iou(),
            batch: default_batch(),
            labels: None,
            family: None,
            input_size: None,
            channels: None,
            pixel_max: None,
            mean: None,
            std: None,
            resize: None,
            padding: None,
            box_format: None,
            activation: None,
            nms: None,
            onnxruntime_library: None,
            tensorrt: TensorrtConfig::default(),
        }
    }

    /// Whether `path` names a model inside the program rather than a file.
    pub fn is_builtin(&self) -> bool {
        self.path.to_string_lossy().starts_with("builtin:")
    }

    /// Makes relative paths start at `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        let model = (!self.is_builtin()).then_some(&mut self.path);
        let labels = match &mut self.labels {
            Some(Labels::File(path)) => Some(path),
            _ => None,
        };
        let paths = [model, labels, self.onnxruntime_library.as_mut(), self.tensorrt.calibration_table.as_mut()];
        for path in paths.into_iter().flatten() {
            *path = folder.join(&path);
        }
    }

    /// Which candidates count.
    pub fn thresholds(&self) -> Thresholds {
        Thresholds { score: self.score, iou: self.iou }
    }
}

/// Accepts a threshold from 0 to 1.
pub fn check_fraction(value: f32) -> Result<f32, String> {
    if (0.0..=1.0).contains(&value) { Ok(value) } else { Err(format!("{value} is not from 0 to 1")) }
}

/// Accepts a batch size.
pub fn check_batch(frames: usize) -> Result<usize, String> {
    if (1..=MAX_BATCH).contains(&frames) { Ok(frames) } else { Err(format!("{frames} is not from 1 to {MAX_BATCH}")) }
}

fn fraction<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    check_fraction(f32::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn batch<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    check_batch(usize::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn default_device() -> Device {
    Device::Auto
}

fn default_score() -> f32 {
    Thresholds::default().score
}

fn default_iou() -> f32 {
    Thresholds::default().iou
}

fn default_batch() -> usize {
    8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_alone_gives_the_defaults_and_survives_json() {
        let config: ModelConfig = toml::from_str("path = 'a.onnx'").unwrap();
        assert_eq!(config, ModelConfig::new("a.onnx"));
        assert_eq!(serde_json::from_str::<ModelConfig>(&serde_json::to_string(&config).unwrap()).unwrap(), config);
    }

    #[test]
    fn choices_take_any_case_and_mistakes_are_explained() {
        assert_eq!("CUDA".parse(), Ok(Device::Cuda));
        assert_eq!("RT_DETR".parse(), Ok(Family::RtDetr));
        for (line, complaint) in [("device = 'npu'", "auto, cpu"), ("score = 25", "0 to 1"), ("batch = 0", "1 to 64")] {
            let error = toml::from_str::<ModelConfig>(&format!("path = 'a'\n{line}")).unwrap_err().to_string();
            assert!(error.contains(complaint) && error.contains("line 2"), "{error}");
        }
    }

    #[test]
    fn files_are_relative_to_the_configuration_but_the_builtin_is_not() {
        let mut config: ModelConfig = toml::from_str("path = 'builtin:conveyor'\nlabels = 'names.txt'").unwrap();
        config.resolve_paths(Path::new("/etc"));
        assert_eq!(config.path, Path::new(BUILTIN_CONVEYOR));
        assert_eq!(config.labels, Some(Labels::File("/etc/names.txt".into())));
    }
}
