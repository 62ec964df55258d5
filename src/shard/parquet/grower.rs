//! Changes a shard's columns by appending to it.
//!
//! Only the footer says which chunks make a Parquet file. So new chunks and a new footer can follow
//! the old footer, and the old bytes stay as they are: a column that the new footer leaves out is
//! gone, and one that it calls otherwise is renamed. The new chunks have the rows of the old row
//! groups. The old offset indexes are copied beside the new ones, so that one read still fetches all.
//!
//! A column that is written goes last, even if it replaces one. Some readers take a row group to
//! start at its first column, and would lose one that seemed to lie past the end of the file.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use parquet::arrow::ArrowSchemaConverter;

use super::footer::ParquetFooter;
use super::footer_builder::FooterBuilder;
use super::footer_key::{self, Checksums, IndexTables};
use super::refused;
use super::seal::Base;
use super::writer::{ShardSummary, ShardWriter};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::feature::Features;
use crate::shard::{MANIFEST, ShardEntry};
use crate::storage::Context;
use crate::value::Value;

/// What happens to the columns of a dataset.
#[derive(Clone, Debug)]
pub(crate) enum ColumnChange {
    /// These are added, or replace those of their names.
    Write(Features),
    Remove(Vec<String>),
    Rename {
        old: String,
        new: String,
    },
}

impl ColumnChange {
    /// The columns after the change.
    pub(crate) fn apply(&self, before: &Features) -> Result<Features> {
        match self {
            Self::Write(written) => {
                let kept = before.iter().filter(|(name, _)| written.get(name).is_none());
                Ok(kept
                    .chain(written.iter())
                    .map(|(name, feature)| (name, feature.clone()))
                    .collect())
            }
            Self::Remove(names) => before.without(names),
            Self::Rename { old, new } => before.renamed(old, new),
        }
    }

    /// The name under which a shard has the chunks of a column. `None` if the column is written.
    fn stored_name<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        match self {
            Self::Write(written) if written.get(name).is_some() => None,
            Self::Rename { old, new } if name == new => Some(old),
            _ => Some(name),
        }
    }
}

/// Writes the bytes that are to be appended to one shard.
pub(crate) struct ShardGrower<W: Write> {
    file: Blob,
    footer: ParquetFooter,
    change: ColumnChange,
    /// The shard's own, which a card may overrule.
    stored_features: Features,
    writer: ShardWriter<W>,
}

impl<W: Write> ShardGrower<W> {
    /// `file` must be the shard that `entry` describes. Unnamed files go to `scratch`.
    pub(crate) fn new(
        out: W,
        file: Blob,
        entry: &ShardEntry,
        change: &ColumnChange,
        scratch: &Path,
        context: &Context,
    ) -> Result<Self> {
        let is_listed = file.len() == entry.size
            && entry.find_in(&file, context.limits(), context.cancel())?.is_some();
        let (true, Ok(plain)) = (is_listed, u64::from_str_radix(&entry.checksum, 16)) else {
            return Err(Error::corrupt(format!(
                "it is not the shard that {MANIFEST} lists; run reelset verify"
            )));
        };
        let footer = ParquetFooter::read(&file, entry.tail, context.limits())?;
        let written = match change {
            ColumnChange::Write(written) => written,
            _ => &Features::new(),
        };
        let writer =
            ShardWriter::after(Some(Base { size: entry.size, plain }), out, written, context)?;
        Ok(Self {
            stored_features: Features::from_arrow_schema(&footer.schema)?,
            file,
            footer,
            change: change.clone(),
            writer: writer.with_scratch(scratch),
        })
    }

    pub(crate) fn stored_features(&self) -> &Features {
        &self.stored_features
    }

    /// Whether no more rows are needed.
    pub(crate) fn is_full(&self) -> bool {
        let is_written = matches!(self.change, ColumnChange::Write(_));
        !is_written || self.writer.rows() as usize == self.footer.rows()
    }

    /// Adds the next row's values of the written columns.
    pub(crate) fn push(&mut self, row: &[Value]) -> Result<()> {
        self.writer.push(row)?;
        if self.footer.row_group_starts.binary_search(&(self.writer.rows() as usize)).is_ok() {
            self.writer.finish_row_group()?;
        }
        Ok(())
    }

    /// Writes the indexes, the seal and the footer. The summary is that of the grown shard.
    pub(crate) fn finish(self) -> Result<(W, ShardSummary)> {
        let Self { file, footer, change, stored_features, mut writer } = self;
        let features = change.apply(&stored_features)?;
        let old = footer.read_whole(&file)?;
        let mut old_checksums = footer_key::checksums(old.file_metadata())?;
        let mut kept_leaves = Vec::new();
        let mut checksums = Checksums::new();
        let mut tables = IndexTables::new();
        for (name, _) in features.iter() {
            let Some(stored_name) = change.stored_name(name) else { continue };
            kept_leaves.extend(footer.columns[stored_features.find(stored_name)?.0].all.clone());
            checksums
                .extend(old_checksums.swap_remove(stored_name).map(|sums| (name.to_owned(), sums)));
            tables.extend(footer.index_tables.get(stored_name).map(|at| (name.to_owned(), *at)));
        }
        checksums.append(&mut writer.checksums);
        tables.append(&mut writer.write_index_tables()?);

        let schema = features.arrow_schema();
        let descriptor = Arc::new(ArrowSchemaConverter::new().convert(&schema).map_err(refused)?);
        let mut builder = FooterBuilder::new(schema, descriptor, writer.offset());
        let mut written = std::mem::take(&mut writer.written).into_iter();
        for row_group in old.row_groups() {
            for leaf in &kept_leaves {
                let lacking =
                    || Error::corrupt("the file is damaged: a column has no offset index");
                let chunk = row_group.columns().get(*leaf).ok_or_else(lacking)?;
                builder
                    .add_chunk(chunk, &footer.offset_index(chunk, &file)?.ok_or_else(lacking)?)?;
            }
            for chunk in written.next().iter().flat_map(|row_group| &row_group.chunks) {
                builder.add_new_chunk(chunk)?;
            }
            builder.end_row_group(row_group.num_rows() as u64)?;
        }
        let (indexes, footer) = builder.finish(&checksums, &tables);
        writer.seal(indexes, &footer)
    }
}
