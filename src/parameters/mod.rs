//! Named model parameters with their configs.
//!
//! A [`ParameterSet`] (`set`) holds tensors by name, each with a [`ParameterConfig`] (`config`)
//! that declares its type and shape. `initial` draws a parameter's first values from its config,
//! and `model` keeps the values in step with live [`Model`]s. A config is PaddlePaddle's protobuf
//! message: `wire` reads and writes its fields, `options` names them, and `json` gives them a serde
//! form. The files that hold a set belong to `format`.

mod config;
mod initial;
mod json;
mod model;
mod options;
mod set;
mod wire;

pub use config::ParameterConfig;
pub use model::Model;
pub use set::ParameterSet;
