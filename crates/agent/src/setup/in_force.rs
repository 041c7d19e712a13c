//! The configuration as a start or a reload would take it, for commands that run beside the service.

use std::path::Path;

use linewatch_core::config::node::NodeConfig;
use linewatch_core::config::{self, Config, ConfigError, Problems};

use super::installed::Installed;
use super::kept::Kept;
use crate::error::Error;

/// Reads `file` with the changes and models from the page and commands, which its state folder keeps. `check` adds
/// problems of its own. Nothing is written.
pub fn read_in_force(file: &Path, check: impl FnOnce(&Config, &mut Problems)) -> Result<Config, Error> {
    let file_text = config::read_text(file)?;
    let folder = config::folder_of(file);
    let absolute_file = std::path::absolute(file)?;
    let state_dir = NodeConfig::salvage_state_dir(&file_text, &folder);
    let kept = Kept::new(&state_dir, &absolute_file);
    if kept.is_forbidden() {
        tracing::warn!("this user may not read {}, so any changes from the page are left out", state_dir.display());
    }
    let text = kept.apply_to(&file_text)?;
    if text != file_text {
        tracing::info!("using {} with the changes from the page or by command", file.display());
    }
    let mut in_force = None;
    let parsed = config::parse_and_check(&text, &folder, |written: &Config, problems: &mut Problems| {
        let config = in_force.insert(written.clone());
        Installed::read(&state_dir).redirect(config);
        check(config, problems);
    });
    let written = parsed.map_err(|error| with_lines_of_the_file(error.in_file(file), &text, &file_text))?;
    Ok(in_force.unwrap_or(written))
}

/// The mistakes were found in `text`, which nobody can open. They get the file's line numbers if it has all their lines.
fn with_lines_of_the_file(error: ConfigError, text: &str, file_text: &str) -> Error {
    let in_the_file = |number: usize| {
        let wanted = text.lines().nth(number.checked_sub(1)?)?;
        let [merged, own] = [text, file_text].map(|text| {
            Vec::from_iter((1..).zip(text.lines()).filter(|(_, line)| *line == wanted).map(|(number, _)| number))
        });
        let place = merged.iter().position(|other: &usize| *other == number)?;
        (merged.len() == own.len()).then(|| own[place])
    };
    let mut renumbered = error.clone();
    for line in renumbered.mistakes.iter_mut().filter(|_| text != file_text).filter_map(|it| it.line.as_mut()) {
        match in_the_file(*line) {
            Some(number) => *line = number,
            None => return Error::KeptText(Box::new(error.into())),
        }
    }
    renumbered.into()
}
