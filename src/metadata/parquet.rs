//! Metadata tables in Parquet, whose columns keep the types that they were saved with.

use super::header::{HeaderMatch, HeaderRules};
use super::options::MetadataOptions;
use super::table::{ParsedTable, ValueFormat};
use crate::base::{Limit, Limits, Result};
use crate::blob::Blob;
use crate::feature::Features;
use crate::shard::{FileNames, ParquetFooter, ParquetReader, ShardCaches, join};
use crate::value::has_cells;

/// Whether a Parquet file is a table that names files, and not a shard that holds them.
pub(crate) fn names_files(file: &Blob, options: &MetadataOptions, limits: &Limits) -> Result<bool> {
    let footer = match ParquetFooter::read(file, 0, limits) {
        Ok(footer) => footer,
        // The dataset reader says best what is wrong with a damaged file.
        Err(error) if error.is_about_the_data() => return Ok(false),
        Err(error) => return Err(error),
    };
    let fields = footer.schema.fields();
    let names = fields.iter().map(|field| field.name().as_str());
    let is_shard = fields.iter().any(|field| has_cells(field.data_type()));
    let rules = HeaderRules::new(options)?.with_sound_aliases(false);
    Ok(!is_shard && rules.best_match(names) != HeaderMatch::None)
}

pub(super) fn parse(file: &Blob, limits: &Limits) -> Result<ParsedTable> {
    // Every column is needed, so one read fetches the whole file.
    let file = &file.read_all()?.into();
    let footer = &ParquetFooter::read(file, 0, limits)?;
    limits.check(Limit::InflatedBytes, footer.inflated_size(), "the table's inflated size")?;
    let features = Features::from_arrow_schema(&footer.schema)?;
    let reader = ParquetReader { file, footer, limits, caches: &ShardCaches::new(), shard: 0 };
    let rows = footer.rows();
    let mut columns = Vec::new();
    for (index, field) in footer.schema.fields().iter().enumerate() {
        let mut slices = Vec::new();
        reader.read(index, 0..rows, FileNames::Needed, &mut slices)?;
        columns.push((field.name().clone(), join(slices, field.data_type())?));
    }
    let lines = (0..rows as u64).collect();
    Ok(ParsedTable { format: ValueFormat::Arrow(features), lines, unit: "row", columns })
}
