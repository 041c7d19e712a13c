use std::fs;

use super::*;

const COCO: &str = r#"{"images": [{"id": 7, "file_name": "a.jpg", "width": 200, "height": 100}],
    "annotations": [{"image_id": 7, "category_id": 5, "bbox": [50, 25, 100, 50], "iscrowd": 0}],
    "categories": [{"id": 3, "name": "nut"}, {"id": 5, "name": "bolt"}]}"#;
const YAML: &str = "path: \"C:\\sets\\mine\"\nval: images/val # held back\nnames: [nut, bolt]\n";

/// Reads `set` in a folder that has both forms, after `file` has been given these contents.
fn read(set: &str, file: &str, contents: &[u8]) -> Result<Vec<(String, [f64; 4])>, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [
        ("images/val/a.jpg", &b"a picture"[..]),
        ("labels/val/a.txt", b"1 0.5 0.5 0.5 0.5\n"),
        ("annotations/val.json", COCO.as_bytes()),
        ("data.yaml", YAML.as_bytes()),
        (file, contents),
    ] {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let set = LabelledSet::read(&folder.path().join(set), None).map_err(|error| error.to_string())?;
    let truths = set.pictures[0].truths((200, 100)).map_err(|error| error.to_string())?;
    Ok(truths.into_iter().map(|(class, truth)| (set.classes[class].name.clone(), truth.bounds)).collect())
}

#[test]
fn every_form_and_every_way_of_saving_it_gives_the_same_box() {
    let utf16: Vec<u8> = "\u{feff}1 0.5 0.5 0.5 0.5\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let marked = format!("\u{feff}{COCO}");
    for (set, file, contents) in [
        ("", "notes", &b""[..]),
        ("images/val", "notes", b""),
        ("data.yaml", "labels/val/a.txt", b"\r\n1.0\t.5  5e-1 0.5 0.5 \r\n\r\n"),
        ("data.yaml", "labels/val/a.txt", &utf16[..]),
        ("data.yaml", "labels/val/a.txt", b"1 0.25 0.25 0.75 0.5 0.5 0.75"),
        ("annotations/val.json", "annotations/val.json", marked.as_bytes()),
    ] {
        assert_eq!(read(set, file, contents).unwrap(), [("bolt".to_owned(), [50.0, 25.0, 100.0, 50.0])], "{set}");
    }
}

#[test]
fn a_label_file_in_the_wrong_form_is_refused_by_name() {
    for (line, expected) in [
        ("bolt 0.5 0.5 0.5 0.5", "something other than numbers"),
        ("1 0,5 0,5 0,5 0,5", "something other than numbers"),
        ("1 0.5 0.5 nan 0.5", "something other than numbers"),
        ("2 0.5 0.5 0.5 0.5", "numbered from 0 to 1"),
        ("1 50 25 150 75", "in pixels"),
        ("1 0.5 0.5 0.5 0.5 0.9", "has 6 numbers"),
        ("1 0.5 0.5 -0.5 0.5", "negative size"),
    ] {
        let error = read("", "labels/val/a.txt", format!("\n{line}").as_bytes()).unwrap_err();
        assert!(error.contains("a.txt: line 2 ") && error.contains(expected), "{error}");
    }
    for (from, to, expected) in [
        ("\"bbox\"", "\"box\"", "val.json: it is not a COCO set of boxes: missing field `bbox`"),
        ("\"category_id\": 5", "\"category_id\": 1", "annotation 1 of the list has the category_id 1"),
        ("\"image_id\": 7", "\"image_id\": 1", "has the image_id 1"),
        ("50, 25, 100, 50", "0.2, 0.2, 0.5, 0.5", "fractions"),
        ("a.jpg", "b.jpg", "\"b.jpg\" was not found"),
        ("\"width\": 200", "\"width\": 400", "a.jpg: it is 200x100 when upright"),
        ("nut", "Bolt", "two classes are named"),
    ] {
        let error =
            read("annotations/val.json", "annotations/val.json", COCO.replace(from, to).as_bytes()).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(read("", "labels/val/a.txt", b"").unwrap_err().contains("no labelled object"));
    assert!(read("", "data.yaml", b"names: [nut]").unwrap_err().contains("no `val` folder"));
}

#[test]
fn no_line_gives_a_box_far_outside_the_picture_or_a_class_that_the_set_lacks() {
    let mut random = fastrand::Rng::with_seed(20);
    let words = ["0", "1", "2", "0.5", "0.25", "-0.01", "-1", "1e308", "inf", "x", ""];
    let mut accepted = 0;
    for _ in 0..20_000 {
        let line: Vec<_> = (0..random.usize(..10)).map(|_| words[random.usize(..words.len())]).collect();
        if let Ok((class, truth)) = yolo::parse_line(&line.join(" "), 2, random.bool()) {
            assert!(class < 2 && truth.bounds.iter().all(|it| it.abs() < 1.2) && truth.bounds[2] >= 0.0, "{line:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 20, "{accepted}");
}
