//! Choosing the shapes of chunks and shards.
//!
//! Lengths are asked for along the first axes, and the others span the array. Where none are asked
//! for, the first axes are cut, so that rows are cheap to slice.

use crate::base::{Error, Result};
use crate::tensor::{DType, shape_text};

const DEFAULT_CHUNK_BYTES: usize = 1 << 20;
/// How far from the default a chunk's length should go in order to divide its shard.
const MAX_FACTOR: usize = 4;

/// The lengths asked for, or else cuts that are as even as they can be.
pub(super) fn chunk_shape(shape: &[usize], dtype: &DType, asked: &[usize]) -> Result<Vec<usize>> {
    let chunk = with_first_axes(shape, asked, "chunk")?;
    if !asked.is_empty() {
        return Ok(chunk);
    }
    Ok(cut_to_default_size(chunk, dtype, |_, len, parts| len.div_ceil(parts)))
}

/// The shapes of a shard and of its chunks, of which it holds a whole number.
pub(super) fn shard_shapes(
    shape: &[usize],
    dtype: &DType,
    shards: &[usize],
    chunks: &[usize],
) -> Result<(Vec<usize>, Vec<usize>)> {
    let mut shard = with_first_axes(shape, shards, "shard")?;
    let mut chunk = with_first_axes(&shard, chunks, "chunk")?;
    let mut first_free_axis = shards.len();
    if chunks.is_empty() {
        chunk = cut_to_default_size(chunk, dtype, |axis, len, parts| {
            let (even, dividing) = (len.div_ceil(parts), part_that_divides(len, parts));
            // A shard that spans the array holds the same elements if it grows.
            let may_grow = len >= shape[axis];
            if may_grow && dividing > even.saturating_mul(MAX_FACTOR) { even } else { dividing }
        });
        first_free_axis = 0;
    }
    for axis in first_free_axis..shard.len() {
        shard[axis] = shard[axis].div_ceil(chunk[axis]).saturating_mul(chunk[axis]);
    }
    if shard.iter().zip(&chunk).any(|(shard, chunk)| !shard.is_multiple_of(*chunk)) {
        return Err(Error::invalid(format!(
            "a shard of {} is no whole number of chunks of {}",
            shape_text(&shard),
            shape_text(&chunk)
        )));
    }
    Ok((shard, chunk))
}

fn with_first_axes(shape: &[usize], asked: &[usize], what: &str) -> Result<Vec<usize>> {
    if asked.contains(&0) {
        return Err(Error::invalid(format!("a {what}'s lengths are 1 or more")));
    }
    let mut lengths: Vec<usize> = shape.iter().map(|len| *len.max(&1)).collect();
    for (len, asked) in lengths.iter_mut().zip(asked) {
        *len = *asked;
    }
    Ok(lengths)
}

/// From the last axis on, cuts each into as few parts as fit the elements left. `cut` takes an
/// axis, its length and that number, and gives the length of a part.
fn cut_to_default_size(
    mut shape: Vec<usize>,
    dtype: &DType,
    cut: impl Fn(usize, usize, usize) -> usize,
) -> Vec<usize> {
    let mut max_elements = (DEFAULT_CHUNK_BYTES / dtype.size().max(1)).max(1);
    for (axis, len) in shape.iter_mut().enumerate().rev() {
        *len = cut(axis, *len, len.div_ceil(max_elements));
        max_elements = (max_elements / *len).max(1);
    }
    shape
}

/// A divisor of `len` that is near `len / parts`: somewhat smaller if there is one, or else larger.
fn part_that_divides(len: usize, parts: usize) -> usize {
    let wanted = len / parts;
    let smaller = (wanted.div_ceil(MAX_FACTOR)..=wanted).rev();
    let larger = wanted..len.min(wanted.saturating_add(DEFAULT_CHUNK_BYTES));
    smaller.chain(larger).find(|part| len.is_multiple_of(*part)).unwrap_or(len)
}
