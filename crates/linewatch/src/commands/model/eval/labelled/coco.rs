//! A set in COCO's form: one JSON file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{Class, LabelledPicture, LabelledSet, SetError, Truth, Units, read_text, refuse};

#[derive(Deserialize)]
#[serde(expecting = "an object with images, annotations and categories")]
struct File {
    images: Vec<Image>,
    annotations: Vec<Annotation>,
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Image {
    id: i64,
    file_name: String,
    width: Option<f64>,
    height: Option<f64>,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: i64,
    category_id: i64,
    bbox: [f64; 4],
    /// Tools write a number or a truth value.
    #[serde(default)]
    iscrowd: Value,
    #[serde(default)]
    model_labelled: bool,
}

#[derive(Deserialize)]
struct Category {
    id: i64,
    name: String,
}

pub fn read(path: &Path, images: Option<&Path>) -> Result<LabelledSet, SetError> {
    let file: File = serde_json::from_str(&read_text(path)?)
        .map_err(|error| refuse(path, format!("it is not a COCO set of boxes: {error}")))?;
    let classes: Vec<_> = file.categories.into_iter().map(|Category { id, name }| Class { id, name }).collect();
    let folders = images.map_or_else(|| usual_folders(path), |folder| vec![folder.into()]);
    let mut pictures = BTreeMap::new();
    for Image { id, file_name, width, height } in file.images {
        let name = file_name.replace('\\', "/");
        let Some(file) = folders.iter().map(|folder| folder.join(&name)).find(|file| file.is_file()) else {
            return Err(refuse(
                path,
                format!("the picture {file_name:?} was not found: name its folder with --images"),
            ));
        };
        let size = width.zip(height).map(|(width, height)| (width as u32, height as u32)).filter(|it| *it != (0, 0));
        if pictures.insert(id, LabelledPicture { id, file, units: Units::Pixels(size), objects: Vec::new() }).is_some()
        {
            return Err(refuse(path, format!("two images have the id {id}")));
        }
    }
    for (index, Annotation { image_id, category_id, bbox, iscrowd, .. }) in file.annotations.iter().enumerate() {
        let mistake = |problem: String| refuse(path, format!("annotation {} of the list {problem}", index + 1));
        let class = classes.iter().position(|class| class.id == *category_id);
        let class =
            class.ok_or_else(|| mistake(format!("has the category_id {category_id}, which no category has")))?;
        let picture = pictures.get_mut(image_id);
        let picture = picture.ok_or_else(|| mistake(format!("has the image_id {image_id}, which no image has")))?;
        if bbox[2] < 0.0 || bbox[3] < 0.0 {
            return Err(mistake("has a negative size: a bbox is left, top, width and height".into()));
        }
        picture.objects.push((class, Truth { bounds: *bbox, is_crowd: *iscrowd == 1 || *iscrowd == true }));
    }
    let is_within_a_pixel = |it: &Annotation| it.bbox.iter().all(|value| *value <= 1.0);
    if !file.annotations.is_empty() && file.annotations.iter().all(is_within_a_pixel) {
        return Err(refuse(path, "its boxes are fractions of the picture, and COCO's are in pixels"));
    }
    let is_model_labelled = file.annotations.iter().any(|annotation| annotation.model_labelled);
    Ok(LabelledSet { classes, pictures: pictures.into_values().collect(), is_model_labelled })
}

/// Where `dataset export`, COCO itself and the usual labelling tools put the pictures of such a file.
fn usual_folders(file: &Path) -> Vec<PathBuf> {
    let own = file.parent().unwrap_or(Path::new(""));
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let split = stem.strip_prefix("instances_").unwrap_or(&stem);
    let relative = [format!("../images/{split}"), format!("../{split}"), "../images".into(), "images".into()];
    [own.into()].into_iter().chain(relative.map(|folder| own.join(folder))).collect()
}
