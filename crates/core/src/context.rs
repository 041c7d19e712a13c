//! What the line is working on, such as a batch or an order. It is stamped on every event.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The most keys of a context.
pub const MAX_KEYS: usize = 16;
/// The longest key, in characters.
pub const MAX_KEY_CHARS: usize = 64;
/// The size of a context as JSON, which every event then grows by.
pub const MAX_BYTES: usize = 1024;

/// New values by their keys. `null` or empty text removes a key.
pub type ContextChanges = BTreeMap<String, Value>;

/// What the line is working on. Each value is text, a number, true or false.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Context(Arc<BTreeMap<String, Value>>);

/// Why a context was left as it was.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what it means")]
pub enum ContextError {
    #[error("a key of the context has 1 to {MAX_KEY_CHARS} characters, and no control character")]
    BadKey,
    #[error("the value of {0:?} must be text, a number, true, false or null")]
    NotScalar(String),
    #[error("the context would have {0} keys, and the limit is {MAX_KEYS}; remove a key by setting it to null")]
    TooManyKeys(usize),
    #[error("the context would take {0} bytes as JSON, and the limit is {MAX_BYTES}")]
    TooLarge(usize),
}

impl Context {
    /// The values, by their keys.
    pub fn values(&self) -> &BTreeMap<String, Value> {
        &self.0
    }

    /// Whether it has no key.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// This context with some keys changed, and the others as they are.
    pub fn with(&self, changes: &ContextChanges) -> Result<Self, ContextError> {
        let mut values = self.values().clone();
        for (key, value) in changes {
            if key.trim().is_empty() || key.chars().count() > MAX_KEY_CHARS || key.contains(char::is_control) {
                return Err(ContextError::BadKey);
            }
            if value.is_array() || value.is_object() {
                return Err(ContextError::NotScalar(key.clone()));
            }
            if value.is_null() || value == "" {
                values.remove(key);
            } else {
                values.insert(key.clone(), value.clone());
            }
        }
        if values.len() > MAX_KEYS {
            return Err(ContextError::TooManyKeys(values.len()));
        }
        let bytes = serde_json::json!(values).to_string().len();
        if bytes > MAX_BYTES {
            return Err(ContextError::TooLarge(bytes));
        }
        Ok(Self(Arc::new(values)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with(context: &Context, changes: Value) -> Result<Context, ContextError> {
        context.with(&serde_json::from_value(changes).unwrap())
    }

    #[test]
    fn a_change_leaves_the_other_keys() {
        let first = with(&Context::default(), json!({"batch": "A17", "order": 42, "tool": "T1", "trial": true}));
        let second = with(&first.unwrap(), json!({"batch": "A18", "tool": null, "trial": "", "absent": null}));
        assert_eq!(json!(second.unwrap()), json!({"batch": "A18", "order": 42}));
    }

    #[test]
    fn what_is_past_the_limits_is_refused() {
        let empty = Context::default();
        for key in ["", " ", "a\nb", &"k".repeat(65)] {
            assert_eq!(with(&empty, json!({key: 1})), Err(ContextError::BadKey));
        }
        assert_eq!(with(&empty, json!({"a": [1]})), Err(ContextError::NotScalar("a".into())));
        assert_eq!(with(&empty, json!({"a": "x".repeat(1017)})), Err(ContextError::TooLarge(1025)));
        let full = with(&empty, (0..MAX_KEYS).map(|key| (key.to_string(), key)).collect()).unwrap();
        assert_eq!(with(&full, json!({"more": 1})), Err(ContextError::TooManyKeys(17)));
        assert!(with(&full, json!({"more": 1, "0": null})).is_ok());
    }
}
