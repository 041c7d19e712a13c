//! `linewatch dataset`: turns collected frames into a set for labelling and training.

mod coco;
mod gather;
mod yolo;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use linewatch_core::collection::FOLDER;
use linewatch_core::config::node::NodeConfig;
use linewatch_core::config::{folder_of, read_text_lossy};

use self::gather::{Item, Set};
use crate::commands::config_file;
use crate::commands::numbers::number_in;
use crate::failure::Failure;
use crate::output;

/// Every file that holds boxes or describes them says this.
const NOTICE: &str = "Model-labelled: the boxes are a model's first guess, and no person has checked them";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Write collected frames in YOLO's and COCO's forms, with the model's boxes as a first guess
    Export(ExportArgs),
}

#[derive(Debug, clap::Args)]
struct ExportArgs {
    /// The folder to write, which must be new or empty
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// The share of each camera's frames, the latest, that is held back for validation
    #[arg(long, value_name = "SHARE", default_value_t = 0.2, value_parser = number_in(0.0..=1.0))]
    val: f64,
    /// The configuration of the node whose frames are taken, unless folders are named
    #[arg(long, value_name = "FILE", conflicts_with = "folders")]
    config: Option<PathBuf>,
    /// State folders, or copies of the `collected` folders in them, of any number of nodes
    #[arg(value_name = "FOLDER")]
    folders: Vec<PathBuf>,
}

pub fn run(Args { action: Action::Export(args) }: Args) -> Result<(), Failure> {
    let out = args.out.display();
    // It may hold labels that someone has corrected.
    if args.out.exists() && !fs::read_dir(&args.out).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Failure::bad_input(format!("--out {out}: it exists, and is not an empty folder")));
    }
    let folders = if args.folders.is_empty() { vec![own_folder(args.config)?] } else { args.folders };
    let set = Set::gather(&folders, args.val)?;
    write(&set, &args.out).map_err(|error| Failure::failed(format!("cannot write {out}: {error}")))?;
    let boxes: usize = set.items.iter().map(|item| item.objects.len()).sum();
    let held_back = set.items.iter().filter(|item| item.is_held_back).count();
    let pictures = set.items.len();
    output::print(format!(
        "{out}: {pictures} pictures, {held_back} of them for validation, {boxes} model-labelled boxes\n"
    ))
}

/// A copy of the file may lack the passwords that it names, so only its state folder is read.
fn own_folder(config: Option<PathBuf>) -> Result<PathBuf, Failure> {
    let file = config_file::require(config)?;
    let text = read_text_lossy(&file).map_err(Failure::bad_input)?;
    Ok(NodeConfig::salvage_state_dir(&text, &folder_of(&file)).join(FOLDER))
}

fn write(set: &Set, out: &Path) -> io::Result<()> {
    fs::create_dir_all(out.join("annotations"))?;
    for (split, is_held_back) in [("train", false), ("val", true)] {
        let items: Vec<&Item> = set.items.iter().filter(|item| item.is_held_back == is_held_back).collect();
        let [images, labels] = ["images", "labels"].map(|kind| out.join(kind).join(split));
        fs::create_dir_all(&images)?;
        fs::create_dir_all(&labels)?;
        for item in &items {
            fs::copy(&item.file, images.join(&item.name))?;
            fs::write(labels.join(&item.name).with_extension("txt"), yolo::labels(item))?;
        }
        fs::write(out.join("annotations").join(split).with_extension("json"), coco::file(&set.classes, &items))?;
    }
    // It comes last, so a set that was cut short is no set to a training tool.
    fs::write(out.join("data.yaml"), yolo::description(&set.classes))
}
