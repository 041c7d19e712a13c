//! The `[model]` table as command-line options.

use std::path::PathBuf;

use linewatch_core::config::model::{
    Activation, BUILTIN_CONVEYOR, BoxFormat, ChannelOrder, Device, Family, Labels, ModelConfig, Resize, check_batch,
    check_fraction,
};

use super::numbers::{ValueError, number, numbers};
use crate::failure::Failure;

#[derive(Debug, Clone, clap::Args)]
pub struct ModelArgs {
    /// An ONNX file, a folder that holds one, or builtin:conveyor
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[command(flatten)]
    settings: ModelSettings,
}

/// Everything but the path.
#[derive(Debug, Clone, clap::Args)]
pub struct ModelSettings {
    /// auto, cpu, cuda, onnxruntime-cpu, onnxruntime-cuda or tensorrt [default: auto]
    #[arg(long)]
    device: Option<Device>,
    /// The lowest score kept [default: 0.25]
    #[arg(long, value_parser = fraction, allow_negative_numbers = true)]
    score: Option<f32>,
    /// The overlap above which the worse of two boxes of a class is dropped [default: 0.45]
    #[arg(long, value_parser = fraction, allow_negative_numbers = true)]
    iou: Option<f32>,
    /// The most frames in one pass on a GPU [default: 8]
    #[arg(long, value_parser = batch)]
    batch: Option<usize>,
    #[command(flatten)]
    contract: ContractArgs,
}

#[derive(Debug, Clone, clap::Args)]
struct ContractArgs {
    /// A file of class names
    #[arg(long, value_name = "FILE", help_heading = CONTRACT)]
    labels: Option<PathBuf>,
    /// The layout of the outputs, such as yolov8, yolov5, yolox or rt-detr
    #[arg(long, help_heading = CONTRACT)]
    family: Option<Family>,
    /// The input's size, where the export leaves it free
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = numbers::<usize, 2>, help_heading = CONTRACT)]
    input_size: Option<[usize; 2]>,
    /// rgb or bgr
    #[arg(long, help_heading = CONTRACT)]
    channels: Option<ChannelOrder>,
    /// The value of white before the mean and std apply: usually 1 or 255
    #[arg(long, help_heading = CONTRACT)]
    pixel_max: Option<f32>,
    /// What is subtracted from each channel
    #[arg(long, value_name = "A,B,C", value_parser = numbers::<f32, 3>, help_heading = CONTRACT)]
    mean: Option<[f32; 3]>,
    /// What each channel is then divided by
    #[arg(long, value_name = "A,B,C", value_parser = numbers::<f32, 3>, help_heading = CONTRACT)]
    std: Option<[f32; 3]>,
    /// letterbox, top-left or stretch
    #[arg(long, help_heading = CONTRACT)]
    resize: Option<Resize>,
    /// The grey that fills what the frame leaves free, from 0 to 255
    #[arg(long, help_heading = CONTRACT)]
    padding: Option<u8>,
    /// xyxy, cxcywh, xyxy-normalized or cxcywh-normalized
    #[arg(long, help_heading = CONTRACT)]
    box_format: Option<BoxFormat>,
    /// What makes the scores probabilities: none, sigmoid or softmax
    #[arg(long, help_heading = CONTRACT)]
    activation: Option<Activation>,
    /// Whether overlapping boxes are suppressed
    #[arg(long, value_name = "true|false", value_parser = clap::builder::BoolishValueParser::new(), help_heading = CONTRACT)]
    nms: Option<bool>,
}

const CONTRACT: &str = "Overrides of what is worked out from the model";

impl ModelArgs {
    /// The settings, for a command that needs `--model`.
    pub fn config(&self) -> Result<ModelConfig, Failure> {
        let missing = || Failure::bad_input(format!("--model is needed: an ONNX file, or {BUILTIN_CONVEYOR}"));
        let config = self.settings.config(self.model.clone().ok_or_else(missing)?);
        if config.key_with_a_url().is_some() {
            return Err(Failure::bad_input("--model and --labels name files, not URLs: download them first"));
        }
        Ok(config)
    }

    /// The settings, with the built-in model unless another is given.
    pub fn config_or_builtin(&self) -> ModelConfig {
        self.settings.config(self.model.clone().unwrap_or_else(|| BUILTIN_CONVEYOR.into()))
    }

    pub fn has_model(&self) -> bool {
        self.model.is_some()
    }
}

impl ModelSettings {
    pub fn config(&self, path: PathBuf) -> ModelConfig {
        let defaults = ModelConfig::new(path);
        let contract = &self.contract;
        ModelConfig {
            device: self.device.unwrap_or(defaults.device),
            score: self.score.unwrap_or(defaults.score),
            iou: self.iou.unwrap_or(defaults.iou),
            batch: self.batch.unwrap_or(defaults.batch),
            labels: contract.labels.clone().map(Labels::File),
            family: contract.family,
            input_size: contract.input_size,
            channels: contract.channels,
            pixel_max: contract.pixel_max,
            mean: contract.mean,
            std: contract.std,
            resize: contract.resize,
            padding: contract.padding,
            box_format: contract.box_format,
            activation: contract.activation,
            nms: contract.nms,
            ..defaults
        }
    }
}

fn fraction(text: &str) -> Result<f32, ValueError> {
    check_fraction(number(text)?).map_err(ValueError::OutOfRange)
}

fn batch(text: &str) -> Result<usize, ValueError> {
    check_batch(number(text)?).map_err(ValueError::OutOfRange)
}
