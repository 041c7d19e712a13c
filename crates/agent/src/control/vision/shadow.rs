//! A model that runs beside the one that serves for hours or days, and never takes over.

use std::time::Duration;

use linewatch_core::comparison::ShadowHealth;
use linewatch_core::time::Timestamp;
use linewatch_worker::protocol::{Compared, Staging};

use super::{Comparer, Vision};
use crate::command::{CommandError, Outcome};
use crate::control::context::Context;
use crate::control::input::ShadowTerms;

pub(super) struct Shadow {
    comparer: Comparer,
    ends_at: Duration,
    until: Timestamp,
}

impl Vision {
    /// The worker holds its models under the request `staging`.
    pub fn begin_shadow(
        &mut self,
        cx: &mut Context,
        mut comparer: Comparer,
        staging: u64,
        terms: ShadowTerms,
    ) -> Outcome {
        self.end_shadow(cx, "another model was loaded");
        comparer.start(cx, self, staging, terms.share);
        let until = Timestamp::from_unix_ms(cx.now.time.unix_ms() + terms.duration.as_millis() as i64);
        self.shadow = Some(Shadow { comparer, ends_at: cx.now.at + terms.duration, until });
        cx.hasten_health();
        Outcome::Done(format!("the model runs as a shadow until {until}"))
    }

    pub fn stop_shadow(&mut self, cx: &mut Context) -> Result<Outcome, CommandError> {
        let summary = self.end_shadow(cx, "a command stopped it").ok_or(CommandError::NoShadow)?;
        Ok(Outcome::Done(format!("the shadow has stopped: {summary}")))
    }

    /// Frees its memory, and gives its result in words. Without a shadow, it does nothing.
    pub fn end_shadow(&mut self, cx: &mut Context, why: &str) -> Option<String> {
        let Shadow { comparer, .. } = self.shadow.take()?;
        if self.supervisor.is_staging(comparer.staging()) {
            self.supervisor.stage(cx, Staging::default());
        }
        let fault = comparer.fault(self);
        let refusal = fault.as_ref().map(|fault| format!("; a trial would refuse it, as it {fault}"));
        let summary = format!("{}{}", comparer.comparison, refusal.unwrap_or_default());
        comparer.finish(cx, fault, why);
        cx.hasten_health();
        Some(summary)
    }

    pub fn handle_shadow_result(&mut self, cx: &mut Context, staging: u64, what: Compared) {
        if let Some(mut shadow) = self.shadow.take_if(|shadow| shadow.comparer.staging() == staging) {
            shadow.comparer.handle(cx, self, what);
            self.shadow = Some(shadow);
        }
    }

    pub(super) fn tick_shadow(&mut self, cx: &mut Context) {
        let Some(Shadow { comparer, ends_at, .. }) = &self.shadow else { return };
        let why = if comparer.failure.is_some() {
            "it failed"
        } else if !self.supervisor.is_staging(comparer.staging()) {
            "another model was loaded"
        } else if cx.now.at >= *ends_at {
            "its time was up"
        } else {
            return;
        };
        self.end_shadow(cx, why);
    }

    pub(super) fn shadow_health(&self) -> Option<ShadowHealth> {
        let Shadow { comparer, until, .. } = self.shadow.as_ref()?;
        Some(ShadowHealth { until: *until, comparison: comparer.comparison.clone(), fault: comparer.fault(self) })
    }
}
