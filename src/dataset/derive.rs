//! New datasets from old ones. None of these reads a cell.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use xxhash_rust::xxh3::xxh3_64;

use super::row_source::{RowSource, Selection};
use super::rows::Dataset;
use crate::base::{Error, Result};
use crate::feature::{FeatureType, Features};
use crate::shard::{check_agreement, hash, starts};

impl Dataset {
    fn derived(&self, view: RowSource, len: usize, fingerprint: u64) -> Self {
        Self {
            view: Arc::new(view),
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
        let (inner, earlier) = match &*self.view {
            RowSource::Selected { inner, rows } => (inner, Some(rows)),
            _ => (&self.view, None),
        };
        // Neighbouring rows stay a range, so that half of 100 million rows takes no memory.
        let mut chosen = Selection::Range(0..0);
        let mut fingerprint = xxhash_rust::xxh3::Xxh3::with_seed(self.fingerprint);
        for row in rows {
            self.check_row(row)?;
            fingerprint.update(&(row as u64).to_le_bytes());
            let row = earlier.map_or(row, |rows| rows.get(row));
            match &mut chosen {
                Selection::Range(range) if range.start == range.end => *range = row..row + 1,
                Selection::Range(range) if range.end == row => range.end += 1,
                Selection::Range(range) => chosen = Selection::Rows(range.chain([row]).collect()),
                Selection::Rows(rows) => rows.push(row),
            }
        }
        let len = match &chosen {
            Selection::Range(range) => range.len(),
            Selection::Rows(rows) => rows.len(),
        };
        Ok(self.derived(
            RowSource::Selected { inner: inner.clone(), rows: chosen },
            len,
            fingerprint.digest(),
        ))
    }

    /// The rows where `mask` is true. A null counts as false.
    pub fn filter(&self, mask: &BooleanArray) -> Result<Self> {
        self.check_length("the mask", mask.len())?;
        self.select(mask.iter().enumerate().filter_map(|(row, keep)| keep?.then_some(row)))
    }

    /// These columns, in this order.
    pub fn select_columns(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let columns = names.into_iter().map(|name| {
            Ok((name.as_ref().to_owned(), self.features.find(name.as_ref())?.1.clone()))
        });
        Ok(Self {
            features: Arc::new(columns.collect::<Result<Features>>()?),
            origin: None,
            ..self.clone()
        })
    }

    /// With a column added at the end, or replaced where it stands.
    pub fn with_column(&self, name: &str, values: ArrayRef) -> Result<Self> {
        self.with_chunks(&Field::new(name, values.data_type().clone(), true), &[values])
    }

    /// As [`with_column`](Self::with_column), from several arrays of one field.
    #[doc(hidden)]
    pub fn with_chunks(&self, field: &Field, chunks: &[ArrayRef]) -> Result<Self> {
        let (name, feature) = (field.name(), FeatureType::infer(field));
        self.check_length("the column", chunks.iter().map(|chunk| chunk.len()).sum())?;
        let chunks = chunks
            .iter()
            .map(|chunk| feature.cast(field, chunk))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let starts = starts(chunks.iter().map(|chunk| chunk.len()))?;
        let fingerprint = hash(self.fingerprint, [xxh3_64(name.as_bytes()), hash_numbers(&chunks)]);
        let view =
            RowSource::Added { inner: self.view.clone(), name: name.clone(), chunks, starts };
        Ok(self.derived(view, self.len, fingerprint).with_feature(name, feature))
    }

    /// With a column as another type. Only the types are checked now; rows are cast as they are read.
    pub fn cast_column(&self, name: &str, feature: impl Into<FeatureType>) -> Result<Self> {
        let (from, to) = (self.features.find(name)?.1, feature.into());
        if *from == to {
            return Ok(self.clone());
        }
        let from = from.field(name);
        to.check_cast(&from)?;
        let view = RowSource::Cast { inner: self.view.clone(), from, to: to.clone() };
        Ok(self.derived(view, self.len, self.fingerprint).with_feature(name, to))
    }

    /// The rows of each dataset in turn. They must have the same columns, and take the first's order.
    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let parts: Vec<_> = parts.into_iter().collect();
        let first = parts.first().ok_or_else(|| Error::invalid("there are no datasets to join"))?;
        let views = parts.iter().enumerate().map(|(place, part)| {
            check_agreement(&part.features, &first.features, "the first")
                .map_err(|error| error.during(format!("dataset {place}")))?;
            let mut columns = first.features.iter();
            Ok(columns
                .try_fold(Self::clone(part), |part, (name, feature)| {
                    part.cast_column(name, feature.clone())
                })?
                .view)
        });
        let starts = starts(parts.iter().map(|part| part.len))?;
        let (len, fingerprint) =
            (starts[parts.len()], hash(0, parts.iter().map(|part| part.fingerprint)));
        Ok(first.derived(
            RowSource::Joined { parts: views.collect::<Result<_>>()?, starts },
            len,
            fingerprint,
        ))
    }

    fn check_length(&self, what: &str, len: usize) -> Result<()> {
        if len == self.len {
            return Ok(());
        }
        Err(Error::invalid(format!("{what} has {len} rows, and the dataset has {}", self.len)))
    }
}

/// Numbers can decide which frames a loader takes. Other columns are too costly to hash.
fn hash_numbers(chunks: &[ArrayRef]) -> u64 {
    let numbers = chunks.iter().filter(|chunk| chunk.data_type().is_numeric());
    let floats =
        numbers.filter_map(|chunk| cast(chunk, &DataType::Float64).ok()).collect::<Vec<_>>();
    let values = floats.iter().flat_map(|chunk| chunk.as_primitive::<Float64Type>());
    hash(0, values.map(|value| value.map_or(u64::MAX, f64::to_bits)))
}
