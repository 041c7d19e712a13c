//! Class names, from wherever people keep them.

mod formats;

use std::io::Read;
use std::path::{Path, PathBuf};

use linewatch_core::text;

pub(super) use self::formats::parse;
use self::formats::readings;
use crate::LoadError;
use crate::onnx::open_limited;

/// The most classes of a model.
pub(super) const MAX_CLASSES: usize = 10_000;
pub(super) const MAX_NAME_BYTES: usize = 256;
pub(super) const MAX_TEXT_BYTES: u64 = 4 << 20;

/// COCO's categories by id, from 0. Those marked `-` have no annotations, and 80-class models leave them out.
const COCO: &str = "-,person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,-,\
    stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,-,backpack,umbrella,-,-,\
    handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,\
    tennis racket,bottle,-,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,\
    pizza,donut,cake,chair,couch,potted plant,bed,-,dining table,-,-,toilet,-,tv,laptop,mouse,remote,keyboard,\
    cell phone,microwave,oven,toaster,sink,refrigerator,-,book,clock,vase,scissors,teddy bear,hair drier,toothbrush";

/// The names of classes that nothing names: COCO's for 80 or 91, and otherwise their numbers.
pub(super) fn default_names(count: usize) -> Vec<String> {
    let coco = COCO.split(',').filter(|&name| count == 91 || (count == 80 && name != "-"));
    let mut names = coco.map(|name| (name != "-").then_some(name));
    (0..count).map(|class| names.next().flatten().map_or_else(|| numbered(class), str::to_owned)).collect()
}

pub(crate) fn coco_names_by_id() -> Vec<String> {
    default_names(COCO.split(',').count())
}

fn numbered(class: usize) -> String {
    format!("class_{class}")
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, LoadError> {
    let mut bytes = Vec::new();
    let read = open_limited(path, MAX_TEXT_BYTES).and_then(|mut file| file.read_to_end(&mut bytes));
    read.map_err(|error| LoadError::companion(path, error))?;
    Ok(bytes)
}

/// A small text file that goes with a model.
pub(super) fn read_text(path: &Path) -> Result<String, LoadError> {
    text::decode(&read_bytes(path)?).map_err(|error| LoadError::companion(path, error))
}

/// The names in the first of these files that has `count` of them. The others may be anything, or absent.
pub(super) fn read_nearby(paths: &[PathBuf], count: usize) -> Result<Option<Vec<String>>, LoadError> {
    // Passing over a file only for its encoding would rename the classes without a word.
    let fitting = |readings: Vec<Vec<String>>| readings.into_iter().find(|names| names.len() == count);
    let fits = |path: &&PathBuf| {
        read_bytes(path).is_ok_and(|bytes| fitting(readings(&text::decode_lossy(&bytes).replace('\0', ""))).is_some())
    };
    Ok(paths.iter().find(fits).map(|path| read_file(path)).transpose()?.and_then(fitting))
}

/// The lists of names that a file could mean, likeliest first. There is at least one.
pub(super) fn read_file(path: &Path) -> Result<Vec<Vec<String>>, LoadError> {
    let problem = format!(
        "expected 1 to {MAX_CLASSES} class names: one a line, a JSON list, or YAML with `names`. \
         A name is 1 to {MAX_NAME_BYTES} bytes, with no control character"
    );
    Some(readings(&read_text(path)?)).filter(|all| !all.is_empty()).ok_or(LoadError::companion(path, problem))
}

/// The names in a label file or a data set's YAML, read in the likeliest way.
pub fn read_class_names(path: &Path) -> Result<Vec<String>, LoadError> {
    Ok(read_file(path)?.swap_remove(0))
}

pub(super) fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
}

/// Names by class number. A class that is left out keeps its number.
pub(super) fn from_pairs(pairs: Vec<(usize, String)>) -> Option<Vec<String>> {
    let last = pairs.iter().map(|&(class, _)| class).max().filter(|&last| last < MAX_CLASSES)?;
    let mut names: Vec<String> = (0..=last).map(numbered).collect();
    pairs.into_iter().for_each(|(class, name)| names[class] = name);
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_two_names_reads_the_same() {
        let utf16: Vec<u8> = "\u{feff}nut\r\nM6 écrou\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            "nut\nM6 écrou",
            "\u{feff}nut \r\nM6 écrou\r\n\r\n",
            "nut\rM6 écrou\r",
            "# parts\n0 nut\n1 M6 écrou\n",
            "1: nut\n2: M6 écrou\n",
            "nut;M6 écrou;\n",
            r#"["nut", "M6 \u00e9crou"]"#,
            r#"{"id2label": {"1": "M6 écrou", "0": "nut"}}"#,
            "path: data\nnames:\n  0: nut # small\n  1: 'M6 écrou'\nnc: 2\n",
            "nc: 2\nnames:\n- nut\n- M6 écrou\n",
            "names: [nut,\n  'M6 écrou']\nroboflow:\n  version: 1\n",
        ];
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        for bytes in texts.iter().map(|text| text.as_bytes()).chain([&utf16[..]]) {
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(read_file(&path).unwrap()[0], ["nut", "M6 écrou"], "{}", String::from_utf8_lossy(bytes));
        }
        std::fs::write(&path, b"\xe3\xe0\xe9\xea\xe0\n\xe1\xee\xeb\xf2").unwrap();
        assert!(read_file(&path).unwrap_err().to_string().contains("save it as UTF-8"), "Windows-1251 is not guessed");
    }

    #[test]
    fn a_nearby_file_in_a_code_page_is_refused_if_it_fits_and_otherwise_passed_over() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["absent.txt", "labels.txt"].map(|name| folder.path().join(name));
        std::fs::write(&paths[1], b"nut\nM6 \xe9crou").unwrap();
        let error = read_nearby(&paths, 2).unwrap_err().to_string();
        assert!(error.ends_with("labels.txt: line 2 is not valid text: save it as UTF-8"), "{error}");
        assert_eq!(read_nearby(&paths, 3).unwrap(), None);
    }

    #[test]
    fn coco_names_fit_both_numberings() {
        let dense = default_names(80);
        let sparse = default_names(91);
        assert_eq!([&dense[0], &dense[39], &dense[79]], ["person", "bottle", "toothbrush"]);
        assert_eq!([&sparse[0], &sparse[44], &sparse[90]], ["class_0", "bottle", "toothbrush"]);
        assert_eq!(default_names(2), ["class_0", "class_1"]);
    }
}
