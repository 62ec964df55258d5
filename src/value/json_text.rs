//! The values of the `Json` feature, to and from the text that is stored.
//!
//! A dataset gives and takes such a value as a [`Value::Text`] that holds JSON. It is the JSON of
//! Python, which has words for NaN and the infinities.

use serde_json::Value as Json;

use super::Value;
use crate::base::{Error, Result};
use crate::feature::FeatureType;
use crate::format::json::{float_text, is_json, quote_non_finite};

/// Starts the string that stands for a float which strict JSON lacks.
const NOT_FINITE: &str = "\u{0}\u{1}";

impl Value {
    /// This value as JSON, which is how a column of [`FeatureType::json`] holds it.
    ///
    /// ```
    /// use reelset::Value;
    ///
    /// assert_eq!(Value::from(vec!["yes"]).to_json_text()?, r#"["yes"]"#);
    /// assert_eq!(Value::from_json_text(r#""yes""#)?.as_str(), Some("yes"));
    /// # Ok::<(), reelset::Error>(())
    /// ```
    pub fn to_json_text(&self) -> Result<String> {
        Ok(match self {
            Self::Null => "null".into(),
            Self::Bool(flag) => flag.to_string(),
            Self::Int(number) => number.to_string(),
            Self::UInt(number) => number.to_string(),
            Self::Float(number) => float_text(*number),
            Self::Text(text) => Json::from(text.as_str()).to_string(),
            Self::List(items) => {
                let texts = items.iter().map(Self::to_json_text).collect::<Result<Vec<_>>>()?;
                format!("[{}]", texts.join(","))
            }
            Self::Struct(fields) => {
                let mut pairs = Vec::with_capacity(fields.len());
                for (name, value) in fields {
                    pairs.push(format!("{}:{}", Json::from(name.as_str()), value.to_json_text()?));
                }
                format!("{{{}}}", pairs.join(","))
            }
            Self::Arrow(_) => match self.clone().expanded()? {
                Self::Arrow(_) => return Err(self.lacks_json()),
                plain => plain.to_json_text()?,
            },
            Self::Bytes(_) | Self::Cell(_) => return Err(self.lacks_json()),
        })
    }

    /// The value that a text of JSON stands for. An object becomes a [`Struct`](Self::Struct).
    pub fn from_json_text(text: &str) -> Result<Self> {
        match serde_json::from_str(&quote_non_finite(text, r"\u0000\u0001")) {
            Ok(json) => Ok(from_json(json)),
            Err(why) => Err(Error::corrupt(format!("the value is not valid JSON: {why}"))),
        }
    }

    fn lacks_json(&self) -> Error {
        Error::invalid(format!("{} has no form in JSON", self.kind()))
    }

    /// This value of `feature`, with JSON text wherever that has `Json`. A text that `is_spelled`
    /// picks is JSON already.
    pub(crate) fn with_json_text(
        self,
        feature: &FeatureType,
        is_spelled: fn(&str) -> bool,
    ) -> Result<Self> {
        self.map_json(feature, &|value| match value {
            Self::Text(text) if is_spelled(&text) => Ok(Self::Text(text)),
            other => other.to_json_text().map(Self::Text),
        })
    }

    /// As [`with_json_text`](Self::with_json_text), for a caller who gives JSON text where they can.
    pub(crate) fn with_valid_json(self, feature: &FeatureType) -> Result<Self> {
        self.with_json_text(feature, is_json)
    }

    /// This value of `feature`, with each text of `Json` parsed.
    pub(crate) fn with_parsed_json(self, feature: &FeatureType) -> Result<Self> {
        self.map_json(feature, &|value| match value.expanded()? {
            Self::Text(text) => Self::from_json_text(&text),
            other => Ok(other),
        })
    }

    fn map_json(
        self,
        feature: &FeatureType,
        change: &dyn Fn(Self) -> Result<Self>,
    ) -> Result<Self> {
        if self.is_null() || !feature.has_json() {
            return Ok(self);
        }
        if feature.is_json() {
            return change(self);
        }
        Ok(match self.expanded()? {
            Self::List(items) if let Some(item) = feature.list_item() => Self::List(
                items
                    .into_iter()
                    .map(|value| value.map_json(item, change))
                    .collect::<Result<_>>()?,
            ),
            Self::Struct(mut fields) => {
                for (name, value) in &mut fields {
                    if let Some(field) = feature.struct_field(name) {
                        *value = std::mem::take(value).map_json(field, change)?;
                    }
                }
                Self::Struct(fields)
            }
            other => other,
        })
    }
}

fn from_json(json: Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => signed.into(),
            (_, Some(unsigned)) => unsigned.into(),
            _ => number.as_f64().into(),
        },
        Json::String(text) => match text.strip_prefix(NOT_FINITE).map(str::parse::<f64>) {
            Some(Ok(float)) => float.into(),
            _ => text.into(),
        },
        Json::Array(items) => Value::List(items.into_iter().map(from_json).collect()),
        Json::Object(fields) => {
            Value::Struct(fields.into_iter().map(|(key, json)| (key, from_json(json))).collect())
        }
    }
}
