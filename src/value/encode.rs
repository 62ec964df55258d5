//! From what a caller may give for a feature to the value that is stored.
//!
//! A class may be given by its name, `Json` as any value, and an Arrow row in any type that casts.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::Field;

use super::infer::locate_misfit;
use super::{Value, to_array};
use crate::base::{Error, Result};
use crate::feature::FeatureType;
use crate::storage::Context;

/// An array holds under 2 GiB, so a column is cut into chunks of about this size.
const CHUNK_BYTES: u64 = 256 << 20;

impl Value {
    /// Turns what stands for a value of this feature, such as a class's name, into the value.
    #[doc(hidden)]
    pub fn encoded(self, feature: &FeatureType) -> Result<Self> {
        if let Self::Arrow(array) = &self
            && array.len() == 1
        {
            let chunks = feature.cast(&Field::new("", array.data_type().clone(), true), array)?;
            let row = chunks.into_iter().find(|chunk| !chunk.is_empty());
            return Ok(row.map_or(Self::Null, Self::Arrow));
        }
        self.with_valid_json(feature)?.map_classes(feature, &|value, classes| match value {
            Self::Text(name) => classes.index(&name).map(Self::Int),
            Self::Int(index) => classes.check(index).map(Self::Int),
            other => Ok(other),
        })
    }

    /// A column of this feature, in chunks. Links are the caller's own, and their files are read.
    #[doc(hidden)]
    pub fn encode_column(values: Vec<Self>, feature: &FeatureType) -> Result<Vec<ArrayRef>> {
        let (data_type, context) = (feature.data_type(), Context::new());
        let mut encoded = Vec::with_capacity(values.len());
        for (row, value) in (0..).zip(values) {
            let stored = value.encoded(feature).and_then(|value| {
                value.conform(&data_type)?.try_map_cells(|cell| cell.embedded(&context))
            });
            encoded.push(stored.map_err(|error| error.without_row().at_row(row))?);
        }
        let mut chunks = Vec::new();
        let mut start = 0;
        while start < encoded.len() {
            let mut rows = vec![&encoded[start]];
            let mut size = encoded[start].size();
            for value in &encoded[start + 1..] {
                size += value.size();
                if size > CHUNK_BYTES {
                    break;
                }
                rows.push(value);
            }
            let locate = |error: Error| {
                locate_misfit(error, &rows, &data_type).renumbered(|row| start as u64 + row)
            };
            chunks.push(to_array(&rows, &data_type).map_err(locate)?);
            start += rows.len();
        }
        Ok(chunks)
    }
}
