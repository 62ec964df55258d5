//! A picture as borrowed planes.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Model;

pub(in crate::video) struct Plane<'a, T> {
    /// The rows with their padding, which the last may lack.
    pub(in crate::video) data: &'a [T],
    pub(in crate::video) stride: usize,
    pub(in crate::video) width: usize,
    pub(in crate::video) height: usize,
    /// One sample covers this power of two of pixels, across and down.
    pub(in crate::video) shift: (u32, u32),
    /// Bits in use of each sample.
    pub(in crate::video) depth: u32,
}

impl<'a, T> Plane<'a, T> {
    /// The samples that cover row `y` of the picture.
    pub(super) fn row(&self, y: usize) -> &'a [T] {
        &self.data[(y >> self.shift.1) * self.stride..][..self.width]
    }
}

pub(in crate::video) struct Planes<'a, T> {
    pub(in crate::video) model: Model,
    pub(in crate::video) planes: Vec<Plane<'a, T>>,
}

impl<T: bytemuck::Pod> Planes<'_, T> {
    pub(in crate::video) fn fingerprint(&self) -> u64 {
        let rows = self
            .planes
            .iter()
            .flat_map(|plane| plane.data.chunks(plane.stride).map(|row| &row[..plane.width]));
        rows.fold(0, |hash, row| xxh3_64_with_seed(bytemuck::cast_slice(row), hash))
    }
}

pub(in crate::video) enum Pixels<'a> {
    Narrow(Planes<'a, u8>),
    Wide(Planes<'a, u16>),
}
