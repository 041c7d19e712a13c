//! Works out the contract: the family's defaults, then what the file says, then the user's settings.

use linewatch_core::anomaly::{DEFECTIVE, GOOD};
use linewatch_core::config::model::{Activation, BoxFormat, ChannelOrder, Family, ModelConfig, Resize};
use linewatch_core::detector::Task;

use super::extras::Expected;
use super::family::{self, OutputLayout, OutputTable};
use super::labels::{self, MAX_CLASSES, MAX_NAME_BYTES};
use super::measure::Measured;
use super::{
    BoxForm, Contract, Extras, Field, Fit, Head, Hints, IMAGENET, Input, ScoreActivation, Scores, anomaly, classifier,
    structure,
};
use crate::LoadError;
use crate::graph::{Graph, Tensor};

/// Gives the network's outputs for the probe picture.
type Run<'a> = &'a dyn Fn(&Input) -> Result<Vec<Tensor>, LoadError>;

pub(crate) fn infer(
    graph: &Graph,
    hints: &Hints,
    config: &ModelConfig,
    run: Run<'_>,
) -> Result<(Family, Contract), LoadError> {
    match if hints.is_anomaly { Task::Anomaly } else { config.task() } {
        Task::Anomaly => Ok((Family::Anomaly, infer_anomaly(graph, hints, config)?)),
        Task::Detection => infer_detector(graph, hints, config, run),
        Task::Classification => Ok((Family::Classifier, infer_classifier(graph, hints, config)?)),
    }
}

/// Its classes are the verdicts that it gives objects, so as a camera's own model it has none.
fn infer_anomaly(graph: &Graph, hints: &Hints, config: &ModelConfig) -> Result<Contract, LoadError> {
    let labels = if hints.is_classifier { vec![GOOD.into(), DEFECTIVE.into()] } else { Vec::new() };
    Ok(Contract { input: input(graph, Family::Anomaly, hints, config)?, head: anomaly::head(graph)?, labels })
}

fn infer_classifier(graph: &Graph, hints: &Hints, config: &ModelConfig) -> Result<Contract, LoadError> {
    let input = input(graph, Family::Classifier, hints, config)?;
    let (head, classes) = classifier::head(graph, &input, config)?;
    let labels = names(Some(classes), hints)?.into_iter().map(Into::into).collect();
    Ok(Contract { input, head, labels })
}

fn infer_detector(
    graph: &Graph,
    hints: &Hints,
    config: &ModelConfig,
    run: Run<'_>,
) -> Result<(Family, Contract), LoadError> {
    let expected = Expected::of(graph, hints)?;
    let layout = family::layout(graph, hints, expected)?;
    let extras = expected.place(graph, layout)?;
    let family = config.family.map_or_else(|| family::identify(graph, layout, hints), Ok)?;
    let input = input(graph, family, hints, config)?;
    let (boxes, mut scores, mut slots) = fields(graph, family, layout)?;
    let measured = match layout {
        OutputLayout::Queries { classes, .. } if !has_known_outputs(graph, family, classes) => {
            Some(Measured::new(&run(&input)?, boxes, classes))
        }
        _ => None,
    };
    if config.family.is_none() && measured.as_ref().is_some_and(|measured| measured.has_background) {
        return Err(LoadError::NotDetector(
            "its scores add up to 1, so one of its classes is a background, as in SSD. Export it without that class"
                .into(),
        ));
    }
    if let Scores::PerClass { activation, .. } = &mut scores {
        let usual = measured.as_ref().map_or(*activation, |measured| measured.activation);
        *activation = config.activation.map_or(usual, |chosen| match chosen {
            Activation::None => ScoreActivation::None,
            Activation::Sigmoid => ScoreActivation::Sigmoid,
            Activation::Softmax => ScoreActivation::SoftmaxWithBackground,
        });
        // RF-DETR keeps a last slot for the background, except in its COCO weights or where that slot is named.
        let is_named = hints.names.as_ref().map_or(slots == Some(91), |names| Some(names.list.len()) == slots);
        if *activation == ScoreActivation::SoftmaxWithBackground || (family == Family::RfDetr && !is_named) {
            slots = slots.map(|slots| slots - 1);
        }
    }
    let labels = names(slots, hints)?.into_iter().map(Into::into).collect();
    let (box_form, is_normalized) = match config.box_format {
        Some(BoxFormat::Xyxy) => (BoxForm::Corners, false),
        Some(BoxFormat::Cxcywh) => (BoxForm::CentreSize, false),
        Some(BoxFormat::XyxyNormalized) => (BoxForm::Corners, true),
        Some(BoxFormat::CxcywhNormalized) => (BoxForm::CentreSize, true),
        None => match measured {
            Some(measured) => (measured.box_form, measured.is_normalized),
            // A box is turned about its centre, so even an end-to-end head gives that.
            None if matches!(extras, Some(Extras::Angle(_))) => (BoxForm::CentreSize, false),
            None => box_form(graph, family, layout, boxes)?,
        },
    };
    let is_dense = matches!(
        family,
        Family::Yolov8 | Family::Yolov5 | Family::Yolox | Family::YoloxDecoded | Family::DeepstreamYolo
    );
    let head = Head {
        rows: boxes.rows,
        boxes: boxes.field(0),
        box_form,
        box_scale: if is_normalized { [input.width as f32, input.height as f32] } else { [1.0; 2] },
        scores,
        needs_nms: config.nms.unwrap_or(is_dense),
        extras,
    };
    Ok((family, Contract { input, head, labels }))
}

