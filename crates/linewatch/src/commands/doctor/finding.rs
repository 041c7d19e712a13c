//! The result of one check.

use std::fmt;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Ok,
    /// The appliance will run, but not as well as it could.
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    check: String,
    #[serde(rename = "verdict")]
    pub severity: Severity,
    detail: String,
    fix: Option<String>,
}

impl Finding {
    pub fn ok(check: &str, detail: impl ToString) -> Self {
        Self { check: check.into(), severity: Severity::Ok, detail: detail.to_string(), fix: None }
    }

    pub fn warn(check: &str, detail: impl ToString, fix: &str) -> Self {
        Self { severity: Severity::Warn, fix: Some(fix.into()), ..Self::ok(check, detail) }
    }

    pub fn fail(check: &str, detail: impl ToString, fix: &str) -> Self {
        Self { severity: Severity::Fail, ..Self::warn(check, detail, fix) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Ok => "ok",
            Severity::Warn => "warn",
            Severity::Fail => "FAIL",
        };
        write!(formatter, "{severity:<5} {}: {}", self.check, self.detail.replace('\n', "\n      "))?;
        self.fix.iter().try_for_each(|fix| write!(formatter, "\n      fix: {fix}"))
    }
}
