//! The result of one check.

use std::fmt;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    /// The appliance will run, but not as well as it could.
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    check: String,
    pub verdict: Verdict,
    detail: String,
    fix: Option<String>,
}

impl Finding {
    pub fn ok(check: &str, detail: impl ToString) -> Self {
        Self { check: check.into(), verdict: Verdict::Ok, detail: detail.to_string(), fix: None }
    }

    pub fn warn(check: &str, detail: impl ToString, fix: &str) -> Self {
        Self { verdict: Verdict::Warn, fix: Some(fix.into()), ..Self::ok(check, detail) }
    }

    pub fn fail(check: &str, detail: impl ToString, fix: &str) -> Self {
        Self { verdict: Verdict::Fail, ..Self::warn(check, detail, fix) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Warn => "warn",
            Verdict::Fail => "FAIL",
        };
        write!(formatter, "{verdict:<5} {}: {}", self.check, self.detail.replace('\n', "\n      "))?;
        self.fix.iter().try_for_each(|fix| write!(formatter, "\n      fix: {fix}"))
    }
}
