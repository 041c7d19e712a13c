//! Mistakes as the user reads them.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use super::excerpt;
use crate::redact;

/// Past this many, more mistakes help nobody.
pub const MAX_MISTAKES: usize = 50;
pub const DECIMAL_COMMA: &str = "write a decimal point, not a decimal comma: 0.25";
/// Repeats are not kept, but each costs a pass over the text, so no more than this many are looked at.
const MAX_EXAMINED: usize = 4 * MAX_MISTAKES;
const MAX_EXCERPT_CHARS: usize = 120;
/// As much of a line as is searched for the cause of its mistake.
const MAX_LINE_BYTES: usize = 4096;
const MAX_MESSAGE_CHARS: usize = 1000;

/// Why a file was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    file: Option<PathBuf>,
    /// Every mistake, in the order of the file.
    pub mistakes: Vec<Mistake>,
}

/// One mistake.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistake {
    /// The line, counted from 1, unless it concerns the whole file.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
    /// The line as it was written, less anything that may be a password.
    pub excerpt: String,
}

impl ConfigError {
    pub(super) fn whole(message: impl ToString) -> Self {
        Self {
            file: None,
            mistakes: vec![Mistake { line: None, message: message.to_string(), excerpt: String::new() }],
        }
    }

    /// The same mistakes, naming their file.
    pub fn in_file(self, file: &Path) -> Self {
        Self { file: Some(file.to_owned()), ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.as_ref().map_or("the configuration".into(), |file| file.display().to_string());
        match self.mistakes.len() {
            0 | 1 => write!(formatter, "{file}: ")?,
            MAX_MISTAKES => write!(formatter, "{file} has {MAX_MISTAKES} or more mistakes")?,
            count => write!(formatter, "{file} has {count} mistakes")?,
        }
        let separator = if self.mistakes.len() > 1 { "\n" } else { "" };
        self.mistakes.iter().try_for_each(|Mistake { line, message, excerpt }| match line {
            Some(line) => write!(formatter, "{separator}line {line}: {message}\n{line:>5} | {excerpt}"),
            None => write!(formatter, "{separator}{message}"),
        })
    }
}

/// Collects the mistakes in one text.
pub struct MistakeList<'a> {
    text: &'a str,
    /// Those of every table.
    keys: BTreeSet<&'a str>,
    mistakes: Vec<Mistake>,
    examined: usize,
    /// What the parser made of these lines is a guess, so nothing more is said about them.
    broken_lines: Vec<usize>,
}

impl<'a> MistakeList<'a> {
    pub fn new(text: &'a str, keys: BTreeSet<&'a str>) -> Self {
        Self { text, keys, mistakes: Vec::new(), examined: 0, broken_lines: Vec::new() }
    }

    pub fn add(&mut self, offset: Option<usize>, message: String) {
        self.push(offset, |line, keys| (redact::quoted(&message), excerpt::of(line, keys)));
    }

    pub fn unknown_key(&mut self, offset: Option<usize>, key: &str, advice: impl fmt::Display) {
        let message = format!("unknown key `{}`: {advice}", redact::value(key).escape_debug());
        self.push(offset, |line, keys| (message, excerpt::without_value(line, keys)));
    }

    pub fn syntax(&mut self, offset: usize, message: &str) {
        let line = self.push(Some(offset), |line, keys| (explain(line, message).into(), excerpt::of(line, keys)));
        self.broken_lines.extend(line);
    }

    /// Whether any further mistake would be left out, so that looking for more is a waste.
    pub fn is_full(&self) -> bool {
        self.mistakes.len() == MAX_MISTAKES || self.examined == MAX_EXAMINED
    }

    pub fn has_syntax_errors(&self) -> bool {
        !self.broken_lines.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.mistakes.is_empty()
    }

    pub fn into_error(mut self) -> ConfigError {
        self.mistakes.sort_by_key(|mistake| mistake.line);
        ConfigError { file: None, mistakes: self.mistakes }
    }

    /// `describe` turns the line into a message and an excerpt. Returns the line's number if the mistake was kept.
    fn push(
        &mut self,
        offset: Option<usize>,
        describe: impl FnOnce(&str, &BTreeSet<&str>) -> (String, String),
    ) -> Option<usize> {
        if self.is_full() {
            return None;
        }
        self.examined += 1;
        let line = offset.map(|offset| self.text.trim_end().bytes().take(offset).filter(|&b| b == b'\n').count() + 1);
        if line.is_some_and(|line| self.broken_lines.contains(&line)) {
            return None;
        }
        let written = line.and_then(|line| self.text.lines().nth(line - 1)).unwrap_or("").trim();
        let (message, excerpt) = describe(&written[..written.floor_char_boundary(MAX_LINE_BYTES)], &self.keys);
        let mistake = Mistake {
            line,
            message: printable(&message, MAX_MESSAGE_CHARS),
            excerpt: printable(&excerpt, MAX_EXCERPT_CHARS),
        };
        if !self.mistakes.contains(&mistake) {
            self.mistakes.push(mistake);
        }
        line
    }
}

fn printable(text: &str, limit: usize) -> String {
    text.chars().take(limit).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Names the usual causes of a syntax error, which the parser's own message does not.
fn explain<'a>(line: &str, parser_message: &'a str) -> &'a str {
    let outside_quotes: String = line.split('"').step_by(2).collect();
    let outside_quotes = outside_quotes.split('#').next().unwrap_or_default();
    let value = outside_quotes.split_once('=').map_or("", |(_, value)| value.trim());
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let curly = ['“', '”', '„', '‘', '’', '«', '»'];
    if outside_quotes.contains(curly) || (line.contains(curly) && line.matches('"').count() % 2 == 1) {
        "these are curly quotes, as a word processor writes them: use straight ones (\")"
    } else if value.split_once(',').is_some_and(|(whole, part)| is_digits(whole) && is_digits(part)) {
        DECIMAL_COMMA
    } else if outside_quotes.contains(['\u{a0}', '\u{202f}', '\u{200b}', '\u{feff}']) {
        "this line has a non-breaking or invisible space: type it again with ordinary spaces"
    } else if parser_message.contains("escape") || parser_message.contains("unicode value") {
        "a backslash in double quotes begins an escape: put the text in single quotes, or write \\\\"
    } else if ["true", "false", "yes", "no", "on", "off"].contains(&value.to_lowercase().as_str()) {
        "write true or false in lower case, or put text in quotes"
    } else if value.starts_with('.') && is_digits(&value[1..]) {
        "a number needs a digit before its decimal point: 0.25"
    } else {
        parser_message
    }
}
