//! `linewatch model inspect`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use linewatch_core::config::model::{Family, Resize};
use linewatch_core::shape::ShapeKind;
use linewatch_engine::EngineKind;
use linewatch_model::contract::{BoxForm, Fit};
use linewatch_model::graph::{Op, Value};
use linewatch_model::{InputForm, Model};
use serde::Serialize;

use crate::commands::model_args::ModelSettings;
use crate::failure::Failure;

/// TensorRT is tried only when asked for, as it builds an engine first.
const TRIED: [EngineKind; 4] =
    [EngineKind::Cuda, EngineKind::OnnxruntimeCuda, EngineKind::OnnxruntimeCpu, EngineKind::Cpu];
const LABELS_SHOWN: usize = 8;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An ONNX file, a folder that holds one, or builtin:conveyor
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: ModelSettings,
}

#[derive(Serialize)]
struct ModelSummary {
    sha256: String,
    family: Family,
    opset: i64,
    input_size: [usize; 2],
    channels: &'static str,
    scale: [f32; 3],
    offset: [f32; 3],
    resize: Resize,
    /// Where the file's own input is not floats in `[1, channels, height, width]`.
    adapted: Vec<String>,
    outputs: Vec<OutputTensor>,
    boxes: &'static str,
    /// What objects have beside their box.
    #[serde(skip_serializing_if = "Option::is_none")]
    shapes: Option<String>,
    nms: bool,
    nms_replaced: bool,
    labels: Vec<Arc<str>>,
    parameters: usize,
    gflop: f64,
    /// Those that only the CPU engine and ONNX Runtime have.
    other_operators: BTreeSet<String>,
    engines: Vec<EngineCheck>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct OutputTensor {
    name: String,
    shape: Vec<usize>,
}

#[derive(Serialize)]
struct EngineCheck {
    device: EngineKind,
    works: bool,
    detail: String,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let config = args.settings.config(args.file.clone());
    let model = linewatch_engine::load_model(&config)?;
    let named = EngineKind::named_by(config.device);
    let devices = if named.is_some() { named.as_slice() } else { &TRIED };
    let check = |&device: &EngineKind| match linewatch_engine::start(
        device,
        &model,
        &config,
        &linewatch_engine::default_cache_dir(),
    ) {
        Ok(engine) => {
            let detail: Vec<_> = std::iter::once(engine.description).chain(engine.fallback).collect();
            EngineCheck { device, works: true, detail: detail.join("; ") }
        }
        Err(cause) => EngineCheck { device, works: false, detail: cause.to_string() },
    };
    let summary = ModelSummary::new(&model, devices.iter().map(check).collect());
    let text = if args.json { serde_json::to_string(&summary).map_err(Failure::failed)? } else { summary.table() };
    crate::output::print(format_args!("{text}\n"))?;
    if summary.engines.iter().any(|check| check.works) {
        Ok(())
    } else {
        Err(Failure::bad_input("no engine that was tried can run this model"))
    }
}

fn adaptations(form: InputForm) -> Vec<String> {
    let bytes = form.takes_bytes.then(|| "bytes".into());
    let channels_last = form.has_channels_last.then(|| "channels last".into());
    let batch = (form.batch > 1).then(|| format!("a fixed batch of {}", form.batch));
    [bytes, channels_last, batch].into_iter().flatten().collect()
}

impl ModelSummary {
    fn new(model: &Model, engines: Vec<EngineCheck>) -> Self {
        let graph = &model.graph;
        let input = &model.contract.input;
        let head = &model.contract.head;
        let output = |&id| OutputTensor { name: graph[id].name.clone(), shape: graph[id].shape.clone() };
        let foreign = graph.nodes.iter().filter_map(|node| match &node.op {
            Op::Foreign { op_type } => Some(op_type.clone()),
            _ => None,
        });
        Self {
            sha256: model.digest.clone(),
            family: model.family,
            opset: model.opset,
            input_size: [input.width, input.height],
            channels: match (model.form.is_grey, input.bgr) {
                (true, _) => "grey",
                (false, true) => "bgr",
                (false, false) => "rgb",
            },
            scale: input.scale,
            offset: input.offset.map(|offset| offset + 0.0),
            resize: match input.fit {
                Fit::Centre => Resize::Letterbox,
                Fit::TopLeft => Resize::TopLeft,
                Fit::Stretch => Resize::Stretch,
            },
            adapted: adaptations(model.form),
            outputs: graph.outputs.iter().map(output).collect(),
            boxes: match (&head.box_form, head.box_scale == [1.0; 2]) {
                (BoxForm::Corners, true) => "xyxy",
                (BoxForm::Corners, false) => "xyxy-normalized",
                (BoxForm::CentreSize, true) => "cxcywh",
                (BoxForm::CentreSize, false) => "cxcywh-normalized",
                (BoxForm::Grid(_), _) => "grid",
                (BoxForm::Whole, _) => "the whole picture",
            },
            shapes: (head.shapes() != ShapeKind::Plain).then(|| head.shapes().to_string()),
            nms: head.needs_nms,
            nms_replaced: model.tail_removed,
            labels: model.contract.labels.clone(),
            parameters: graph.values.iter().filter(|value| value.constant.is_some()).map(Value::elements).sum(),
            gflop: graph.flops() as f64 / 1e9,
            other_operators: foreign.collect(),
            engines,
            warnings: model.warnings().iter().map(|warning| format!("{warning}; {}", warning.fix())).collect(),
        }
    }

