//! A command's result on standard output.

use std::fmt::Display;
use std::io::{self, Write};

use crate::failure::Failure;

/// A reader that has gone, as with `| head`, has had what it wanted.
pub fn print(text: impl Display) -> Result<(), Failure> {
    match write!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|error| Failure::failed(format!("cannot write the result: {error}"))),
    }
}
