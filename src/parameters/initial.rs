//! The values that a parameter starts with.
//!
//! Each parameter has a generator of its own, seeded with a hash of its name. Its values therefore
//! do not depend on which other parameters there are, or on their order.

use std::f64::consts::TAU;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::config::ParameterConfig;
use crate::base::{Error, Limits, Result, SplitMix64};
use crate::tensor::{Order, Tensor};

/// Values drawn before they are cast, so that a large parameter is never held as `f64`.
const BATCH_LEN: usize = 1 << 14;

/// Draws floats as the config says, from the seed and the name alone. Other types start at zero.
pub(super) fn draw(config: &ParameterConfig, seed: u64) -> Result<Tensor> {
    let info = config.info().clone();
    let dtype = config.info().dtype();
    info.check(&Limits::default())?;
    if !dtype.is_float() {
        return Tensor::zeros(info);
    }
    let (mean, scale) = if config.option::<bool>("initial_smart")? {
        (0.0, (config.fan_in() as f64).sqrt().recip())
    } else {
        (config.option("initial_mean")?, config.option("initial_std")?)
    };
    let sample = match config.option::<i32>("initial_strategy")? {
        0 => standard_normal,
        1 => uniform,
        other => {
            let why = format!("initial_strategy is 0 (normal) or 1 (uniform), not {other}");
            return Err(Error::invalid(why));
        }
    };
    let mut rng = SplitMix64(xxh3_64_with_seed(config.name().as_bytes(), seed));
    Tensor::build(info, Order::C, |out| {
        for batch in out.chunks_mut(BATCH_LEN * dtype.size()) {
            let count = batch.len() / dtype.size();
            let values = (0..count).map(|_| mean + scale * sample(&mut rng)).collect();
            batch.copy_from_slice(Tensor::from_vec([count], values)?.cast(dtype)?.data());
        }
        Ok(())
    })
}

/// A sample of the standard normal distribution, by the Box-Muller transform.
fn standard_normal(rng: &mut SplitMix64) -> f64 {
    let radius = (-2.0 * (1.0 - rng.fraction()).ln()).sqrt();
    radius * (TAU * rng.fraction()).cos()
}

/// A sample of the uniform distribution from -1 to 1.
fn uniform(rng: &mut SplitMix64) -> f64 {
    2.0 * rng.fraction() - 1.0
}
