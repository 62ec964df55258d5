//! Live models, and writes that reach all of them or none.
//!
//! A model has no transactions, so [`apply`] reads each old value before it writes the new one, and
//! writes the old values back if a step fails.

use crate::base::{Error, Result};
use crate::tensor::{Tensor, shape_text};

/// Something that holds parameters and may change them, such as a network in training.
///
/// ```
/// use std::sync::{Arc, Mutex};
/// use reelset::{Model, ParameterSet, Result, Tensor};
///
/// struct Bias(Mutex<Vec<f32>>);
///
/// impl Model for Bias {
///     fn shape(&self, name: &str) -> Result<Option<Vec<usize>>> {
///         Ok(if name == "bias" { Some(vec![2]) } else { None })
///     }
///
///     fn read(&self, _: &str) -> Result<Tensor> {
///         Tensor::from_vec([2], self.0.lock().unwrap().clone())
///     }
///
///     fn write(&self, _: &str, value: &Tensor) -> Result<()> {
///         *self.0.lock().unwrap() = value.to_vec()?;
///         Ok(())
///     }
/// }
///
/// let mut set = ParameterSet::from_tensors([
///     ("bias", Tensor::from_vec([2], vec![1f32, 2.0])?),
///     ("gain", Tensor::scalar(3f32)),
/// ])?;
/// let model = Arc::new(Bias(Mutex::new(vec![0.0; 2])));
/// assert_eq!(set.attach(model.clone())?, ["gain"]);
///
/// model.0.lock().unwrap()[0] += 0.5;
/// assert_eq!(set.get("bias")?.to_vec::<f32>()?, [1.5, 2.0]);
/// assert!(set.set("bias", Tensor::scalar(0f32)).is_err());
/// # Ok::<(), reelset::Error>(())
/// ```
pub trait Model: Send + Sync {
    /// The shape of a parameter, or `None` if the model lacks it.
    fn shape(&self, name: &str) -> Result<Option<Vec<usize>>>;

    /// A copy of a parameter that the model has.
    fn read(&self, name: &str) -> Result<Tensor>;

    /// Replaces a parameter that the model has. `value` has its shape, and the declared type.
    fn write(&self, name: &str, value: &Tensor) -> Result<()>;
}

/// One value on its way into one model.
pub(super) struct ModelUpdate<'a> {
    pub(super) model: &'a dyn Model,
    pub(super) name: &'a str,
    pub(super) value: Tensor,
}

/// Whether the model has this parameter. Having it in another shape is an error.
pub(super) fn has_parameter(model: &dyn Model, name: &str, shape: &[usize]) -> Result<bool> {
    match model.shape(name)? {
        Some(other) if other != shape => Err(Error::invalid(format!(
            "the parameter {name:?} has the shape {}, but {} in the model",
            shape_text(shape),
            shape_text(&other)
        ))),
        found => Ok(found.is_some()),
    }
}

/// Makes every update, or puts back what the models held before.
pub(super) fn apply(updates: &[ModelUpdate<'_>]) -> Result<()> {
    let mut old_values = Vec::new();
    let outcome = write_all(updates, &mut old_values);
    if outcome.is_err() {
        for (update, old_value) in updates.iter().zip(&old_values).rev() {
            // The first failure is the one to report.
            let _ = update.model.write(update.name, old_value);
        }
    }
    outcome
}

/// Makes updates until one fails, and keeps the old value of each one that it has begun.
fn write_all(updates: &[ModelUpdate<'_>], old_values: &mut Vec<Tensor>) -> Result<()> {
    for update in updates {
        old_values.push(update.model.read(update.name)?);
        update.model.write(update.name, &update.value)?;
    }
    Ok(())
}
