//! Converts a single TOML value to the type that its schema asks for, where that is unambiguous.

use serde_json::Value;
use toml::de::DeValue;

use super::mistake::DECIMAL_COMMA;
use super::schema::allows;

/// Each message follows the key's name. None repeats text, which may be a password.
#[derive(Debug, thiserror::Error)]
pub enum ScalarError {
    #[error("must be {}", .0.join(" or "))]
    WrongType(Vec<&'static str>),
    #[error("must be a number ({DECIMAL_COMMA})")]
    DecimalComma,
    #[error("must be an ordinary number")]
    NotFinite,
    #[error("must be {}, not {number}", bounds.join(" and "))]
    OutOfRange { number: f64, bounds: Vec<String> },
    #[error("must be a whole number, not {0}")]
    NotWhole(f64),
}

pub fn convert(value: &DeValue<'_>, forms: &[&Value]) -> Result<Value, ScalarError> {
    let allowed = |kind| forms.iter().any(|form| allows(form, kind));
    let numeric = ["number", "integer"].iter().find_map(|kind| forms.iter().find(|form| allows(form, kind)));
    let number = match value {
        DeValue::String(text) if allowed("string") => return Ok(choice(text, forms).into()),
        DeValue::Boolean(flag) if allowed("boolean") => return Ok((*flag).into()),
        DeValue::Integer(whole) if numeric.is_none() && allowed("string") => return Ok(whole.to_string().into()),
        DeValue::Integer(whole) => i128::from_str_radix(whole.as_str(), whole.radix()).ok().map(|whole| whole as f64),
        DeValue::Float(real) => real.as_str().parse().ok(),
        DeValue::String(text) => match text.trim().to_lowercase().as_str() {
            flag @ ("true" | "false") if allowed("boolean") => return Ok((flag == "true").into()),
            text if numeric.is_some() && text.contains(',') => {
                return Err(ScalarError::DecimalComma);
            }
            text => text.parse().ok(),
        },
        _ => None,
    };
    if let Some((number, form)) = number.zip(numeric) {
        return in_range(number, form);
    }
    let kinds = [
        ("string", "text in quotes"),
        ("number", "a number"),
        ("integer", "a whole number"),
        ("boolean", "true or false"),
        ("array", "a list in square brackets"),
        ("object", "a table"),
    ];
    let expected: Vec<_> = kinds.iter().filter(|(kind, _)| allowed(kind)).map(|(_, words)| *words).collect();
    Err(ScalarError::WrongType(expected))
}

/// The schema's spelling of a choice. Other text is unchanged.
fn choice(text: &str, forms: &[&Value]) -> String {
    let fold = |word: &str| word.trim().to_lowercase().replace(['-', ' '], "_");
    let listed = |form: &&Value| form["const"].is_string() || form["enum"].is_array();
    let choices = forms.iter().flat_map(|form| form["enum"].as_array().into_iter().flatten().chain([&form["const"]]));
    match choices.filter_map(Value::as_str).find(|choice| fold(choice) == fold(text)) {
        Some(choice) => choice.to_owned(),
        // It may be an alias, which a schema does not list.
        None if forms.iter().filter(|form| allows(form, "string")).all(listed) => text.to_lowercase(),
        None => text.to_owned(),
    }
}

fn in_range(number: f64, form: &Value) -> Result<Value, ScalarError> {
    let low = form["minimum"].as_f64();
    let high = form["maximum"].as_f64();
    if !(number as f32).is_finite() {
        return Err(ScalarError::NotFinite);
    }
    if low.is_some_and(|low| number < low) || high.is_some_and(|high| number > high) {
        let bound = |word, limit: Option<f64>| limit.map(|limit| format!("{word} {limit}"));
        let bounds: Vec<_> = [bound("at least", low), bound("at most", high)].into_iter().flatten().collect();
        return Err(ScalarError::OutOfRange { number, bounds });
    }
    match (allows(form, "number"), number.fract() == 0.0) {
        (true, _) => Ok(number.into()),
        (false, true) => Ok((number as i64).into()),
        (false, false) => Err(ScalarError::NotWhole(number)),
    }
}