/// Whether separate boxes and classes are as a family's own exporter writes them.
fn has_known_outputs(graph: &Graph, family: Family, classes: OutputTable) -> bool {
    match family {
        Family::Yolov8 => false,
        Family::RtDetr => graph[graph.outputs[classes.output]].name.contains("logits"),
        _ => true,
    }
}

impl OutputTable {
    pub(super) fn field(self, first_item: usize) -> Field {
        let (row_stride, item_stride) = if self.transposed { (1, self.rows) } else { (self.items + self.extras, 1) };
        Field { output: self.output, offset: first_item * item_stride, row_stride, item_stride }
    }
}

/// Where the boxes and scores are, and the number of class slots if the graph shows it.
fn fields(
    graph: &Graph,
    family: Family,
    layout: OutputLayout,
) -> Result<(OutputTable, Scores, Option<usize>), LoadError> {
    use Family::*;
    let per_class = |boxes, table: OutputTable, first, objectness, activation, every_class| {
        let scores = Scores::PerClass { classes: table.field(first), objectness, activation, every_class };
        (boxes, scores, Some(table.items - first))
    };
    let chosen = |boxes, score, class| (boxes, Scores::Chosen { score, class }, structure::chosen_among(graph));
    let column = |output| Field { output, offset: 0, row_stride: 1, item_stride: 1 };
    let has_index = |table: OutputTable| table.items == 6 && structure::holds_index(graph, graph.outputs[table.output]);
    Ok(match (family, layout) {
        (YoloEndToEnd | DeepstreamYolo, OutputLayout::Joined(table)) if table.items == 6 => {
            chosen(table, table.field(4), table.field(5))
        }
        (UltralyticsRtDetr, OutputLayout::Joined(table)) if has_index(table) => {
            chosen(table, table.field(4), table.field(5))
        }
        (Yolov8 | UltralyticsRtDetr, OutputLayout::Joined(table)) => {
            per_class(table, table, 4, None, ScoreActivation::None, false)
        }
        (Yolov5 | Yolox | YoloxDecoded, OutputLayout::Joined(table)) if table.items > 5 => {
            per_class(table, table, 5, Some(table.field(4)), ScoreActivation::None, false)
        }
        (Yolov8, OutputLayout::Queries { boxes, classes }) => {
            per_class(boxes, classes, 0, None, ScoreActivation::None, false)
        }
        (RtDetr | RfDetr, OutputLayout::Queries { boxes, classes }) => {
            per_class(boxes, classes, 0, None, ScoreActivation::Sigmoid, true)
        }
        (Detr, OutputLayout::Queries { boxes, classes }) => {
            per_class(boxes, classes, 0, None, ScoreActivation::SoftmaxWithBackground, false)
        }
        (RtDetr | YoloEndToEnd | DeepstreamYolo, OutputLayout::Final { boxes, scores, classes }) => {
            chosen(boxes, column(scores), column(classes))
        }
        _ => return Err(family_mismatch(graph, family)),
    })
}

fn family_mismatch(graph: &Graph, family: Family) -> LoadError {
    let shapes: Vec<_> = graph.outputs.iter().map(|&output| format!("{:?}", graph[output].shape)).collect();
    LoadError::Setting(format!("outputs of shape {} do not fit the family {family}", shapes.join(", ")))
}

/// The family's boxes, and whether they run from 0 to 1.
fn box_form(
    graph: &Graph,
    family: Family,
    layout: OutputLayout,
    boxes: OutputTable,
) -> Result<(BoxForm, bool), LoadError> {
    Ok(match family {
        Family::Classifier | Family::Anomaly => return Err(family_mismatch(graph, family)),
        Family::Yolox => {
            (BoxForm::Grid(structure::grid(graph, boxes.rows).ok_or_else(|| family_mismatch(graph, family))?), false)
        }
        Family::Yolov8 if structure::gives_corners(graph, graph.outputs[boxes.output]) => (BoxForm::Corners, false),
        Family::Yolov8 | Family::Yolov5 | Family::YoloxDecoded => (BoxForm::CentreSize, false),
        Family::YoloEndToEnd | Family::DeepstreamYolo => (BoxForm::Corners, false),
        _ if matches!(layout, OutputLayout::Final { .. }) => (BoxForm::Corners, false),
        Family::UltralyticsRtDetr | Family::RtDetr | Family::Detr | Family::RfDetr => (BoxForm::CentreSize, true),
    })
}

