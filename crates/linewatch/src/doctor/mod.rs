//! Tries everything that the appliance needs, and says how to mend what fails.

pub mod bundle;
mod machine;
mod site;

use std::fmt;

use linewatch_core::config::{Config, ConfigError};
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
    fn ok(check: &str, detail: impl ToString) -> Self {
        Self { check: check.into(), verdict: Verdict::Ok, detail: detail.to_string(), fix: None }
    }

    fn warn(check: &str, detail: impl ToString, fix: &str) -> Self {
        Self { verdict: Verdict::Warn, fix: Some(fix.into()), ..Self::ok(check, detail) }
    }

    fn fail(check: &str, detail: impl ToString, fix: &str) -> Self {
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

/// Examines the machine, and all that the configuration names if there is a valid one.
pub fn examine(config: Option<&Result<Config, ConfigError>>) -> Vec<Finding> {
    let mut findings = vec![machine::gpu(), machine::plugins(), machine::clock()];
    match config {
        None => findings.push(Finding::warn("configuration", "none was found", "write one with `linewatch init`")),
        Some(Err(error)) => findings.push(Finding::fail("configuration", error, "correct the file")),
        Some(Ok(config)) => {
            findings.push(Finding::ok("configuration", format!("node {:?}", config.node.id)));
            findings.push(machine::state_dir(&config.node.state_dir));
            findings.push(site::model(config));
            findings.extend(site::cameras(config));
            findings.extend(site::brokers(config));
        }
    }
    findings
}
