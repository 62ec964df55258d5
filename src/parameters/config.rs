//! [`ParameterConfig`], as a protobuf message and as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::wire::{self, Field, Wire};
use crate::base::{Error, Result};
use crate::tensor::{DType, TensorInfo, sizes_from_json};

const NAME: u32 = 1;
const SIZE: u32 = 2;
const DIMS: u32 = 9;
/// The field of a model's config that lists its parameters.
const MODEL_PARAMETERS: u32 = 3;
/// The JSON key for fields that have no key of their own, as base64 of their protobuf form.
const OTHER_FIELDS: &str = "other_fields";

/// The type of an option, with its default where that is not zero.
#[derive(Clone, Copy)]
enum Kind {
    Double(f64),
    Int(i32),
    Count,
    Flag,
    Text,
}

const OPTIONS: [(&str, u32, Kind); 20] = [
    ("learning_rate", 3, Kind::Double(1.0)),
    ("momentum", 4, Kind::Double(0.0)),
    ("initial_mean", 5, Kind::Double(0.0)),
    ("initial_std", 6, Kind::Double(0.01)),
    ("decay_rate", 7, Kind::Double(0.0)),
    ("decay_rate_l1", 8, Kind::Double(0.0)),
    ("device", 10, Kind::Int(-1)),
    ("initial_strategy", 11, Kind::Int(0)),
    ("initial_smart", 12, Kind::Flag),
    ("num_batches_regularization", 13, Kind::Int(1)),
    ("is_sparse", 14, Kind::Flag),
    ("format", 15, Kind::Text),
    ("sparse_remote_update", 16, Kind::Flag),
    ("gradient_clipping_threshold", 17, Kind::Double(0.0)),
    ("is_static", 18, Kind::Flag),
    ("para_id", 19, Kind::Count),
    ("need_compact", 21, Kind::Flag),
    ("sparse_update", 22, Kind::Flag),
    ("is_shared", 23, Kind::Flag),
    ("parameter_block_size", 24, Kind::Count),
];

impl Kind {
    fn default(self) -> Value {
        match self {
            Self::Double(value) => value.into(),
            Self::Int(value) => value.into(),
            Self::Count => 0.into(),
            Self::Flag => false.into(),
            Self::Text => "".into(),
        }
    }

    /// `None` for what JSON cannot hold, or what is not of this type.
    fn read(self, wire: &Wire) -> Option<Value> {
        match (self, wire) {
            (Self::Double(_), Wire::Fixed64(bytes)) => {
                Some(f64::from_le_bytes(*bytes)).filter(|value| value.is_finite()).map(Value::from)
            }
            (Self::Int(_), Wire::Varint(value)) => Some((*value as i32).into()),
            (Self::Count, Wire::Varint(value)) => Some((*value).into()),
            (Self::Flag, Wire::Varint(value)) => Some((*value != 0).into()),
            (Self::Text, Wire::Bytes(bytes)) => str::from_utf8(bytes).ok().map(Value::from),
            _ => None,
        }
    }

    fn write(self, value: &Value) -> Option<Wire> {
        Some(match self {
            Self::Double(_) => Wire::Fixed64(value.as_f64()?.to_le_bytes()),
            Self::Int(_) => Wire::Varint(i32::try_from(value.as_i64()?).ok()? as u64),
            Self::Count => Wire::Varint(value.as_u64()?),
            Self::Flag => Wire::Varint(value.as_bool()?.into()),
            Self::Text => Wire::Bytes(value.as_str()?.into()),
        })
    }
}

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
#[serde(try_from = "Form", into = "Form")]
pub struct ParameterConfig {
    name: String,
    info: TensorInfo,
    /// A config that gives only a size has the shape (1, size), and is written as it came.
    has_dims: bool,
    /// All but name, size and dims, by rising number.
    fields: Vec<Field>,
}

