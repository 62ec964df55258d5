//! The values that a parameter starts with.

use std::f64::consts::TAU;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::config::ParameterConfig;
use crate::base::{Error, Limits, Result, SplitMix64};
use crate::tensor::{DType, Order, Tensor};

/// Values drawn before they are cast, so that a large parameter is never held as `f64`.
const BATCH: usize = 1 << 14;

/// Draws floats as the config says, from the seed and the name alone. Other types start at zero.
pub(super) fn draw(config: &ParameterConfig, seed: u64) -> Result<Tensor> {
    let (info, dtype): (_, &DType) = (config.info().clone(), config.info().dtype());
    info.check(&Limits::default())?;
    if !dtype.is_float() {
        return Tensor::zeros(info);
    }
    let (mean, spread) = match config.option::<bool>("initial_smart")? {
        true => (0.0, (config.fan_in() as f64).sqrt().recip()),
        false => (config.option("initial_mean")?, config.option("initial_std")?),
    };
    let standard: fn(&mut SplitMix64) -> f64 = match config.option::<i32>("initial_strategy")? {
        0 => |rng| (-2.0 * (1.0 - rng.fraction()).ln()).sqrt() * (TAU * rng.fraction()).cos(),
        1 => |rng| 2.0 * rng.fraction() - 1.0,
        other => {
            let why = format!("initial_strategy is 0 (normal) or 1 (uniform), not {other}");
            return Err(Error::invalid(why));
        }
    };
    let mut rng = SplitMix64(xxh3_64_with_seed(config.name().as_bytes(), seed));
    Tensor::build(info, Order::C, |out| {
        out.chunks_mut(BATCH * dtype.size()).try_for_each(|batch| {
            let count = batch.len() / dtype.size();
            let values = (0..count).map(|_| mean + spread * standard(&mut rng)).collect();
            batch.copy_from_slice(Tensor::from_vec([count], values)?.cast(dtype)?.data());
            Ok(())
        })
    })
}
