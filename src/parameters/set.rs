//! [`ParameterSet`]: named tensors that can follow live models.
//!
//! A parameter's value comes from the first attached model that has its name. If none has, it comes
//! from the parameter's own source, which is a tensor in memory or a read from a file. Values are
//! checked against the declared shape and cast to the declared type, both going in and coming out.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;

use super::config::ParameterConfig;
use super::initial;
use super::model::{self, Model, ModelUpdate};
use crate::base::{Error, Result};
use crate::tensor::{DType, DTypeKind, Tensor, TensorInfo, shape_text};

/// Gives a parameter's value, from memory or from its bytes in a file.
type ValueSource = Arc<dyn Fn() -> Result<Tensor> + Send + Sync>;

/// Named tensors in order, each with its config, that can follow live [`Model`]s.
///
/// A set that was opened from a file reads each tensor when it is asked for. Clones share the
/// attached models.
///
/// ```
/// use reelset::{DType, ParameterConfig, ParameterSet, Tensor};
///
/// let configs = [ParameterConfig::new("w", [2, 2])?, ParameterConfig::new("b", [2])?];
/// let mut set = ParameterSet::from_configs(configs, 7)?;
/// set.set("b", Tensor::from_vec([2], vec![1i64, 2])?)?;
/// assert_eq!(set.get("b")?.to_vec::<f32>()?, [1.0, 2.0]);
/// assert_eq!(set.names().collect::<Vec<_>>(), ["w", "b"]);
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct ParameterSet {
    parameters: IndexMap<String, Parameter>,
    models: Vec<Arc<dyn Model>>,
    state_layout: Option<Arc<str>>,
}

#[derive(Clone)]
struct Parameter {
    config: ParameterConfig,
    /// The value for as long as no model has the name.
    source: ValueSource,
    /// The file has it in a type that is unknown. Its config then has only its name.
    unsupported: Option<Error>,
}

fn in_memory(value: Tensor) -> ValueSource {
    Arc::new(move || Ok(value.clone()))
}

impl ParameterSet {
    /// A set with no parameters.
    pub fn new() -> Self {
        Self::default()
    }

    /// Draws each float parameter as its config's `initial_*` options say; others start at zero.
    /// The values depend on the seed and the name alone.
    pub fn from_configs(
        configs: impl IntoIterator<Item = ParameterConfig>,
        seed: u64,
    ) -> Result<Self> {
        let mut set = Self::new();
        for config in configs {
            let value =
                initial::draw(&config, seed).map_err(|error| in_parameter(error, &config))?;
            set.insert(config, value)?;
        }
        Ok(set)
    }

    /// [`from_configs`](Self::from_configs) for the parameters of Paddle's `ModelConfig` message.
    pub fn from_model_config(message: &[u8], seed: u64) -> Result<Self> {
        Self::from_configs(ParameterConfig::from_model_protobuf(message)?, seed)
    }

    /// Declares each parameter with the type and shape of its tensor.
    pub fn from_tensors(
        tensors: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
    ) -> Result<Self> {
        let mut set = Self::new();
        for (name, value) in tensors {
            let config = ParameterConfig::of(name.into(), value.info().clone());
            set.insert(config.with_dtype(value.dtype().to_standard())?, value)?;
        }
        Ok(set)
    }

    /// Adds a parameter, as [`set`](Self::set) would store it. A duplicate name is an error.
    pub fn insert(&mut self, config: ParameterConfig, value: Tensor) -> Result<()> {
        self.refuse_duplicate(config.name())?;
        let value = self.write_to_models(&config, value)?;
        self.insert_unread(config, in_memory(value))
    }

    /// Adds a parameter whose value is read each time that it is asked for.
    pub(crate) fn insert_unread(
        &mut self,
        config: ParameterConfig,
        source: ValueSource,
    ) -> Result<()> {
        self.refuse_duplicate(config.name())?;
        self.parameters
            .insert(config.name().to_owned(), Parameter { config, source, unsupported: None });
        Ok(())
    }

    /// Adds a name whose every use gives this error.
    pub(crate) fn insert_unsupported(&mut self, name: &str, error: Error) -> Result<()> {
        let nothing = TensorInfo::new(DType::of(DTypeKind::Opaque(0)), [0])?;
        let config = ParameterConfig::of(name.to_owned(), nothing.clone());
        self.insert_unread(config, in_memory(Tensor::zeros(nothing)?))?;
        self.parameters[name].unsupported = Some(error);
        Ok(())
    }

    /// The JSON by which Python nests these arrays among other values. It is carried, not read.
    #[doc(hidden)]
    pub fn state_layout(&self) -> Option<&str> {
        self.state_layout.as_deref()
    }

    /// The [`state_layout`](Self::state_layout), if it holds more than the arrays do.
    #[doc(hidden)]
    pub fn nested_layout(&self) -> Option<&str> {
        self.state_layout().filter(|layout| Self::is_nested_layout(layout))
    }

