//! Wall-clock time as it is published. Intervals and deadlines use monotonic time instead.

use std::borrow::Cow;
use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A moment in UTC, written as RFC 3339 with milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The last moment of the year 9998, well inside what RFC 3339 can write.
    const LATEST_MS: i64 = 253_370_764_799_999;

    /// The first moment that can be written.
    pub const EARLIEST: Self = Self(0);
    /// The last.
    pub const LATEST: Self = Self(Self::LATEST_MS);

    /// The system clock's present reading.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The moment this long after the Unix epoch, clamped to the years 1970 to 9998.
    pub fn from_unix_ms(ms: i64) -> Self {
        Self(ms.clamp(0, Self::LATEST_MS))
    }

    /// Milliseconds since the Unix epoch.
    pub fn unix_ms(self) -> i64 {
        self.0
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self::from_unix_ms(i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.3}", jiff::Timestamp::from_millisecond(self.0).unwrap_or_default())
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed: jiff::Timestamp = String::deserialize(deserializer)?.parse().map_err(de::Error::custom)?;
        Ok(Self::from_unix_ms(parsed.as_millisecond()))
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_written_in_utc_with_milliseconds_and_read_from_any_offset() {
        let time = Timestamp::from_unix_ms(1_700_000_000_000);
        assert_eq!(serde_json::to_string(&time).unwrap(), r#""2023-11-14T22:13:20.000Z""#);
        assert_eq!(serde_json::from_str::<Timestamp>(r#""2023-11-14T23:13:20+01:00""#).unwrap(), time);
    }

    #[test]
    fn a_wild_clock_is_clamped() {
        assert_eq!(Timestamp::from_unix_ms(-5).to_string(), "1970-01-01T00:00:00.000Z");
        assert_eq!(Timestamp::from_unix_ms(i64::MAX).to_string(), "9998-12-31T23:59:59.999Z");
    }
}
