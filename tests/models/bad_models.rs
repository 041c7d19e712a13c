//! Each bad model or setting gives one clear message and exit status 2, under a cap on memory.

use std::fs;
use std::path::Path;
use std::process::Command;

use linewatch_conveyor::MODEL;
use linewatch_tests::files::{program, skip_for_hardware};

use super::{assert_fails, linewatch};

fn detect(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = linewatch(folder);
    command.args(["detect", "builtin:conveyor", "--frames", "0"]).args(arguments);
    command
}

#[test]
fn files_that_are_no_usable_model() {
    let folder = tempfile::tempdir().unwrap();
    // Field 4 of a node is its operator.
    let at = MODEL.windows(6).position(|bytes| bytes == b"\x22\x04Conv").unwrap();
    let unknown_operator = [&MODEL[..at], b"\x22\x04Warp", &MODEL[at + 6..]].concat();
    let cases: [(&[u8], &[&str]); 8] = [
        (b"", &["empty"]),
        (&MODEL[..MODEL.len() / 2], &["truncated"]),
        (b"just some text", &["not an ONNX file"]),
        (b"PK\x03\x04archive/data.pkl", &["PyTorch", "yolo export"]),
        (b"\x10\0\0\0{\"task\": \"detect\"}ftrt", &["TensorRT engine", "ONNX file"]),
        (b"version https://git-lfs.github.com/spec/v1", &["Git LFS"]),
        (b"\n<!DOCTYPE html>", &["web page"]),
        (&unknown_operator, &["node \"", "(Warp)", "no engine"]),
    ];
    for (bytes, words) in cases {
        fs::write(folder.path().join("parts.onnx"), bytes).unwrap();
        assert_fails(&mut detect(folder.path(), &["--model", "parts.onnx"]), 2, &[words, &["parts.onnx"]].concat());
    }
    assert_fails(&mut detect(folder.path(), &["--model", "absent.onnx"]), 2, &["absent.onnx", "No such file"]);
    assert_fails(&mut detect(folder.path(), &["--model", "/dev/zero"]), 2, &["regular file"]);
    assert_fails(&mut detect(folder.path(), &["--model", "builtin:belt"]), 2, &["builtin:conveyor"]);
    assert_fails(&mut detect(folder.path(), &[]), 2, &["--model"]);
}

#[test]
fn huge_files_are_refused_within_a_gigabyte_of_memory() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("huge.onnx");
    for (start, length, word) in [(&b"\x08\x08"[..], 5 << 30, "limit"), (b"", 1 << 30, "not an ONNX file")] {
        fs::write(&path, start).unwrap();
        fs::File::options().write(true).open(&path).unwrap().set_len(length).unwrap();
        let mut capped = Command::new("sh");
        capped
            .args(["-c", "ulimit -v 1000000 && exec \"$0\" model inspect \"$1\""])
            .arg(program("linewatch"))
            .arg(&path);
        assert_fails(&mut capped, 2, &[word]);
    }
}

#[test]
fn settings_that_do_not_fit_the_model() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("one.txt"), "part\n").unwrap();
    let cases: [(&[&str], &[&str]); 7] = [
        (&["--labels", "one.txt"], &["one.txt names 1"]),
        (&["--labels", "absent.txt"], &["absent.txt"]),
        (&["--family", "DETR"], &["do not fit the family detr"]),
        (&["--input-size", "64x64"], &["fixed at"]),
        (&["--std", "0"], &["`std`"]),
        (&["--score", "25"], &["0 to 1"]),
        (&["--device", "npu"], &["auto, cpu, cuda"]),
    ];
    for (arguments, words) in cases {
        assert_fails(detect(folder.path(), &["--model", "builtin:conveyor"]).args(arguments), 2, words);
    }
}

#[test]
fn an_absent_engine_is_an_error_when_named_and_a_reason_under_auto() {
    let folder = tempfile::tempdir().unwrap();
    let run = |device| {
        let mut command = detect(folder.path(), &["--model", "builtin:conveyor", "--device", device]);
        command.env("ORT_DYLIB_PATH", "absent.so");
        command
    };
    assert_fails(&mut run("tensorrt"), 2, &["tensorrt", "absent.so"]);
    let log = String::from_utf8(run("auto").output().unwrap().stderr).unwrap();
    if log.contains("using the cuda engine") {
        return skip_for_hardware("this machine has a GPU");
    }
    assert!(log.contains("using the cpu engine") && log.contains("cuda cannot be used"), "{log}");
    assert_fails(&mut run("CUDA"), 2, &["cuda cannot be used"]);
}