    /// A flat layout only says which of Python's types each array was made from.
    pub(crate) fn is_nested_layout(layout: &str) -> bool {
        !layout.starts_with(r#"{"flat":"#)
    }

    /// Sets the [`state_layout`](Self::state_layout).
    #[doc(hidden)]
    pub fn set_state_layout(&mut self, layout: &str) {
        self.state_layout = Some(layout.into());
    }

    fn refuse_duplicate(&self, name: &str) -> Result<()> {
        if self.contains(name) {
            return Err(Error::invalid(format!("duplicate parameter name {name:?}")));
        }
        Ok(())
    }

    /// The number of parameters.
    pub fn len(&self) -> usize {
        self.parameters.len()
    }

    /// Whether there are no parameters.
    pub fn is_empty(&self) -> bool {
        self.parameters.is_empty()
    }

    /// The names, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.parameters.keys().map(String::as_str)
    }

    /// Whether there is a parameter of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.parameters.contains_key(name)
    }

    /// The configs, in order.
    pub fn configs(&self) -> impl ExactSizeIterator<Item = &ParameterConfig> {
        self.parameters.values().map(|parameter| &parameter.config)
    }

    /// One parameter's config.
    pub fn config(&self, name: &str) -> Result<&ParameterConfig> {
        Ok(&self.find(name)?.config)
    }

    /// One parameter's shape.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(self.config(name)?.shape())
    }

    /// Each name with its value, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<(&str, Tensor)>> {
        self.names().map(|name| Ok((name, self.get(name)?)))
    }

    /// The value in the declared type: a copy from the first model that has the name, if any does.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        let Parameter { config, source, .. } = self.find(name)?;
        for model in &self.models {
            if model::has_parameter(&**model, name, config.shape())? {
                return conform(config, model.read(name)?);
            }
        }
        conform(config, source()?)
    }

    /// Casts `value` to the declared type and stores it: in every model that has the name, or,
    /// if one of them fails, in none.
    pub fn set(&mut self, name: &str, value: Tensor) -> Result<()> {
        let value = self.write_to_models(self.config(name)?, value)?;
        self.parameters[name].source = in_memory(value);
        Ok(())
    }

    /// Copies the present values into `model`, which `get` and `set` reach from then on, and
    /// returns the names that it lacks. After a failure the model is as it was, and not attached.
    pub fn attach(&mut self, model: Arc<dyn Model>) -> Result<Vec<String>> {
        let mut updates = Vec::new();
        let mut skipped = Vec::new();
        for name in self.parameters.keys() {
            if model::has_parameter(&*model, name, self.shape(name)?)? {
                updates.push(ModelUpdate { model: &*model, name, value: self.get(name)? });
            } else {
                skipped.push(name.clone());
            }
        }
        model::apply(&updates)?;
        drop(updates);
        self.models.push(model);
        Ok(skipped)
    }

    /// The present values in memory, tied to no model and no file.
    pub fn snapshot(&self) -> Result<Self> {
        let mut copy = Self { state_layout: self.state_layout.clone(), ..Self::new() };
        for config in self.configs() {
            copy.insert(config.clone(), self.get(config.name())?)?;
        }
        Ok(copy)
    }

    fn find(&self, name: &str) -> Result<&Parameter> {
        let missing = || Error::not_found(format!("there is no parameter {name:?}"));
        let parameter = self.parameters.get(name).ok_or_else(missing)?;
        match &parameter.unsupported {
            Some(error) => Err(error.clone()),
            None => Ok(parameter),
        }
    }

    /// Writes a value to the models that have its name, and gives it back in the declared type.
    fn write_to_models(&self, config: &ParameterConfig, value: Tensor) -> Result<Tensor> {
        let name = config.name();
        let value = conform(config, value)?;
        let mut updates = Vec::new();
        for model in &self.models {
            if model::has_parameter(&**model, name, config.shape())? {
                updates.push(ModelUpdate { model: &**model, name, value: value.clone() });
            }
        }
        model::apply(&updates)?;
        Ok(value)
    }
}

/// Casts a value to the declared type, and refuses one of another shape.
fn conform(config: &ParameterConfig, value: Tensor) -> Result<Tensor> {
    if value.shape() != config.shape() {
        let (declared, given) = (shape_text(config.shape()), shape_text(value.shape()));
        let why = format!("its shape is {declared}, but the value's is {given}");
        return Err(in_parameter(Error::invalid(why), config));
    }
    value.cast(config.info().dtype()).map_err(|error| in_parameter(error, config))
}

fn in_parameter(error: Error, config: &ParameterConfig) -> Error {
    error.during(format_args!("parameter {:?}", config.name()))
}

impl fmt::Debug for ParameterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.configs().map(|config| (config.name(), config.info().to_string()));
        f.debug_map().entries(entries).finish()
    }
}
