//! The serde form of a [`ParameterConfig`].
//!
//! It is one flat map: `name`, then `shape` or `size`, then `dtype`, then each option that is set.
//! Protobuf fields that have no name, or whose value JSON cannot hold, go together under one more
//! key, so that a config loses nothing on its way through JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::config::ParameterConfig;
use super::options::ConfigOption;
use super::wire;
use crate::base::{Error, Result};
use crate::tensor::{DType, sizes_from_json};

/// The key for fields that have no key of their own, as base64 of their protobuf form.
const OTHER_FIELDS: &str = "other_fields";

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct ConfigMap(Map<String, Json>);

impl From<ParameterConfig> for ConfigMap {
    fn from(config: ParameterConfig) -> Self {
        let mut map = Map::new();
        map.insert("name".into(), config.name().into());
        if config.has_dims {
            map.insert("shape".into(), config.shape().into());
        } else {
            map.insert("size".into(), config.info().count().into());
        }
        map.insert("dtype".into(), config.info().dtype().to_string().into());

        let mut others = Vec::new();
        for field in config.fields {
            if let Some(option) = ConfigOption::numbered(field.number)
                && let Some(value) = option.decode(&field.value)
            {
                map.insert(option.name.into(), value);
            } else {
                others.push(field);
            }
        }
        if !others.is_empty() {
            map.insert(OTHER_FIELDS.into(), BASE64_STANDARD.encode(wire::encode(others)).into());
        }
        Self(map)
    }
}

impl TryFrom<ConfigMap> for ParameterConfig {
    type Error = Error;

    fn try_from(mut map: ConfigMap) -> Result<Self> {
        let Some(name) = map.take::<String>("name")? else {
            return Err(Error::invalid("a parameter's config needs a name"));
        };
        let dims = match map.0.remove("shape").or_else(|| map.0.remove("dims")) {
            Some(dims) => Some(sizes_from_json(&dims)?),
            None => None,
        };
        let mut config = Self::from_dims_or_size(&name, dims, map.take("size")?)?;
        config = config.with_dtype(map.take("dtype")?.unwrap_or(DType::F32))?;
        if let Some(others) = map.take::<String>(OTHER_FIELDS)? {
            let message = BASE64_STANDARD.decode(others).map_err(Error::invalid)?;
            config.add_fields(wire::decode(&message)?);
        }
        // Every key that is left must be an option.
        for (name, value) in map.0 {
            config = config.with_option(&name, value)?;
        }
        Ok(config)
    }
}

impl ConfigMap {
    /// Removes a key and reads its value.
    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        let Some(value) = self.0.remove(key) else { return Ok(None) };
        match serde_json::from_value(value) {
            Ok(value) => Ok(Some(value)),
            Err(why) => Err(Error::invalid(format!("a config's {key} is not valid: {why}"))),
        }
    }
}
