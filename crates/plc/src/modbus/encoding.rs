//! Values as registers, and back.

use linewatch_core::config::modbus::{ValueConfig, ValueKind, WordOrder};
use linewatch_core::tags::Value;

use super::frame::bytes_of;
use super::layout::Format;

/// Fills the one or two registers of a number. One register holds at most 65,535.
pub fn put(registers: &mut [u16], number: u32, order: WordOrder) {
    let high = (number >> 16) as u16;
    let low = number as u16;
    match (registers.len(), order) {
        (1, _) => registers[0] = u16::try_from(number).unwrap_or(u16::MAX),
        (_, WordOrder::HighFirst) => registers.copy_from_slice(&[high, low]),
        (_, WordOrder::LowFirst) => registers.copy_from_slice(&[low, high]),
    }
}

/// The number in one or two registers.
pub fn get(registers: &[u16], order: WordOrder) -> u32 {
    let append = |number: u32, &word: &u16| (number << 16) | u32::from(word);
    match order {
        WordOrder::HighFirst => registers.iter().fold(0, append),
        WordOrder::LowFirst => registers.iter().rev().fold(0, append),
    }
}

/// The number that stands for a tag's value, or for the lack of one.
pub fn of_tag(value: Option<&Value<'_>>, format: Format) -> u32 {
    match (value, format) {
        (Some(Value::Number(Some(number))), Format::F32) => (*number as f32).to_bits(),
        (_, Format::F32) => f32::NAN.to_bits(),
        (Some(Value::Text(Some(text))), Format::Choice(words)) => {
            words.iter().position(|word| word == text).map_or(0, |index| index as u32 + 1)
        }
        (Some(Value::Flag(Some(flag))), _) => u32::from(*flag),
        // A total wraps, so that the difference of two readings stays right.
        (Some(Value::Integer(Some(integer))), _) => *integer as u32,
        (Some(Value::Names(names)), _) => names.len() as u32,
        _ => 0,
    }
}

/// A field's registers as a person reads them. A reading that cannot be had is `null`.
pub fn to_shown(registers: &[u16], format: Format, order: WordOrder) -> serde_json::Value {
    let number = get(registers, order);
    match format {
        Format::Bit | Format::U16 | Format::U32 => number.into(),
        Format::I16 => (number as u16).cast_signed().into(),
        Format::I32 => number.cast_signed().into(),
        Format::F32 => f32::from_bits(number).into(),
        Format::Choice(words) => match (number as usize).checked_sub(1).and_then(|index| words.get(index)) {
            Some(word) => format!("{number} ({word})").into(),
            None => number.into(),
        },
        Format::Text(_) => String::from_utf8_lossy(&bytes_of(registers)).trim_end_matches('\0').into(),
    }
}

/// What the PLC has written, as the context takes it. Empty text and a number that is not finite remove the key.
pub fn to_context(registers: &[u16], config: &ValueConfig, order: WordOrder) -> serde_json::Value {
    let number = get(registers, order);
    let whole = match config.kind {
        ValueKind::U16 | ValueKind::U32 => i64::from(number),
        ValueKind::I16 => i64::from((number as u16).cast_signed()),
        ValueKind::I32 => i64::from(number.cast_signed()),
        // By way of its shortest spelling, so that 0.1 does not become 0.10000000149.
        ValueKind::F32 => return f32::from_bits(number).to_string().parse().unwrap_or(f64::NAN).into(),
        ValueKind::Text => {
            let mut bytes = bytes_of(registers);
            bytes.truncate(config.length.map_or(usize::MAX, usize::from));
            let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
            return String::from_utf8_lossy(text).trim().into();
        }
    };
    match config.decimals {
        None | Some(0) => whole.into(),
        Some(decimals) => (whole as f64 / 10_f64.powi(decimals.into())).into(),
    }
}
