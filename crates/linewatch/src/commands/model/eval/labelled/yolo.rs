//! A set in YOLO's form: a text file for each picture, and a list of class names.

use std::path::{Path, PathBuf};

use linewatch_capture::PictureFolder;

use super::{Class, LabelledPicture, LabelledSet, SetError, Truth, Units, read_text, refuse};

/// The files that can name the classes, the likeliest first.
const CLASS_FILES: [&str; 4] = ["data.yaml", "dataset.yaml", "classes.txt", "obj.names"];
/// How far a fraction may lie outside the picture, through rounding or a careless drag.
const OVERHANG: f64 = 0.05;
const FORM: &str = "a line is a class's number and then the centre, width and height of its box, from 0 to 1";

/// The pictures that a `data.yaml` has for validation.
pub fn read_described(path: &Path) -> Result<LabelledSet, SetError> {
    let text = read_text(path)?;
    let advice = "name the folder of pictures in place of this file";
    let split = value_of(&text, "val").ok_or_else(|| refuse(path, format!("it has no `val` folder: {advice}")))?;
    let own = path.parent().unwrap_or(Path::new(""));
    // A set that has been moved still has the `path` of where it was, and some tools begin `val` with a needless `../`.
    let root = own.join(value_of(&text, "path").unwrap_or_default());
    let places = [root.join(&split), own.join(&split), own.join(split.trim_start_matches("../"))];
    let folder = places.into_iter().find(|folder| folder.is_dir());
    read(&folder.ok_or_else(|| refuse(path, format!("its `val`, {split:?}, is no folder: {advice}")))?, path)
}

/// A folder of pictures, or one that has such a folder named `images`.
pub fn read_folder(path: &Path) -> Result<LabelledSet, SetError> {
    let folder = Some(path.join("images")).filter(|it| it.is_dir()).unwrap_or_else(|| path.into());
    let folder = std::path::absolute(&folder).map_err(|error| refuse(path, error))?;
    let labels = labels_folder(&folder);
    let near = folder.ancestors().take(3).chain(labels.as_deref());
    let names = near.flat_map(|folder| CLASS_FILES.map(|name| folder.join(name))).find(|file| file.is_file());
    let problem =
        "no data.yaml or classes.txt in it or above it names the classes. For a COCO set, name its .json file";
    read(&folder, &names.ok_or_else(|| refuse(path, problem))?)
}

fn read(folder: &Path, class_file: &Path) -> Result<LabelledSet, SetError> {
    let names = linewatch_model::contract::read_class_names(class_file).map_err(|error| match error {
        linewatch_model::LoadError::Companion { problem, .. } => refuse(class_file, problem),
        other => refuse(class_file, other),
    })?;
    let description = read_text(class_file)?;
    let has_key_points = value_of(&description, "kpt_shape").is_some();
    let labels = labels_folder(folder);
    let mut pictures = Vec::new();
    let mut has_labels = false;
    let listed = PictureFolder::list(folder).map_err(|error| refuse(class_file, error))?;
    for (id, file) in (1..).zip(listed.pictures) {
        let beside = file.with_extension("txt");
        let apart = labels.as_ref().zip(beside.file_name()).map(|(folder, name)| folder.join(name));
        // A picture without a file has no objects.
        let label_file = apart.into_iter().chain([beside]).find(|file| file.is_file());
        has_labels |= label_file.is_some();
        let objects = label_file.map(|file| read_objects(&file, names.len(), has_key_points)).transpose()?;
        pictures.push(LabelledPicture { id, file, units: Units::Fractions, objects: objects.unwrap_or_default() });
    }
    if !has_labels {
        let problem = "no picture has a .txt file beside it or under `labels`. Only YOLO's and COCO's forms are read";
        return Err(refuse(folder, problem));
    }
    Ok(LabelledSet {
        classes: (0..).zip(names).map(|(id, name)| Class { id, name }).collect(),
        pictures,
        is_model_labelled: value_of(&description, "model_labelled").is_some_and(|it| it == "true"),
    })
}

/// The same path with its last `images` changed to `labels`.
fn labels_folder(pictures: &Path) -> Option<PathBuf> {
    let images = pictures.ancestors().find(|folder| folder.ends_with("images"))?;
    Some(images.with_file_name("labels").join(pictures.strip_prefix(images).ok()?))
}

/// The text of a top-level key. Users write Windows paths in double quotes, which a YAML parser would refuse.
fn value_of(text: &str, key: &str) -> Option<String> {
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(':'))?;
    Some(value.split(" #").next()?.trim().trim_matches(['"', '\'']).replace('\\', "/"))
}

fn read_objects(file: &Path, classes: usize, has_key_points: bool) -> Result<Vec<(usize, Truth)>, SetError> {
    let text = read_text(file)?;
    let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    let object = |(index, line): (usize, &str)| {
        parse_line(line, classes, has_key_points)
            .map_err(|problem| refuse(file, format!("line {} {problem}", index + 1)))
    };
    lines.map(object).collect()
}

/// A box, or the box around an outline or a rotated box's corners.
pub(super) fn parse_line(line: &str, classes: usize, has_key_points: bool) -> Result<(usize, Truth), String> {
    let number = |word: &str| word.parse::<f64>().ok().filter(|it| it.is_finite());
    let numbers: Option<Vec<f64>> = line.split_whitespace().map(number).collect();
    let numbers = numbers.ok_or_else(|| format!("has something other than numbers: {FORM}"))?;
    let (class, rest) = numbers.split_first().ok_or("is empty")?;
    if class.fract() != 0.0 || !(0.0..classes as f64).contains(class) {
        return Err(format!(
            "has the class {class}, and the set's are numbered from 0 to {}",
            classes.saturating_sub(1)
        ));
    }
    let places = if has_key_points { &rest[..rest.len().min(4)] } else { rest };
    let bounds = match *places {
        [x, y, width, height] if width >= 0.0 && height >= 0.0 => [x - width / 2.0, y - height / 2.0, width, height],
        [_, _, _, _] => return Err(format!("has a negative size: {FORM}")),
        _ if places.len() >= 6 && places.len().is_multiple_of(2) => {
            let along = |axis: usize| places.iter().skip(axis).step_by(2).copied();
            let [left, top] = [0, 1].map(|axis| along(axis).fold(f64::INFINITY, f64::min));
            let [right, bottom] = [0, 1].map(|axis| along(axis).fold(f64::NEG_INFINITY, f64::max));
            [left, top, right - left, bottom - top]
        }
        _ => return Err(format!("has {} numbers: {FORM}", numbers.len())),
    };
    if places.iter().any(|value| !(-OVERHANG..=1.0 + OVERHANG).contains(value)) {
        return Err(format!("seems to be in pixels: {FORM}"));
    }
    Ok((*class as usize, Truth { bounds, is_crowd: false }))
}
