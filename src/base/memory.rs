//! Allocation that may fail, for sizes that come from a file.

use super::error::{Error, ErrorKind, Result};
use super::size::format_size;

/// Zeroed memory, or an error where `vec!` would abort the process.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| out_of_memory::<T>(len))
}

/// An empty list with room for `len` items.
pub(crate) fn try_with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| out_of_memory::<T>(len))?;
    Ok(items)
}

fn out_of_memory<T>(len: usize) -> Error {
    let size = format_size((len as u64).saturating_mul(size_of::<T>() as u64));
    Error::new(ErrorKind::Limit, format!("not enough memory for a buffer of size {size}"))
}
