//! An `.npz` that is written to a local file, array by array.

use std::path::Path;

use super::npz::Writer;
use crate::base::Result;
use crate::storage::AtomicFile;
use crate::tensor::Tensor;

/// A [`Writer`] to a local file, which appears only once it is committed.
#[derive(Debug)]
pub struct NpzFileWriter(Writer<AtomicFile>);

impl NpzFileWriter {
    /// Starts a file beside `path`. Dropping the writer removes it again.
    pub fn create(path: &Path, compress: bool) -> Result<Self> {
        Ok(Self(Writer::new(AtomicFile::create(path)?).with_compress(compress)))
    }

    /// Adds an array, as `arr_N` unless it has a name.
    pub fn add(&mut self, name: Option<&str>, tensor: &Tensor) -> Result<()> {
        match name {
            Some(name) => self.0.insert(name, tensor),
            None => self.0.append(tensor),
        }
    }

    /// Completes the zip and gives it its path.
    pub fn commit(self) -> Result<()> {
        self.0.finish()?.commit()
    }
}
