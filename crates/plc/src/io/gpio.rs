//! Lines of the kernel's GPIO character devices.

use std::path::PathBuf;
use std::time::Duration;

use gpiocdev::Request;
use gpiocdev::chip::{self, Chip};
use gpiocdev::line::{EdgeDetection, EdgeKind, Offset};
use gpiocdev::request::Builder;

/// What `gpioinfo` shows as a line's user.
const CONSUMER: &str = "linewatch";

/// Why a GPIO line cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum GpioError {
    /// No chip has it.
    #[error("this machine has no such line: `gpioinfo` lists those that it has")]
    Absent,
    /// It may be on a chip that cannot be opened.
    #[error("{0} cannot be opened ({1}): the service must be given access to it")]
    Closed(PathBuf, gpiocdev::Error),
    /// Another program or a driver has it.
    #[error("it is in use by {0:?}")]
    Taken(String),
    /// The kernel refused something.
    #[error(transparent)]
    Kernel(#[from] gpiocdev::Error),
}

pub struct Edge {
    pub is_rising: bool,
    /// As the kernel's interrupt noted it.
    pub at: Duration,
}

/// A line that is ours until this is dropped. Its levels are electrical: `true` is high.
pub struct Line(Request);

impl Line {
    /// The line has this level from the moment at which it becomes an output.
    pub fn output(name: &str, is_high: bool) -> Result<Self, GpioError> {
        Ok(Self(find(name)?.as_output(is_high.into()).request()?))
    }

    pub fn input(name: &str) -> Result<Self, GpioError> {
        Ok(Self(find(name)?.as_input().with_edge_detection(EdgeDetection::BothEdges).request()?))
    }

    pub fn set(&self, is_high: bool) -> Result<(), GpioError> {
        Ok(self.0.set_lone_value(is_high.into())?)
    }

    pub fn is_high(&self) -> Result<bool, GpioError> {
        Ok(self.0.lone_value()?.into())
    }

    pub fn wait_for_edge(&self, timeout: Duration) -> Result<Option<Edge>, GpioError> {
        if !self.0.wait_edge_event(timeout)? {
            return Ok(None);
        }
        let edge = self.0.read_edge_event()?;
        Ok(Some(Edge { is_rising: edge.kind == EdgeKind::Rising, at: Duration::from_nanos(edge.timestamp_ns) }))
    }
}

/// Begins the request for a line that is free.
fn find(name: &str) -> Result<Builder, GpioError> {
    let mut failure = GpioError::Absent;
    for path in chip::chips()? {
        let chip = match Chip::from_path(&path) {
            Ok(chip) => chip,
            Err(error) => {
                failure = GpioError::Closed(path, error);
                continue;
            }
        };
        let by_offset = offset_in(&chip.info()?, name).and_then(|offset| chip.line_info(offset).ok());
        match by_offset.or_else(|| chip.find_line_info(name)) {
            Some(line) if line.used => return Err(GpioError::Taken(line.consumer)),
            Some(line) => {
                let mut builder = Request::builder();
                builder.on_chip(path).with_consumer(CONSUMER).with_line(line.offset);
                return Ok(builder);
            }
            None => {}
        }
    }
    Err(failure)
}

/// The offset in `CHIP:OFFSET`, if that has this chip's name or label.
fn offset_in(chip: &chip::Info, name: &str) -> Option<Offset> {
    let (wanted, offset) = name.rsplit_once(':')?;
    offset.parse().ok().filter(|_| wanted == chip.name || wanted == chip.label)
}