impl ParameterConfig {
    /// A parameter of type float32, with no option set.
    pub fn new(name: impl Into<String>, shape: impl Into<Vec<usize>>) -> Result<Self> {
        Ok(Self::of(name.into(), TensorInfo::new(DType::F32, shape)?))
    }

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
        let (number, kind) = find_option(name)?;
        let value = serde_json::to_value(value).map_err(Error::invalid)?;
        let refusal = || Error::invalid(format!("the option {name} cannot be {value}"));
        self.fields.retain(|(other, _)| *other != number);
        self.add([(number, kind.write(&value).ok_or_else(refusal)?)]);
        Ok(self)
    }

    fn add(&mut self, fields: impl IntoIterator<Item = Field>) {
        let is_other = |(number, _): &Field| ![NAME, SIZE, DIMS].contains(number);
        self.fields.extend(fields.into_iter().filter(is_other));
        self.fields.sort_by_key(|(number, _)| *number);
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
        let (number, kind) = find_option(name)?;
        let set = self.fields.iter().rfind(|(other, _)| *other == number);
        let value = set.map_or(kind.default(), |(_, wire)| kind.read(wire).unwrap_or_default());
        T::deserialize(value).map_err(|why| Error::invalid(format!("the option {name}: {why}")))
    }

    /// The number of inputs, by which `initial_smart` scales.
    pub(super) fn fan_in(&self) -> usize {
        self.shape().first().filter(|_| self.has_dims).copied().unwrap_or(self.info.count())
    }

    /// Reads Paddle's `ParameterConfig` message. Fields that are not known are kept.
    pub fn from_protobuf(message: &[u8]) -> Result<Self> {
        let fields = wire::decode(message)?;
        let (mut name, mut size, mut dims) = (None, None, Vec::new());
        for field in &fields {
            match field {
                (NAME, Wire::Bytes(text)) => name = str::from_utf8(text).ok(),
                (SIZE, Wire::Varint(value)) => size = Some(*value as usize),
                (DIMS, Wire::Varint(value)) => dims.push(*value as usize),
                (DIMS, Wire::Bytes(packed)) => {
                    let mut rest = packed.as_slice();
                    while !rest.is_empty() {
                        dims.push(wire::varint(&mut rest)? as usize);
                    }
                }
                _ => {}
            }
        }
        let (Some(name), Some(size)) = (name, size) else {
            return Err(Error::corrupt("the config is incomplete: it needs a name and a size"));
        };
        let mut config = Self::sized(name, (!dims.is_empty()).then_some(dims), Some(size))?;
        config.add(fields);
        Ok(config)
    }

    fn sized(name: &str, dims: Option<Vec<usize>>, size: Option<usize>) -> Result<Self> {
        let has_dims = dims.is_some();
        let shape = dims.or(size.map(|size| vec![1, size]));
        let shape = shape.ok_or_else(|| Error::invalid(format!("{name:?} needs a shape")))?;
        let config = Self { has_dims, ..Self::new(name, shape)? };
        match size {
            Some(size) if size != config.info.count() => Err(Error::corrupt(format!(
                "the dims {:?} of {name:?} disagree with its size, {size}",
                config.shape()
            ))),
            _ => Ok(config),
        }
    }

    /// The configs that Paddle's `ModelConfig` message lists.
    #[doc(hidden)]
    pub fn from_model_protobuf(message: &[u8]) -> Result<Vec<Self>> {
        let config = |field: Field| match field {
            (MODEL_PARAMETERS, Wire::Bytes(message)) => Some(Self::from_protobuf(&message)),
            _ => None,
        };
        wire::decode(message)?.into_iter().filter_map(config).collect()
    }

    /// Paddle's `ParameterConfig` message, which has no place for the type.
    pub fn to_protobuf(&self) -> Vec<u8> {
        let mut fields = self.fields.clone();
        fields.push((NAME, Wire::Bytes(self.name.clone().into())));
        fields.push((SIZE, Wire::Varint(self.info.count() as u64)));
        if self.has_dims {
            fields.extend(self.shape().iter().map(|len| (DIMS, Wire::Varint(*len as u64))));
        }
        wire::encode(fields)
    }
}

fn find_option(name: &str) -> Result<(u32, Kind)> {
    let found = OPTIONS.iter().find(|(known, ..)| *known == name);
    found.map(|(_, number, kind)| (*number, *kind)).ok_or_else(|| {
        let known = OPTIONS.map(|(name, ..)| name).join(", ");
        Error::invalid(format!("a parameter has no option {name:?}; there are {known}"))
    })
}

/// The serde form.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Form(Map<String, Value>);

impl From<ParameterConfig> for Form {
    fn from(config: ParameterConfig) -> Self {
        let extent = match config.has_dims {
            true => ("shape", config.shape().into()),
            false => ("size", config.info.count().into()),
        };
        let dtype = config.info.dtype().to_string();
        let basics = [("name", config.name.into()), extent, ("dtype", dtype.into())];
        let mut map: Map<_, _> =
            basics.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let mut others = Vec::new();
        for (number, wire) in config.fields {
            let known = OPTIONS.iter().find(|(_, known, _)| *known == number);
            match known.and_then(|(name, _, kind)| Some((name, kind.read(&wire)?))) {
                Some((name, value)) => drop(map.insert((*name).into(), value)),
                None => others.push((number, wire)),
            }
        }
        if !others.is_empty() {
            map.insert(OTHER_FIELDS.into(), BASE64_STANDARD.encode(wire::encode(others)).into());
        }
        Self(map)
    }
}

impl TryFrom<Form> for ParameterConfig {
    type Error = Error;

    fn try_from(Form(mut map): Form) -> Result<Self> {
        fn take<T: DeserializeOwned>(map: &mut Map<String, Value>, key: &str) -> Result<Option<T>> {
            let value = map.remove(key).map(serde_json::from_value).transpose();
            value.map_err(|why| Error::invalid(format!("a config's {key} is not valid: {why}")))
        }
        let name: Option<String> = take(&mut map, "name")?;
        let name = name.ok_or_else(|| Error::invalid("a parameter's config needs a name"))?;
        let dims = map.remove("shape").or_else(|| map.remove("dims"));
        let dims = dims.as_ref().map(sizes_from_json).transpose()?;
        let mut config = Self::sized(&name, dims, take(&mut map, "size")?)?
            .with_dtype(take(&mut map, "dtype")?.unwrap_or(DType::F32))?;
        if let Some(others) = take::<String>(&mut map, OTHER_FIELDS)? {
            config.add(wire::decode(&BASE64_STANDARD.decode(others).map_err(Error::invalid)?)?);
        }
        map.into_iter().try_fold(config, |config, (name, value)| config.with_option(&name, value))
    }
}
