//! [`ParameterConfig`], and its protobuf message.
//!
//! The name and the shape are taken out of the message. Every other field stays in its wire form,
//! known or not, and is decoded when its option is asked for. A config from Paddle is therefore
//! written back with all that it held.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::json::ConfigMap;
use super::options::ConfigOption;
use super::wire::{self, WireField, WireValue};
use crate::base::{Error, Result};
use crate::tensor::{DType, TensorInfo};

// The numbers of the fields that are not options.
const NAME: u32 = 1;
const SIZE: u32 = 2;
const DIMS: u32 = 9;
/// The field of a model's config that lists its parameters.
const MODEL_PARAMETERS: u32 = 3;

/// A parameter's name, type and shape, with the options of PaddlePaddle's `ParameterConfig`.
///
/// Its serde form is a map of `name`, `shape`, `dtype` and the options that are set.
///
/// ```
/// use reelset::ParameterConfig;
///
/// let config = ParameterConfig::new("fc.w", [13, 1])?.with_option("initial_std", 0.5)?;
/// assert_eq!(config.option::<f64>("initial_std")?, 0.5);
/// assert_eq!(config.option::<f64>("learning_rate")?, 1.0);
/// assert_eq!(ParameterConfig::from_protobuf(&config.to_protobuf())?, config);
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "ConfigMap", into = "ConfigMap")]
pub struct ParameterConfig {
    name: String,
    info: TensorInfo,
    /// A config that gives only a size has the shape (1, size), and is written as it came.
    pub(super) has_dims: bool,
    /// The fields other than name, size and dims, by rising number.
    pub(super) fields: Vec<WireField>,
}

impl ParameterConfig {
    /// A parameter of type float32, with no option set.
    pub fn new(name: impl Into<String>, shape: impl Into<Vec<usize>>) -> Result<Self> {
        Ok(Self::of(name.into(), TensorInfo::new(DType::F32, shape)?))
    }

    /// A parameter of this type and shape, with no option set.
    pub(crate) fn of(name: String, info: TensorInfo) -> Self {
        Self { name, info, has_dims: true, fields: Vec::new() }
    }

    /// Sets the type that values are cast to.
    pub fn with_dtype(self, dtype: DType) -> Result<Self> {
        let info = TensorInfo::new(dtype, self.shape())?;
        Ok(self.with_info(info))
    }

    pub(crate) fn with_name(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub(crate) fn with_info(self, info: TensorInfo) -> Self {
        Self { has_dims: self.has_dims || info.shape() != self.shape(), info, ..self }
    }

    /// Sets an option by its name in Paddle, such as `learning_rate` or `initial_std`.
    pub fn with_option(mut self, name: &str, value: impl Serialize) -> Result<Self> {
        let option = ConfigOption::named(name)?;
        let json = serde_json::to_value(value).map_err(Error::invalid)?;
        let Some(value) = option.encode(&json) else {
            return Err(Error::invalid(format!("the option {name} cannot be {json}")));
        };
        self.fields.retain(|field| field.number != option.number);
        self.add_fields([WireField { number: option.number, value }]);
        Ok(self)
    }

    /// Keeps these fields, except for those that the name and the shape stand for.
    pub(super) fn add_fields(&mut self, fields: impl IntoIterator<Item = WireField>) {
        for field in fields {
            if !matches!(field.number, NAME | SIZE | DIMS) {
                self.fields.push(field);
            }
        }
        self.fields.sort_by_key(|field| field.number);
    }

    /// The parameter's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type and shape.
    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    /// Its shape.
    pub fn shape(&self) -> &[usize] {
        self.info.shape()
    }

    /// The value of an option, or its default.
    pub fn option<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let option = ConfigOption::named(name)?;
        // In protobuf, the last value of a field wins.
        let value = match self.fields.iter().rfind(|field| field.number == option.number) {
            Some(field) => option.decode(&field.value).unwrap_or_default(),
            None => option.default_value(),
        };
        T::deserialize(value).map_err(|why| Error::invalid(format!("the option {name}: {why}")))
    }

    /// The number of inputs, by which `initial_smart` scales.
    pub(super) fn fan_in(&self) -> usize {
        match self.shape().first() {
            Some(&inputs) if self.has_dims => inputs,
            _ => self.info.count(),
        }
    }

    /// Reads Paddle's `ParameterConfig` message. Fields that are not known are kept.
    pub fn from_protobuf(message: &[u8]) -> Result<Self> {
        let fields = wire::decode(message)?;
        let mut name = None;
        let mut size = None;
        let mut dims = Vec::new();
        for field in &fields {
            match (field.number, &field.value) {
                (NAME, WireValue::Bytes(text)) => name = str::from_utf8(text).ok(),
                (SIZE, WireValue::Varint(value)) => size = Some(*value as usize),
                (DIMS, WireValue::Varint(value)) => dims.push(*value as usize),
                (DIMS, WireValue::Bytes(packed)) => {
                    let mut rest = packed.as_slice();
                    while !rest.is_empty() {
                        dims.push(wire::take_varint(&mut rest)? as usize);
                    }
                }
                _ => {}
            }
        }
        let (Some(name), Some(size)) = (name, size) else {
            return Err(Error::corrupt("the config is incomplete: it needs a name and a size"));
        };
        let dims = if dims.is_empty() { None } else { Some(dims) };
        let mut config = Self::from_dims_or_size(name, dims, Some(size))?;
        config.add_fields(fields);
        Ok(config)
    }

    /// A float32 parameter with these dims, or of this size. If both are given, they must agree.
    pub(super) fn from_dims_or_size(
        name: &str,
        dims: Option<Vec<usize>>,
        size: Option<usize>,
    ) -> Result<Self> {
        let has_dims = dims.is_some();
        let shape = match (dims, size) {
            (Some(dims), _) => dims,
            (None, Some(size)) => vec![1, size],
            (None, None) => return Err(Error::invalid(format!("{name:?} needs a shape"))),
        };
        let config = Self { has_dims, ..Self::new(name, shape)? };
        if let Some(size) = size
            && size != config.info.count()
        {
            let dims = config.shape();
            let why = format!("the dims {dims:?} of {name:?} disagree with its size, {size}");
            return Err(Error::corrupt(why));
        }
        Ok(config)
    }

    /// The configs that Paddle's `ModelConfig` message lists.
    #[doc(hidden)]
    pub fn from_model_protobuf(message: &[u8]) -> Result<Vec<Self>> {
        let mut configs = Vec::new();
        for field in wire::decode(message)? {
            if let (MODEL_PARAMETERS, WireValue::Bytes(message)) = (field.number, field.value) {
                configs.push(Self::from_protobuf(&message)?);
            }
        }
        Ok(configs)
    }

    /// Paddle's `ParameterConfig` message, which has no field for the type.
    pub fn to_protobuf(&self) -> Vec<u8> {
        let mut fields = self.fields.clone();
        fields.push(WireField { number: NAME, value: WireValue::Bytes(self.name.clone().into()) });
        fields.push(WireField { number: SIZE, value: WireValue::Varint(self.info.count() as u64) });
        if self.has_dims {
            for &len in self.shape() {
                fields.push(WireField { number: DIMS, value: WireValue::Varint(len as u64) });
            }
        }
        wire::encode(fields)
    }
}
