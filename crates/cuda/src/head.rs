//! The steps that turn a network's outputs into objects, and the layout in which those come back.

mod outline;

use linewatch_core::detector::{MAX_DETECTIONS, Thresholds};
use linewatch_core::shape::Shape;
use linewatch_model::contract::{BoxForm, Contract, Extras, Field, MAX_CANDIDATES, ScoreActivation, Scores};
use linewatch_model::decode::Candidate;

use self::outline::{KEPT_BYTES, OUTLINE_WORDS, add_outline_step, read_outline};
use crate::kernel::{Grid, Prelude, RANKING, braces, literal, ranking_bytes, template};
use crate::program::{Buffer, Program, Stage, Step, Word, Work};

const FOUND: &str = include_str!("../../../kernels/found.cuh");
const HEADER_BYTES: usize = 8;
/// An object's box, score, label and row.
const OBJECT_WORDS: usize = 7;

/// The 32-bit word with this index.
pub fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_ne_bytes(bytes.as_chunks().0[at])
}

/// `Found` in `kernels/found.cuh`, whose size depends on the shapes that a model gives.
#[derive(Debug, Clone, Copy)]
pub struct FoundLayout {
    shape_words: usize,
}

impl FoundLayout {
    pub fn of(contract: &Contract) -> Self {
        let shape_words = match contract.head.extras {
            Some(Extras::Masks(_)) => OUTLINE_WORDS,
            extras => extras.and_then(|extras| extras.in_rows()).map_or(1, |(_, count)| count),
        };
        Self { shape_words }
    }

    /// Its size for one image.
    pub fn bytes(self) -> usize {
        HEADER_BYTES + MAX_DETECTIONS * self.object_bytes()
    }

    fn object_bytes(self) -> usize {
        4 * (OBJECT_WORDS + self.shape_words)
    }

    /// Tells a kernel of it.
    pub fn declare(self, prelude: Prelude) -> Prelude {
        prelude.ints(&[("MAX_DETECTIONS", MAX_DETECTIONS), ("SHAPE_WORDS", self.shape_words)]).code(FOUND)
    }
}

/// The objects in one image's `Found`, each with its shape, and how many of its candidates were not finite.
pub fn read_found(found: &[u8], contract: &Contract) -> (impl Iterator<Item = (Candidate, Option<Shape>)>, u32) {
    let read = |object: &[u8]| {
        let candidate = Candidate {
            bounds: [0, 1, 2, 3].map(|at| f32::from_bits(word(object, at))).into(),
            score: f32::from_bits(word(object, 4)),
            class: word(object, 5) as usize,
            row: word(object, 6) as usize,
        };
        let numbers = &object[4 * OBJECT_WORDS..];
        let shape = contract.head.extras.and_then(|extras| match extras {
            Extras::Masks(_) => Some(read_outline(numbers, &contract.input)),
            _ => candidate.shape_from(&extras, |at| f32::from_bits(word(numbers, at))),
        });
        (candidate, shape)
    };
    let objects = found[HEADER_BYTES..].chunks(FoundLayout::of(contract).object_bytes());
    (objects.take(word(found, 0) as usize).map(read), word(found, 1))
}

/// Appends scoring, suppression and any masks, which leave a `Found` for each image at the address `found`.
pub fn add_decode_steps(program: &mut Program, contract: &Contract, thresholds: Thresholds, found: u64) {
    let head = &contract.head;
    let (score, objectness, class, activation, every_class) = match head.scores {
        Scores::PerClass { classes, objectness, activation, every_class } => {
            (classes, objectness, None, activation, every_class)
        }
        Scores::Chosen { score, class } => (score, None, Some(class), ScoreActivation::None, false),
        // Its outputs are read as they are.
        Scores::Anomaly(_) => return,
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
    let (masks, copied) = match head.extras {
        Some(Extras::Masks(masks)) => (Some(masks), None),
        extras => (None, extras.and_then(|extras| extras.in_rows())),
    };
    let kept = masks.map_or(Word::Literal(0), |_| Word::start_of(program.add_buffer(Buffer::Computed(KEPT_BYTES))));
    let found = Word::Table(found, FoundLayout::of(contract).bytes());
    let mut words = vec![found, kept, keys, Word::number(thresholds.iou)];
    let read_box = match head.box_form {
        BoxForm::Whole => function("read_box", "item < 2 ? 0.0f : 1.0f"),
        _ => reader("read_box", Some(head.boxes), program, &mut words),
    };
    let prelude = FoundLayout::of(contract)
        .declare(shared())
        .ints(&[("KEYS", key_count), ("MAX_CANDIDATES", candidates), ("HAS_MASKS", masks.is_some().into())])
        .ints(&[("ROTATED", matches!(head.extras, Some(Extras::Angle(_))).into())])
        .ints(&[("EXTRAS", copied.map_or(0, |(_, count)| count))])
        .ints(&[("NEEDS_NMS", head.needs_nms.into()), ("SHARED_BYTES", shared_bytes)])
        .text("BOX_FORM", form)
        // A C++ array cannot be empty, and a later level that starts at the same row wins.
        .text("GRID_LEVELS", braces([braces([0, 1, 1])].into_iter().chain(levels)))
        .text("SCALE_X", literal(head.box_scale[0]))
        .text("SCALE_Y", literal(head.box_scale[1]))
        .code(&read_box)
        .code(&reader("read_extra", copied.map(|(field, _)| field), program, &mut words));
    let kernel = prelude.kernel(template!("suppress"), words.len(), 512, Grid::new(1, 1), shared_bytes);
    program.steps.push(Step { stage: Stage::Decode, results: 2, ..Step::new("suppress", Work::Fixed(kernel), words) });
    if let Some(masks) = masks {
        add_outline_step(program, contract, masks, kept, found);
    }
}

/// A function that reads an item of `field`, whose buffer is added to `words`. An absent field reads as 1.
pub fn reader(name: &str, field: Option<Field>, program: &Program, words: &mut Vec<Word>) -> String {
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
