//! A first pass over a file, which allocates nothing.
//!
//! The decoder believes every length that it reads and recurses as deep as a file nests, so a few bad bytes could
//! exhaust memory or the stack.

use super::MAX_NODES;
use crate::LoadError;

const MAX_DEPTH: usize = 32;
/// A field of two bytes can decode to a structure of hundreds.
const MAX_MESSAGES: usize = 600_000;
const MAX_FIELDS: usize = 4_000_000;
/// Each byte of a packed list of integers can decode to eight.
const MAX_PACKED_INTEGER_BYTES: usize = 32 << 20;

/// Names the files that people mistake for ONNX.
pub(super) fn check_start(bytes: &[u8]) -> Result<(), LoadError> {
    let at = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let problem = if bytes.is_empty() {
        "the file is empty"
    } else if at(0, b"PK\x03\x04") || at(0, b"\x80\x02") {
        "this is a PyTorch checkpoint or another archive, not ONNX. Export it first: for Ultralytics, \
         `yolo export model=FILE.pt format=onnx`"
    } else if at(0, b"ftrt") || at(0, b"ptrt") || (at(4, b"{\"") && at(3, b"\0")) {
        "this is a TensorRT engine, which fits one GPU and one version. Give the ONNX file that it was built from \
         (`yolo export model=FILE.pt format=onnx`); the device `tensorrt` builds an engine from that"
    } else if at(8, b"{\"") && at(4, b"\0\0\0\0") {
        "these are safetensors weights without a graph. Export them first: `optimum-cli export onnx --model FOLDER OUT`"
    } else if at(4, b"TFL3") {
        "this is a TensorFlow Lite model, not ONNX. Export the original to ONNX"
    } else if at(0, b"version https://git-lfs") {
        "this is a Git LFS pointer, not the model. Run `git lfs pull`"
    } else if bytes.trim_ascii_start().starts_with(b"<") {
        "this is a web page, not ONNX. Download the raw file"
    } else if !at(0, b"\x08") {
        // Writers put fields in order, and the first is the format's version.
        "this is not an ONNX file"
    } else {
        return Ok(());
    };
    Err(LoadError::NotOnnx(problem.into()))
}

/// Checks that every field lies inside its parent, and that there are not too many.
pub(super) fn check_fields(bytes: &[u8]) -> Result<(), LoadError> {
    FieldCounts::default().walk(bytes, MessageKind::Model, 0)
}

/// The messages of onnx.proto that hold others.
#[derive(Clone, Copy, PartialEq)]
enum MessageKind {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    ValueInfo,
    Type,
    Sequence,
    TensorType,
    Shape,
    Leaf,
}

impl MessageKind {
    fn child(self, field: u64) -> Option<Self> {
        Some(match (self, field) {
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Graph, 1) => Self::Node,
            (Self::Node, 5) => Self::Attribute,
            (Self::Graph | Self::Attribute, 5) => Self::Tensor,
            (Self::Graph, 11..=13) => Self::ValueInfo,
            (Self::ValueInfo, 2) | (Self::Sequence, 1) => Self::Type,
            (Self::Type, 1) => Self::TensorType,
            (Self::Type, 4) => Self::Sequence,
            (Self::TensorType, 2) => Self::Shape,
            (Self::Model, 8 | 14) | (Self::Tensor, 13) | (Self::Shape, 1) => Self::Leaf,
            _ => return None,
        })
    }
}

#[derive(Default)]
struct FieldCounts {
    nodes: usize,
    messages: usize,
    fields: usize,
    packed_integer_bytes: usize,
}

impl FieldCounts {
    fn walk(&mut self, mut rest: &[u8], message: MessageKind, depth: usize) -> Result<(), LoadError> {
        let cut_short = || match depth {
            0 => LoadError::NotOnnx("the ONNX file is truncated. Copy or download it again".into()),
            _ => LoadError::damaged("a field runs past the end of its parent"),
        };
        self.messages += 1;
        self.nodes += usize::from(message == MessageKind::Node);
        while !rest.is_empty() {
            self.fields += 1;
            self.check(depth)?;
            let key = varint(&mut rest).ok_or_else(cut_short)?;
            let length = match key & 7 {
                0 => varint(&mut rest).map(|_| 0),
                1 => Some(8),
                2 => varint(&mut rest),
                5 => Some(4),
                _ => return Err(LoadError::damaged("a field is of no known kind")),
            };
            let body = length.and_then(|length| rest.split_off(..length.try_into().ok()?)).ok_or_else(cut_short)?;
            if matches!((message, key >> 3), (MessageKind::Tensor, 1 | 7) | (MessageKind::Attribute, 8)) {
                self.packed_integer_bytes += body.len();
            }
            if let Some(child) = message.child(key >> 3).filter(|_| key & 7 == 2) {
                self.walk(body, child, depth + 1)?;
            }
        }
        self.check(depth)
    }

    fn check(&self, depth: usize) -> Result<(), LoadError> {
        let counts = [
            (self.nodes, MAX_NODES, "nodes"),
            (self.messages, MAX_MESSAGES, "records"),
            (self.fields, MAX_FIELDS, "fields"),
            (self.packed_integer_bytes, MAX_PACKED_INTEGER_BYTES, "bytes of integer lists"),
            (depth, MAX_DEPTH, "levels of nesting"),
        ];
        match counts.iter().find(|(count, limit, _)| count > limit) {
            Some((_, limit, what)) => Err(LoadError::TooLarge(format!("the file is over the limit of {limit} {what}"))),
            None => Ok(()),
        }
    }
}

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let length = rest.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let bytes = rest.split_off(..length)?;
    Some(bytes.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}
