//! `fixedscaleoffset`, `quantize` and `astype`: filters that give up precision.
//!
//! The arithmetic is done in `f64`, but each step is rounded to the array's own type as NumPy's is,
//! so that the bytes equal those of numcodecs.

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::typed::{ConfigDType, FilterTypes, StorageCast, map_as_f64};
use super::{Codec, check_range};
use crate::base::{Error, Result};
use crate::tensor::{DType, Tensor, round_to};

/// Stores `round((x - offset) * scale)`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FixedScaleOffset {
    offset: Number,
    scale: Number,
    #[serde(flatten)]
    types: FilterTypes,
}

impl FixedScaleOffset {
    /// NumPy takes Python's numbers in the precision of the array beside them.
    fn offset_and_scale(&self, dtype: &DType) -> [f64; 2] {
        [&self.offset, &self.scale]
            .map(|number| round_to(dtype, number.as_f64().unwrap_or(f64::NAN)))
    }
}

impl Codec for FixedScaleOffset {
    described_as!("fixedscaleoffset");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let cast = self.types.cast();
        let values = cast.input(buffer)?;
        let round = |x| round_to(cast.values, x);
        let [offset, scale] = self.offset_and_scale(cast.values);
        if scale == 0.0 {
            return Err(Error::invalid("its scale cannot be 0"));
        }
        let shifted = match self.offset.as_i64() {
            // Large integers would lose their low bits as floats.
            Some(offset) if *cast.values == DType::I64 => {
                let shift = |x: &i64| (i128::from(*x) - i128::from(offset)) as f64;
                Tensor::from_vec([values.len()], values.values()?.iter().map(shift).collect())?
            }
            _ => map_as_f64(&values, |x| round(x - offset))?,
        };
        let scaled = map_as_f64(&shifted, |x| round(x * scale).round_ties_even())?;
        refuse_overflow(&values, &scaled, cast)?;
        cast.store(&scaled)
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let cast = self.types.cast();
        let [offset, scale] = self.offset_and_scale(cast.stored);
        let round = |x| round_to(cast.stored, x);
        let stored = cast.stored_values(&buffer, max_size)?;
        map_as_f64(&stored, |y| round(round(y / scale) + offset))?.cast(cast.values)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        self.types.cast().max_encoded_size(size)
    }
}

/// Scaling in a narrow float can make a number infinite.
fn refuse_overflow(values: &Tensor, scaled: &Tensor, cast: StorageCast<'_>) -> Result<()> {
    if count_finite(values)? != count_finite(scaled)? {
        return Err(cast.does_not_fit());
    }
    Ok(())
}

fn count_finite(tensor: &Tensor) -> Result<usize> {
    Ok(tensor.cast(&DType::F64)?.values::<f64>()?.iter().filter(|x| x.is_finite()).count())
}

/// Rounds floats to a power of two that keeps `digits` decimal places.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Quantize {
    digits: i32,
    #[serde(flatten)]
    types: FilterTypes,
}

impl Codec for Quantize {
    described_as!("quantize");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let cast = self.types.cast();
        if !cast.values.is_float() || !cast.stored.is_float() {
            return Err(Error::invalid("its dtype and astype must be floats"));
        }
        let values = cast.input(buffer)?;
        let round = |x| round_to(cast.values, x);
        let digits = f64::from(check_range("digits", self.digits, -300..=300)?);
        let scale = round((digits * std::f64::consts::LOG2_10).ceil().exp2());
        let rounded = map_as_f64(&values, |x| round(round(scale * x).round_ties_even() / scale))?;
        refuse_overflow(&values, &rounded, cast)?;
        cast.store(&rounded)
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        let cast = self.types.cast();
        cast.stored_values(&buffer, max_size)?.cast(cast.values)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        self.types.cast().max_encoded_size(size)
    }
}

/// Stores the values as another type.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct AsType {
    encode_dtype: ConfigDType,
    decode_dtype: ConfigDType,
}

impl AsType {
    fn cast(&self) -> StorageCast<'_> {
        StorageCast { values: &self.decode_dtype.dtype, stored: &self.encode_dtype.dtype }
    }
}

impl Codec for AsType {
    described_as!("astype");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        self.cast().store(&self.cast().input(buffer)?)
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        self.cast().stored_values(&buffer, max_size)?.cast(self.cast().values)
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        self.cast().max_encoded_size(size)
    }
}
