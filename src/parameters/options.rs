//! The options of PaddlePaddle's `ParameterConfig` message.
//!
//! A config keeps its options as raw protobuf fields. The table here gives each field number its
//! name, type and default, and converts its value to and from JSON.

use serde_json::Value as Json;

use super::wire::WireValue;
use crate::base::{Error, Result};

/// One optional field of the message.
pub(super) struct ConfigOption {
    pub(super) name: &'static str,
    pub(super) number: u32,
    value_type: OptionType,
}

/// The protobuf type of an option, with its default where that is not always zero.
#[derive(Clone, Copy)]
enum OptionType {
    Double(f64),
    Int32(i32),
    UInt64,
    Bool,
    String,
}

static OPTIONS: [ConfigOption; 20] = [
    ConfigOption::new("learning_rate", 3, OptionType::Double(1.0)),
    ConfigOption::new("momentum", 4, OptionType::Double(0.0)),
    ConfigOption::new("initial_mean", 5, OptionType::Double(0.0)),
    ConfigOption::new("initial_std", 6, OptionType::Double(0.01)),
    ConfigOption::new("decay_rate", 7, OptionType::Double(0.0)),
    ConfigOption::new("decay_rate_l1", 8, OptionType::Double(0.0)),
    ConfigOption::new("device", 10, OptionType::Int32(-1)),
    ConfigOption::new("initial_strategy", 11, OptionType::Int32(0)),
    ConfigOption::new("initial_smart", 12, OptionType::Bool),
    ConfigOption::new("num_batches_regularization", 13, OptionType::Int32(1)),
    ConfigOption::new("is_sparse", 14, OptionType::Bool),
    ConfigOption::new("format", 15, OptionType::String),
    ConfigOption::new("sparse_remote_update", 16, OptionType::Bool),
    ConfigOption::new("gradient_clipping_threshold", 17, OptionType::Double(0.0)),
    ConfigOption::new("is_static", 18, OptionType::Bool),
    ConfigOption::new("para_id", 19, OptionType::UInt64),
    ConfigOption::new("need_compact", 21, OptionType::Bool),
    ConfigOption::new("sparse_update", 22, OptionType::Bool),
    ConfigOption::new("is_shared", 23, OptionType::Bool),
    ConfigOption::new("parameter_block_size", 24, OptionType::UInt64),
];

impl ConfigOption {
    const fn new(name: &'static str, number: u32, value_type: OptionType) -> Self {
        Self { name, number, value_type }
    }

    /// The option of this name, or an error that lists the options.
    pub(super) fn named(name: &str) -> Result<&'static Self> {
        if let Some(option) = OPTIONS.iter().find(|option| option.name == name) {
            return Ok(option);
        }
        let known = OPTIONS.each_ref().map(|option| option.name).join(", ");
        Err(Error::invalid(format!("a parameter has no option {name:?}; there are {known}")))
    }

    pub(super) fn numbered(number: u32) -> Option<&'static Self> {
        OPTIONS.iter().find(|option| option.number == number)
    }

    pub(super) fn default_value(&self) -> Json {
        match self.value_type {
            OptionType::Double(value) => value.into(),
            OptionType::Int32(value) => value.into(),
            OptionType::UInt64 => 0.into(),
            OptionType::Bool => false.into(),
            OptionType::String => "".into(),
        }
    }

    /// Gives `None` for a value that is not of this option's type, or that JSON cannot hold.
    pub(super) fn decode(&self, value: &WireValue) -> Option<Json> {
        match (self.value_type, value) {
            (OptionType::Double(_), WireValue::Fixed64(bytes)) => {
                let value = f64::from_le_bytes(*bytes);
                if value.is_finite() { Some(value.into()) } else { None }
            }
            (OptionType::Int32(_), WireValue::Varint(value)) => Some((*value as i32).into()),
            (OptionType::UInt64, WireValue::Varint(value)) => Some((*value).into()),
            (OptionType::Bool, WireValue::Varint(value)) => Some((*value != 0).into()),
            (OptionType::String, WireValue::Bytes(text)) => Some(str::from_utf8(text).ok()?.into()),
            _ => None,
        }
    }

    /// Gives `None` for a value that is not of this option's type.
    pub(super) fn encode(&self, value: &Json) -> Option<WireValue> {
        Some(match self.value_type {
            OptionType::Double(_) => WireValue::Fixed64(value.as_f64()?.to_le_bytes()),
            OptionType::Int32(_) => WireValue::Varint(i32::try_from(value.as_i64()?).ok()? as u64),
            OptionType::UInt64 => WireValue::Varint(value.as_u64()?),
            OptionType::Bool => WireValue::Varint(value.as_bool()?.into()),
            OptionType::String => WireValue::Bytes(value.as_str()?.into()),
        })
    }
}
