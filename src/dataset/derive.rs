//! New datasets from old ones. None of these reads a cell.
//!
//! Each method checks its arguments, and puts one step on top of the old dataset's [`RowSource`].
//! A step that changes rows or values mixes what it did into the fingerprint.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::array_cast::ArrayCast;
use super::row_source::{ColumnCast, RowSource};
use super::rows::Dataset;
use super::selection::Selection;
use crate::base::{Error, Result};
use crate::feature::{self, FeatureType, Features};
use crate::shard::{Fingerprint, check_agreement, hash, row_starts};
use crate::storage::Context;

/// How many rows are selected between two looks for a cancellation.
const ROWS_PER_CANCEL_CHECK: usize = 1 << 16;

impl Dataset {
    fn derived(
        &self,
        source: impl Into<Arc<RowSource>>,
        len: usize,
        fingerprint: Fingerprint,
    ) -> Self {
        Self {
            source: source.into(),
            features: self.features.clone(),
            len,
            fingerprint,
            origin: None,
        }
    }

    fn with_feature(mut self, name: &str, feature: FeatureType) -> Self {
        Arc::make_mut(&mut self.features).insert(name, feature);
        self
    }

    /// These rows, in this order. A row may come more than once.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Result<Self> {
        // A selection of a selection is one step.
        let (inner, earlier) = match &*self.source {
            RowSource::Selected { inner, rows } => (inner, Some(rows)),
            _ => (&self.source, None),
        };
        let mut selection = Selection::empty();
        let mut hashers = [self.fingerprint.content, self.fingerprint.rows].map(Xxh3::with_seed);
        let mut is_in_order = true;
        for (index, row) in rows.into_iter().enumerate() {
            if (index + 1) % ROWS_PER_CANCEL_CHECK == 0 {
                self.context().cancel().check()?;
            }
            self.check_row(row)?;
            is_in_order &= row == index;
            for hasher in &mut hashers {
                hasher.update(&(row as u64).to_le_bytes());
            }
            match earlier {
                Some(earlier) => selection.push(earlier.get(row)),
                None => selection.push(row),
            }
        }
        let len = selection.len();
        let fingerprint = Fingerprint { content: hashers[0].digest(), rows: hashers[1].digest() };
        if is_in_order && len == self.len {
            return Ok(self.derived(self.source.clone(), len, fingerprint));
        }
        let source = RowSource::Selected { inner: inner.clone(), rows: selection };
        Ok(self.derived(source, len, fingerprint))
    }

    /// The rows where `mask` is true. A null counts as false.
    pub fn filter(&self, mask: &BooleanArray) -> Result<Self> {
        self.check_length("the mask", mask.len())?;
        self.select((0..self.len).filter(|row| mask.is_valid(*row) && mask.value(*row)))
    }

    /// These columns, in this order.
    pub fn select_columns(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut features = Features::new();
        for name in names {
            let (_, feature) = self.features.find(name.as_ref())?;
            features.insert(name.as_ref(), feature.clone());
        }
        Ok(Self { features: Arc::new(features), origin: None, ..self.clone() })
    }

    /// Without these columns.
    pub fn remove_columns(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let features = Arc::new(self.features.without(names)?);
        Ok(Self { features, origin: None, ..self.clone() })
    }

    /// With a column under another name, where it stands.
    pub fn rename_column(&self, old: &str, new: &str) -> Result<Self> {
        let features = Arc::new(self.features.renamed(old, new)?);
        let fingerprint = self.fingerprint.mixed(&[old, new].map(|name| xxh3_64(name.as_bytes())));
        let renamed = self.derived(self.source.with_name(old, new), self.len, fingerprint);
        Ok(Self { features, ..renamed })
    }

    /// As [`with_column`](Self::with_column), with the values cast to `feature` now.
    ///
    /// A path is the caller's own, and its file is read into memory.
    pub fn with_column_as(
        &self,
        name: &str,
        values: ArrayRef,
        feature: impl Into<FeatureType>,
    ) -> Result<Self> {
        let feature = feature.into();
        let field = Field::new(name, values.data_type().clone(), true);
        let chunks = feature.embed(&field, &values, &Context::new())?;
        self.with_chunks(&feature.field(name), &chunks)?.into_cast(name, &feature)
    }

    /// With a column added at the end, or replaced where it stands.
    pub fn with_column(&self, name: &str, values: ArrayRef) -> Result<Self> {
        self.with_chunks(&Field::new(name, values.data_type().clone(), true), &[values])
    }

    /// As [`with_column`](Self::with_column), from several arrays of one field.
    #[doc(hidden)]
    pub fn with_chunks(&self, field: &Field, chunks: &[ArrayRef]) -> Result<Self> {
        self.check_length("the column", chunks.iter().map(|chunk| chunk.len()).sum())?;
        let name = field.name();
        let feature = FeatureType::infer(field);
        let cast_chunks = feature.cast_chunks(field, chunks)?;
        let fingerprint =
            self.fingerprint.mixed(&[xxh3_64(name.as_bytes()), hash_numbers(&cast_chunks)]);
        let source = self.source.with_values(name, cast_chunks)?;
        Ok(self.derived(source, self.len, fingerprint).with_feature(name, feature))
    }

    /// With a column as another type. Only the types are checked now; rows are cast as they are read.
    pub fn cast_column(&self, name: &str, feature: impl Into<FeatureType>) -> Result<Self> {
        let (_, old) = self.features.find(name)?;
        self.clone().into_cast(name, &feature.into().with_segments_of(old, &self.features))
    }

    /// A dataset that is not shared changes its features in place, so a run of casts copies them once.
    pub(super) fn into_cast(mut self, name: &str, to: &FeatureType) -> Result<Self> {
        let (_, from) = self.features.find(name)?;
        if from == to {
            return Ok(self);
        }
        if let Some(from) = from.downcast::<feature::Array>()
            && feature::Array::casts_to(to)
        {
            let cast = ColumnCast::Arrays(Box::new(ArrayCast { from, to: to.clone() }));
            self.source = Arc::new(self.source.with_cast(name, cast));
        } else if !differ_only_in_decoding(from, to) {
            let from = from.field(name);
            to.check_cast(&from)?;
            self.source =
                Arc::new(self.source.with_cast(name, ColumnCast::Values { from, to: to.clone() }));
        }
        self.origin = None;
        Ok(self.with_feature(name, to.clone()))
    }

    /// With each of the columns that `features` name as the type that they give it.
    pub(crate) fn cast_columns(&self, features: &Features) -> Result<Self> {
        let mut dataset = self.clone();
        for (name, feature) in features.iter() {
            dataset = dataset.into_cast(name, feature)?;
        }
        Ok(dataset)
    }

    /// The rows of each dataset in turn. They must have the same columns, and take the first's order.
    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let parts: Vec<_> = parts.into_iter().collect();
        let first = parts.first().ok_or_else(|| Error::invalid("there are no datasets to join"))?;
        let starts = row_starts(parts.iter().map(|part| part.len))?;
        let mut sources = Vec::with_capacity(parts.len());
        for (index, part) in parts.iter().enumerate() {
            part.context().cancel().check()?;
            check_agreement(&part.features, &first.features, "the first")
                .and_then(|()| part.features.check_segments_match(&first.features))
                .map_err(|error| error.during(format!("dataset {index}")))?;
            sources.push((part.cast_columns(&first.features)?.source, part.len));
        }
        let len = starts[parts.len()];
        let fingerprint = Fingerprint::of_parts(parts.iter().map(|part| part.fingerprint));
        Ok(first.derived(RowSource::joined(sources)?, len, fingerprint))
    }

    fn check_length(&self, what: &str, len: usize) -> Result<()> {
        if len == self.len {
            return Ok(());
        }
        Err(Error::invalid(format!("{what} has {len} rows, and the dataset has {}", self.len)))
    }
}

/// Such a cast changes no value, so it takes no step that each later read would go through.
fn differ_only_in_decoding(from: &FeatureType, to: &FeatureType) -> bool {
    let (Some(from), Some(to)) = (from.as_file(), to.as_file()) else { return false };
    from.with_decode(true) == to.with_decode(true)
}

/// Numbers can decide which frames a loader takes. Other columns are too costly to hash.
fn hash_numbers(chunks: &[ArrayRef]) -> u64 {
    let numbers = chunks.iter().filter(|chunk| chunk.data_type().is_numeric());
    let floats =
        numbers.filter_map(|chunk| cast(chunk, &DataType::Float64).ok()).collect::<Vec<_>>();
    let values = floats.iter().flat_map(|chunk| chunk.as_primitive::<Float64Type>());
    hash(0, values.map(|value| value.map_or(u64::MAX, f64::to_bits)))
}
