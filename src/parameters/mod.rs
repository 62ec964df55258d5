//! Named model parameters with their configs.

mod config;
mod initial;
mod model;
mod set;
mod wire;

pub use config::ParameterConfig;
pub use model::Model;
pub use set::ParameterSet;