    fn table(&self) -> String {
        let [width, height] = self.input_size;
        let count = self.labels.len();
        let triple = |numbers: [f32; 3]| numbers.map(|number| format!("{number:.4}")).join(" ");
        let outputs: Vec<_> =
            self.outputs.iter().map(|output| format!("{:?} {:?}", output.name, output.shape)).collect();
        let suppression = match (self.nms, self.nms_replaced) {
            (true, true) => "suppressed by Linewatch in place of the file's own NMS",
            (true, false) => "suppressed by Linewatch",
            (false, _) => "not suppressed",
        };
        let more = if count > LABELS_SHOWN { ", ..." } else { "" };
        let mut rows = vec![
            ("family", format!("{} (opset {})", self.family, self.opset)),
            ("sha256", self.sha256.clone()),
            ("input", format!("{width}x{height}, {}, {}", self.channels, self.resize)),
            ("samples", format!("0 to 255, times {}, plus {}", triple(self.scale), triple(self.offset))),
            ("outputs", outputs.join(", ")),
            ("boxes", format!("{}, {suppression}", self.boxes)),
            ("classes", format!("{count}: {}{more}", self.labels[..count.min(LABELS_SHOWN)].join(", "))),
            (
                "cost",
                format!("{:.2} GFLOP a picture, {:.2} million parameters", self.gflop, self.parameters as f64 / 1e6),
            ),
        ];
        rows.extend(self.shapes.clone().map(|shapes| ("shapes", shapes)));
        if self.family == Family::Anomaly {
            rows.retain(|(name, _)| !["boxes", "classes"].contains(name));
        }
        if !self.adapted.is_empty() {
            rows.push(("adapted to", self.adapted.join(", ")));
        }
        if !self.other_operators.is_empty() {
            rows.push(("not on cuda", Vec::from_iter(self.other_operators.iter().cloned()).join(", ")));
        }
        let checks = self.engines.iter().map(|check| {
            (check.device.name(), format!("{}: {}", if check.works { "works" } else { "no" }, check.detail))
        });
        rows.extend(checks);
        rows.extend(self.warnings.iter().map(|warning| ("warning", warning.clone())));
        rows.into_iter().map(|(name, text)| format!("{name:<17}{text}")).collect::<Vec<_>>().join("\n")
    }
}
