//! Builds in every file of `board/`, so that a new board needs no code.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../board");
    println!("cargo::rerun-if-changed=../../board");
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let mut list = String::new();
    for file in files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "toml")) {
        writeln!(list, "({:?}, {:?}),", file.file_stem().unwrap_or_default(), fs::read_to_string(file)?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("boards.rs"), format!("&[{list}]"))?)
}
