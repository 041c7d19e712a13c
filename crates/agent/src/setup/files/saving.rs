//! Writes a configuration that has passed its checks: into the file or the state folder, and as the last good one.

use std::sync::PoisonError;
use std::{fs, io};

use linewatch_core::command::SavedIn;
use linewatch_core::config;
use linewatch_core::durable::replace_keeping_owner;
use linewatch_worker::protocol::{LoadedModels, classes_in};

use super::ConfigFiles;
use crate::setup::installed::Installed;
use crate::setup::kept::Kept;
use crate::setup::last_good::{GoodModel, LastGood};
use crate::setup::model_files::ModelFiles;
use crate::setup::{Origin, Setup, last_good_folders, state_dir_pointer};

impl ConfigFiles {
    /// Makes a changed configuration the one that a start uses.
    pub fn save(&self, setup: &Setup) -> io::Result<SavedIn> {
        let state_dir = &setup.config.node.state_dir;
        if setup.origin == Origin::NewModel {
            return setup.installed.save(state_dir).map(|()| SavedIn::State);
        }
        // An added model goes first, since the text cannot run without it.
        if setup.installed != Installed::read(state_dir) {
            setup.installed.save(state_dir)?;
        }
        let mut written = self.written_serial.lock().unwrap_or_else(PoisonError::into_inner);
        let saved_in = self.save_text(setup)?;
        *written = setup.serial;
        // The change stands even if this fails, and `save_records` tries again.
        let _ = setup.revisions.write(state_dir);
        Ok(saved_in)
    }

    /// Writes the revisions of a configuration that has worked, and notes which edits of the file it has taken in.
    pub fn save_records(&self, setup: &Setup) -> io::Result<()> {
        let mut written = self.written_serial.lock().unwrap_or_else(PoisonError::into_inner);
        if setup.serial < *written {
            return Ok(());
        }
        if setup.serial > *written && setup.origin == Origin::Saved {
            self.keep(setup, &setup.file_text)?;
        }
        *written = setup.serial;
        setup.revisions.write(&setup.config.node.state_dir)
    }

    fn save_text(&self, setup: &Setup) -> io::Result<SavedIn> {
        if let Origin::Edited { file_text: earlier, is_of_the_file } = &setup.origin {
            if **earlier != config::read_text(&self.file).map_err(io::Error::other)? {
                return Err(io::Error::other("the file was edited meanwhile"));
            }
            match is_of_the_file.then(|| self.replace_file(&setup.text)) {
                Some(Ok(())) => {
                    // A record that is left says nothing that the file does not.
                    let _ = self.keep(setup, &setup.text);
                    return Ok(SavedIn::File);
                }
                Some(Err(error)) => {
                    tracing::info!("the change goes in the state folder, as the file cannot be written: {error}");
                }
                None => {}
            }
        }
        self.keep(setup, &setup.file_text).map(|()| SavedIn::State)
    }

    fn keep(&self, setup: &Setup, file_text: &str) -> io::Result<()> {
        let earlier = setup.revisions.list().iter().nth_back(1).map_or(&*setup.text, |stored| stored.text());
        Kept::new(&setup.config.node.state_dir, &self.absolute_file).write(file_text, &setup.text, earlier)
    }

    fn replace_file(&self, text: &str) -> io::Result<()> {
        // The reader has made every line end in LF.
        let line_end = if fs::read(&self.file)?.contains(&b'\r') { "\r\n" } else { "\n" };
        replace_keeping_owner(&self.file, text.replace('\n', line_end).as_bytes())
    }

    /// Makes this the configuration that this release falls back on.
    pub fn save_as_last_good(&self, setup: &Setup, models: &LoadedModels) -> io::Result<()> {
        let state_dir = &setup.config.node.state_dir;
        let good = |(name, files): (&String, &ModelFiles)| {
            let labels = classes_in(models)(name).unwrap_or_default().iter().map(ToString::to_string).collect();
            (name.clone(), GoodModel { labels, files: files.clone(), copy: None })
        };
        let record = LastGood {
            config_file: self.absolute_file.clone(),
            text: setup.text.to_string(),
            models: setup.model_files.iter().map(good).collect(),
            ..LastGood::default()
        };
        state_dir_pointer::write(&self.file, state_dir);
        last_good_folders::save(state_dir, &last_good_folders::this_release(), record, &setup.models)
    }
}
