//! A command's result on standard output, and its remarks on standard error.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::failure::Failure;

/// Prints a result. A reader that has gone, as with `| head`, has had what it wanted, so that is no failure.
pub fn print(text: impl Display) -> Result<(), Failure> {
    write(&mut io::stdout(), text).map(drop)
}

/// The same for a command that holds its own standard output, or prints until nobody reads: says whether anyone does.
pub fn write(stdout: &mut impl Write, text: impl Display) -> Result<bool, Failure> {
    match write!(stdout, "{text}") {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::failed(format!("cannot write the result: {error}"))),
    }
}

/// Prints a result as its text, or as one line of JSON.
pub fn print_report(report: &(impl Serialize + Display), as_json: bool) -> Result<(), Failure> {
    print(if as_json { serde_json::to_string(report).map_err(Failure::failed)? + "\n" } else { report.to_string() })
}

/// Prints a line on standard error. Unlike `eprintln!`, it does not panic when that is closed.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}