fn names(slots: Option<usize>, hints: &Hints) -> Result<Vec<String>, LoadError> {
    let count = slots.or(hints.names.as_ref().map(|names| names.list.len()));
    let count = count.ok_or_else(|| {
        LoadError::Setting("the file does not tell how many classes it has: set `labels` (--labels)".into())
    })?;
    if !(1..=MAX_CLASSES).contains(&count) {
        return Err(LoadError::NotDetector(format!("it has {count} classes, and the limit is 1 to {MAX_CLASSES}")));
    }
    let Some(names) = &hints.names else {
        let nearby = labels::read_nearby(&hints.nearby_label_files, count)?;
        return Ok(nearby.unwrap_or_else(|| labels::default_names(count)));
    };
    let named = names.list.len();
    let origin = &names.origin;
    let Some(list) = names.with_count(count) else {
        let advice = if named < count && !hints.is_classifier {
            ". A pose or oriented-box export has such extra numbers, and needs the `task` that Ultralytics writes in \
             its metadata"
        } else {
            ""
        };
        return Err(LoadError::Setting(format!("its output has {count} classes, but {origin} names {named}{advice}")));
    };
    if let Some(class) = list.iter().position(|name| !labels::is_valid_name(name)) {
        let rule = format!("a name is 1 to {MAX_NAME_BYTES} bytes on one line");
        return Err(LoadError::Setting(format!("class {class} has an unusable name in {origin}: {rule}")));
    }
    Ok(list.clone())
}

fn input(graph: &Graph, family: Family, hints: &Hints, config: &ModelConfig) -> Result<Input, LoadError> {
    let fit = match (config.resize, family) {
        (Some(Resize::Letterbox), _) => Fit::Centre,
        (Some(Resize::TopLeft), _) | (None, Family::Yolox | Family::YoloxDecoded) => Fit::TopLeft,
        (Some(Resize::Stretch), _)
        | (None, Family::UltralyticsRtDetr | Family::RtDetr | Family::Detr | Family::RfDetr | Family::Classifier) => {
            Fit::Stretch
        }
        (None, Family::Anomaly) => Fit::Stretch,
        (None, _) => Fit::Centre,
    };
    let [scale, offset] = scale_and_offset(family, hints, config)?;
    let shape = &graph[graph.input].shape;
    let bgr = !hints.form.is_grey && config.channels.map_or(is_yolox(family), |order| order == ChannelOrder::Bgr);
    Ok(Input {
        width: shape[3],
        height: shape[2],
        bgr,
        scale,
        offset,
        fit,
        padding: config.padding.unwrap_or(114).into(),
    })
}

fn is_yolox(family: Family) -> bool {
    matches!(family, Family::Yolox | Family::YoloxDecoded)
}

/// What each channel's samples are multiplied by, and what is then added.
fn scale_and_offset(family: Family, hints: &Hints, config: &ModelConfig) -> Result<[[f32; 3]; 2], LoadError> {
    if hints.form.takes_bytes {
        let is_unscaled = config.pixel_max.is_none_or(|max| max == 255.0)
            && config.mean.is_none_or(|mean| mean == [0.0; 3])
            && config.std.is_none_or(|std| std == [1.0; 3]);
        let problem = "it takes bytes and scales them itself, so `pixel_max`, `mean` and `std` cannot apply";
        return if is_unscaled { Ok([[1.0; 3], [0.0; 3]]) } else { Err(LoadError::Setting(problem.into())) };
    }
    let is_normalised =
        matches!(family, Family::Detr | Family::RfDetr) || family == Family::Classifier && !hints.is_ultralytics;
    let usual = if is_normalised { IMAGENET } else { [[0.0; 3], [1.0; 3]] };
    let [mean, std] = hints.mean_and_std.unwrap_or(usual);
    // Grey is mixed from the scaled channels, which is the same as scaling it only if they are scaled alike.
    let for_form = |each: [f32; 3]| if hints.form.is_grey { [each.iter().sum::<f32>() / 3.0; 3] } else { each };
    let mean = for_form(config.mean.unwrap_or(mean));
    let std = for_form(config.std.unwrap_or(std));
    let pixel_max = config.pixel_max.or(hints.pixel_max).unwrap_or(if is_yolox(family) { 255.0 } else { 1.0 });
    let scale = std.map(|std| pixel_max / 255.0 / std);
    let offset = [0, 1, 2].map(|channel| -mean[channel] / std[channel]);
    if !scale.iter().all(|scale| scale.is_normal() && *scale > 0.0) || !offset.iter().all(|offset| offset.is_finite()) {
        return Err(LoadError::Setting("`pixel_max` and `std` must be above 0, and `mean` must be finite".into()));
    }
    Ok([scale, offset])
}
