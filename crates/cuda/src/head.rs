//! The steps that turn a network's outputs into boxes, and the layout in which those come back.

use linewatch_core::detector::{MAX_DETECTIONS, Thresholds};
use linewatch_model::contract::{BoxForm, Contract, Field, MAX_CANDIDATES, ScoreActivation, Scores};
use linewatch_model::decode::Candidate;

use crate::fuse::scalar::literal;
use crate::kernel::{Grid, Prelude, RANKING, braces, ranking_bytes, template};
use crate::program::{Buffer, Program, Stage, Step, Word, Work};

const HEADER_BYTES: usize = 8;
const OBJECT_BYTES: usize = 24;
/// `sizeof(Found)` in `kernels/suppress.cu`.
pub const FOUND_BYTES: usize = HEADER_BYTES + MAX_DETECTIONS * OBJECT_BYTES;

/// The objects in one image's `Found`, and how many of its candidates were not finite.
pub fn read_found(found: &[u8]) -> (impl Iterator<Item = Candidate>, u32) {
    let word = |bytes: &[u8], at: usize| u32::from_ne_bytes(bytes.as_chunks().0[at]);
    let objects =
        found[HEADER_BYTES..].chunks(OBJECT_BYTES).take(word(found, 0) as usize).map(move |object| Candidate {
            bounds: [0, 1, 2, 3].map(|at| f32::from_bits(word(object, at))).into(),
            score: f32::from_bits(word(object, 4)),
            class: word(object, 5) as usize,
        });
    (objects, word(found, 1))
}

/// Appends scoring and suppression, which leave a `Found` for each image at the address `found`.
pub fn add_decode_steps(program: &mut Program, contract: &Contract, thresholds: Thresholds, found: u64) {
    let head = &contract.head;
    let (score, objectness, class, activation, every_class) = match head.scores {
        Scores::PerClass { classes, objectness, activation, every_class } => {
            (classes, objectness, None, activation, every_class)
        }
        Scores::Chosen { score, class } => (score, None, Some(class), ScoreActivation::None, false),
    };
    let key_count = head.rows * if every_class { contract.labels.len() } else { 1 };
    let keys = Word::start_of(program.add_buffer(Buffer::Computed(8 * key_count)));
    let shared = || {
        Prelude::default()
            .ints(&[("CLASSES", contract.labels.len()), ("IMAGE_PITCH", key_count), ("NOT_FINITE", 1)])
            .code(RANKING)
    };

    let mut words = vec![keys, Word::number(thresholds.score)];
    let prelude = shared()
        .ints(&[("ROWS", head.rows), ("CHOSEN", class.is_some().into()), ("EVERY_CLASS", every_class.into())])
        .text("ACTIVATION", format!("{activation:?}"))
        .code(&reader("read_score", Some(score), program, &mut words))
        .code(&reader("read_objectness", objectness, program, &mut words))
        .code(&reader("read_class", class, program, &mut words));
    let kernel = prelude.kernel(template!("score"), words.len(), 64, Grid::new(head.rows, 64), 0);
    program.steps.push(Step { stage: Stage::Decode, ..Step::new("score", Work::Fixed(kernel), words) });

    let (form, levels) = match &head.box_form {
        BoxForm::Corners | BoxForm::Whole => ("Corners", &[][..]),
        BoxForm::CentreSize => ("CentreSize", &[][..]),
        BoxForm::Grid(levels) => ("Grid", levels.as_slice()),
    };
    let levels = levels.iter().scan(0, |row, level| {
        Some(braces([std::mem::replace(row, *row + level.columns * level.lines), level.columns, level.stride]))
    });
    let candidates = key_count.min(MAX_CANDIDATES);
    let shared_bytes = ranking_bytes(candidates) + 16 * candidates + 2 * MAX_DETECTIONS + 64;
    let mut words = vec![Word::Literal(found), keys, Word::number(thresholds.iou)];
    let read_box = match head.box_form {
        BoxForm::Whole => function("read_box", "item < 2 ? 0.0f : 1.0f"),
        _ => reader("read_box", Some(head.boxes), program, &mut words),
    };
    let prelude = shared()
        .ints(&[("KEYS", key_count), ("MAX_CANDIDATES", candidates), ("MAX_DETECTIONS", MAX_DETECTIONS)])
        .ints(&[("NEEDS_NMS", head.needs_nms.into()), ("SHARED_BYTES", shared_bytes)])
        .text("BOX_FORM", form)
        // A C++ array cannot be empty, and a later level that starts at the same row wins.
        .text("GRID_LEVELS", braces([braces([0, 1, 1])].into_iter().chain(levels)))
        .text("SCALE_X", literal(head.box_scale[0]))
        .text("SCALE_Y", literal(head.box_scale[1]))
        .code(&read_box);
    let kernel = prelude.kernel(template!("suppress"), words.len(), 512, Grid::new(1, 1), shared_bytes);
    program.steps.push(Step { stage: Stage::Decode, ..Step::new("suppress", Work::Fixed(kernel), words) });
}

/// A function that reads an item of `field`, whose buffer is added to `words`. An absent field reads as 1.
fn reader(name: &str, field: Option<Field>, program: &Program, words: &mut Vec<Word>) -> String {
    let value = field.map_or(literal(1.0), |Field { output, offset, row_stride, item_stride }| {
        let stored = &program.outputs[output].stored;
        words.push(Word::start_of(stored.buffer));
        let word = words.len() - 1;
        let pitch = stored.image_pitch;
        format!("__ldg(args.at<const float>({word}) + (u64)image * {pitch} + ({offset} + row * {row_stride} + item * {item_stride}))")
    });
    function(name, &value)
}

fn function(name: &str, value: &str) -> String {
    format!("DEVICE float {name}(const Args& args, unsigned image, int row, int item) {{ return {value}; }}\n")
}
