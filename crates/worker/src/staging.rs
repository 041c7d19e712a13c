//! The thread that loads the next models while the present ones serve.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};

use linewatch_engine::ModelSet;

use crate::process::trim_heap;
use crate::protocol::{Message, Staging};
use crate::scheduler::{Scheduler, StagedModels};

pub(crate) fn serve(requests: &Receiver<Staging>, scheduler: &Scheduler) {
    for Staging { id, fresh, kept, cache_dir } in requests {
        drop(scheduler.stage(None));
        trim_heap();
        let outcome = ModelSet::open(&fresh, &cache_dir).map_err(|failure| failure.to_string()).map(|fresh| {
            let loaded = fresh.loaded();
            scheduler.stage(Some(StagedModels { id, fresh: Arc::new(Mutex::new(fresh)), kept }));
            loaded
        });
        scheduler.pipe().send(Message::Staged { id, outcome });
    }
}
