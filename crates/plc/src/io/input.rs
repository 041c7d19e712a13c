//! Turns one input's levels into triggers and the "line running" signal.

use std::time::Duration;

use linewatch_core::inspection::{Origin, Trigger};

use super::debounce::Debounce;
use super::device::{Listener, Role};

pub struct Input {
    /// Each has no `Debounce` while the level is unknown.
    listeners: Vec<(Listener, Option<Debounce>)>,
    /// The triggers so far of each listener, which number its parts.
    parts: Vec<u64>,
}

impl Input {
    pub fn new(listeners: &[Listener]) -> Self {
        Self {
            listeners: listeners.iter().map(|listener| (listener.clone(), None)).collect(),
            parts: vec![0; listeners.len()],
        }
    }

    /// Takes an edge or a sample, and gives the triggers that it causes.
    pub fn handle_level(&mut self, at: Duration, is_high: bool) -> Vec<Trigger> {
        let mut triggers = Vec::new();
        for ((listener, debounce), part) in self.listeners.iter_mut().zip(&mut self.parts) {
            let debounce = debounce.get_or_insert_with(|| Debounce::new(listener.debounce, is_high));
            let changes = debounce.handle_level(at, is_high);
            let Role::Trigger { camera, inspection } = &listener.role else { continue };
            for change in changes.filter(|change| change.is_high == listener.acts_on_high) {
                *part += 1;
                triggers.push(Trigger {
                    camera: camera.clone(),
                    inspection: inspection.clone(),
                    part: part.to_string(),
                    origin: Origin::Gpio,
                    token: *part,
                    at: change.at,
                    context: None,
                });
            }
        }
        triggers
    }

    /// A level that differs after a fault is no trigger, since nobody knows when it changed.
    pub fn forget_level(&mut self) {
        self.listeners.iter_mut().for_each(|(_, debounce)| *debounce = None);
    }

    /// Whether it is known to say that the line stands still.
    pub fn says_stopped(&self) -> bool {
        self.listeners.iter().any(|(listener, debounce)| {
            listener.role == Role::LineRunning
                && debounce.as_ref().is_some_and(|debounce| debounce.is_high() != listener.acts_on_high)
        })
    }

    /// When to give it a sample, if no edge comes before then.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.listeners.iter().filter_map(|(_, debounce)| debounce.as_ref()?.poll_timeout()).min()
    }

    pub fn take_bounces(&mut self) -> u64 {
        self.listeners
            .iter_mut()
            .filter_map(|(_, debounce)| debounce.as_mut())
            .map(Debounce::take_bounces)
            .max()
            .unwrap_or(0)
    }
}
