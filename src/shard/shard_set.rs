//! The shards of one split, opened as their rows are asked for.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};

use super::cache::{Key, Kind, LOCAL_FILE, REMOTE_FILE, ShardCaches};
use super::column_slice::{ColumnSlice, Names, hash, keeps_values, part_of, spans, starts};
use super::ipc::IpcIndex;
use super::manifest::{ShardEntry, path_in};
use super::mapped;
use super::parquet::{ParquetFooter, ParquetReader};
use crate::base::{Error, Result, catch_decoder_panic, cores, try_map};
use crate::blob::Blob;
use crate::feature::{FeatureType, Features};
use crate::storage::{Context, Folder};

/// How many remote footers are fetched at once.
const REMOTE_READERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShardFormat {
    Parquet,
    Ipc,
}

/// A shard that has been found.
#[derive(Clone, Debug)]
pub(crate) struct ShardFile {
    pub(crate) folder: Folder,
    pub(crate) name: String,
    pub(crate) format: ShardFormat,
    /// What the manifest says, if it matches the folder.
    pub(crate) listed: Option<ShardEntry>,
    /// For a file that the caller named, which its folder may not be able to open again.
    pub(crate) blob: Option<Blob>,
}

impl ShardFile {
    fn shown(&self) -> String {
        let name = self.blob.as_ref().and_then(Blob::name);
        name.map_or_else(|| path_in(&self.folder, &self.name), str::to_owned)
    }

    /// Changes when a local file is replaced.
    fn stamp(&self) -> Option<[i64; 3]> {
        let file = self.folder.local_path()?.join(&self.name).metadata().ok()?;
        Some([file.len() as i64, file.mtime(), file.mtime_nsec()])
    }
}

enum Index {
    Parquet(ParquetFooter),
    Ipc(IpcIndex),
}

impl Index {
    fn schema(&self) -> &SchemaRef {
        match self {
            Self::Parquet(footer) => &footer.schema,
            Self::Ipc(index) => &index.schema,
        }
    }

    fn rows_and_hash(&self) -> (usize, u64) {
        match self {
            Self::Parquet(footer) => (footer.rows(), footer.hash),
            Self::Ipc(index) => (index.rows(), index.hash()),
        }
    }

    fn column(&self, name: &str) -> Result<usize> {
        let missing =
            |_| Error::corrupt("this shard lacks a column that the dataset has").in_column(name);
        self.schema().index_of(name).map_err(missing)
    }
}

pub(crate) struct ShardSet {
    shards: Vec<(ShardFile, Option<[i64; 3]>)>,
    pub(crate) starts: Vec<usize>,
    pub(crate) features: Features,
    pub(crate) fingerprint: u64,
    pub(crate) context: Context,
    caches: ShardCaches,
}

impl ShardSet {
    /// `declared` are the card's features. With those and a manifest, no shard is opened yet.
    pub(crate) fn open(
        files: Vec<ShardFile>,
        declared: Option<&Features>,
        context: Context,
    ) -> Result<Self> {
        let shards = files
            .into_iter()
            .map(|file| (file.stamp(), file))
            .map(|(stamp, file)| (file, stamp))
            .collect();
        let (features, caches) = (Features::new(), ShardCaches::new());
        let mut table =
            Self { shards, starts: Vec::new(), features, fingerprint: 0, context, caches };
        let listed: Option<Vec<_>> =
            table.shards.iter().map(|(file, _)| file.listed.as_ref()).collect();
        let (summaries, features): (Vec<_>, _) = match listed {
            Some(listed) if !listed.is_empty() => {
                let summary = |entry: &ShardEntry| {
                    (entry.rows as usize, xxhash_rust::xxh3::xxh3_64(entry.checksum.as_bytes()))
                };
                let features = match declared
                    .filter(|card| card.iter().all(|(_, feature)| is_spelled_out(feature)))
                {
                    Some(declared) => declared.clone(),
                    None => table.in_shard(0, |index| features_of(index.schema(), declared))?,
                };
                (listed.into_iter().map(summary).collect(), features)
            }
            _ => table.read_indexes(declared)?,
        };
        table.starts = starts(summaries.iter().map(|(rows, _)| *rows))?;
        table.fingerprint =
            hash(0, summaries.iter().flat_map(|(rows, hash)| [*rows as u64, *hash]));
        table.features = features;
        Ok(table)
    }

    /// Each shard's rows and hash, and the features that they agree on.
    fn read_indexes(&self, declared: Option<&Features>) -> Result<(Vec<(usize, u64)>, Features)> {
        let is_remote = self.shards.iter().any(|(file, _)| file.folder.is_remote());
        let threads = if is_remote { REMOTE_READERS } else { cores().min(self.shards.len() / 16) };
        let read = try_map(0..self.shards.len(), threads, |shard| {
            self.context.cancel().check()?;
            self.in_shard(shard, |index| Ok((index.rows_and_hash(), index.schema().clone())))
        })?;
        let features_at = |shard: usize| {
            features_of(&read[shard].1, declared)
                .map_err(|error| error.in_shard(self.shards[shard].0.shown()))
        };
        // A column that is all null in one shard has no type there.
        let untyped = |schema: &Schema| {
            schema.fields().iter().filter(|field| field.data_type().is_null()).count()
        };
        let Some(model) = (0..read.len()).min_by_key(|shard| untyped(&read[*shard].1)) else {
            return Ok((Vec::new(), declared.cloned().unwrap_or_default()));
        };
        let features = features_at(model)?;
        for shard in (0..read.len()).filter(|shard| read[*shard].1 != read[model].1) {
            let other = self.shards[model].0.shown();
            check_agreement(&features_at(shard)?, &features, &other)
                .map_err(|error| error.in_shard(self.shards[shard].0.shown()))?;
        }
        Ok((read.into_iter().map(|(summary, _)| summary).collect(), features))
    }

    fn file(&self, shard: usize) -> Result<Arc<Blob>> {
        self.caches.files.get(Key { kind: Kind::File, shard, group: 0, part: 0 }, || {
            let (file, stamp) = &self.shards[shard];
            let blob = file.blob.clone().map_or_else(|| file.folder.open(&file.name), Ok)?;
            if file.stamp() != *stamp
                || file.listed.as_ref().is_some_and(|listed| listed.size != blob.len())
            {
                return Err(Error::corrupt(
                    "the shard has changed since the dataset was opened; open it again",
                ));
            }
            let weight = if blob.is_remote() { REMOTE_FILE } else { LOCAL_FILE };
            Ok((blob.with_name(file.shown()), weight))
        })
    }

    fn read_index(&self, shard: usize) -> Result<(Index, usize)> {
        let (file, blob) = (&self.shards[shard].0, self.file(shard)?);
        let limits = self.context.limits();
        if file.format == ShardFormat::Ipc {
            let path = file.folder.local_path().map(|folder| folder.join(&file.name));
            let mapped = path.filter(|_| !blob.is_empty()).and_then(|path| mapped::map(&path).ok());
            let index =
                IpcIndex::read(mapped.map_or_else(|| Blob::clone(&blob), Blob::from), limits)?;
            let weight = index.weight();
            return Ok((Index::Ipc(index), weight));
        }
        let footer = ParquetFooter::read(
            &blob,
            file.listed.as_ref().map_or(0, |listed| listed.tail),
            limits,
        )?;
        if let Some(listed) =
            file.listed.as_ref().filter(|listed| listed.rows != footer.rows() as u64)
        {
            let (found, listed) = (footer.rows(), listed.rows);
            let why = format!(
                "it has {found} rows and reelset.json says {listed}; remove that file to read the shards as they are"
            );
            return Err(Error::corrupt(why));
        }
        let weight = footer.weight();
        Ok((Index::Parquet(footer), weight))
    }

    fn in_shard<T>(&self, shard: usize, work: impl FnOnce(&Index) -> Result<T>) -> Result<T> {
        let key = Key { kind: Kind::Index, shard, group: 0, part: 0 };
        catch_decoder_panic(|| work(&*self.caches.indexes.get(key, || self.read_index(shard))?))
            .map_err(|error| error.in_shard(self.shards[shard].0.shown()))
    }

    fn in_parquet<T>(
        &self,
        shard: usize,
        footer: &ParquetFooter,
        work: impl FnOnce(&ParquetReader) -> Result<T>,
    ) -> Result<T> {
        work(&ParquetReader {
            file: &*self.file(shard)?,
            footer,
            limits: self.context.limits(),
            caches: &self.caches,
            shard,
        })
    }

    pub(crate) fn read(
        &self,
        name: &str,
        rows: Range<usize>,
        names: Names,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        let feature = self.features.find(name)?.1;
        let data_type = feature.data_type();
        spans(&self.starts, rows).try_for_each(|(shard, rows)| {
            self.in_shard(shard, |index| {
                let (column, first) = (index.column(name)?, out.len());
                match index {
                    Index::Parquet(footer) => self.in_parquet(shard, footer, |reader| {
                        reader.read(column, rows, names, out)
                    })?,
                    Index::Ipc(index) => {
                        index.read_rows(column, rows, (&self.caches, shard), out)?
                    }
                }
                let stored = index.schema().field(column);
                if *stored.data_type() == data_type {
                    return Ok(());
                }
                out.split_off(first)
                    .into_iter()
                    .try_for_each(|piece| piece.cast(stored, feature, out))
            })
        })
    }

    /// The shard that holds a row, and the row's place in it.
    fn locate(&self, row: usize) -> (usize, usize) {
        let shard = part_of(&self.starts, row);
        (shard, row - self.starts[shard])
    }

    pub(crate) fn shard_name(&self, row: usize) -> String {
        self.shards[self.locate(row).0].0.shown()
    }

    /// The bytes that the shards take.
    pub(crate) fn size(&self) -> Result<u64> {
        let size = |(shard, (file, stamp)): (usize, &(ShardFile, Option<[i64; 3]>))| match (
            &file.listed,
            stamp,
        ) {
            (Some(listed), _) => Ok(listed.size),
            (_, Some([len, ..])) => Ok(*len as u64),
            _ => self.file(shard).map(|blob| blob.len()),
        };
        self.shards.iter().enumerate().map(size).sum()
    }

    /// Asks a server at once for what reading these columns of a row would ask one by one.
    pub(crate) fn prefetch(&self, columns: &Features, row: usize) {
        let (shard, row) = self.locate(row);
        if self.shards[shard].0.folder.is_remote() {
            // Only a hint: the reads that follow report what is wrong.
            let _ = self.in_shard(shard, |index| {
                let Index::Parquet(footer) = index else { return Ok(()) };
                let columns = columns.iter().filter_map(|(name, _)| index.column(name).ok());
                self.in_parquet(shard, footer, |reader| {
                    reader.prefetch(columns, row);
                    Ok(())
                })
            });
        }
    }

    pub(crate) fn verify(&self, name: &str, row: usize) -> Result<()> {
        let (shard, row) = self.locate(row);
        self.in_shard(shard, |index| match index {
            Index::Parquet(footer) => {
                self.in_parquet(shard, footer, |reader| reader.verify(index.column(name)?, row))
            }
            Index::Ipc(_) => Ok(()),
        })
    }
}

fn features_of(schema: &Schema, declared: Option<&Features>) -> Result<Features> {
    let stored = Features::from_arrow_schema(schema)?;
    declared.map_or(Ok(stored.clone()), |card| stored.with_card(card))
}

/// Whether a card alone tells how a feature is stored, which it cannot for a type unknown to us.
fn is_spelled_out(feature: &FeatureType) -> bool {
    match feature {
        FeatureType::Value(_) | FeatureType::ClassLabel(_) => true,
        FeatureType::List(list) => is_spelled_out(list.item()),
        FeatureType::Struct(fields) => fields.iter().all(|(_, field)| is_spelled_out(field)),
        FeatureType::File(file) => file.with_decode(true).decodes(),
        FeatureType::Foreign(_) => false,
    }
}

/// Refuses features that are not those of `other`, but for what writers spell in their own ways.
pub(crate) fn check_agreement(found: &Features, expected: &Features, other: &str) -> Result<()> {
    let disagreement = |column, why: String| {
        Err(Error::invalid(format!("the schemas disagree: {why}")).in_column(column))
    };
    if let Some((name, _)) = found.iter().find(|(name, _)| expected.get(name).is_none()) {
        return disagreement(name, format!("{other} lacks this column"));
    }
    for (name, expected) in expected.iter() {
        let Some(found) = found.get(name) else {
            return disagreement(name, format!("this column of {other} is missing"));
        };
        if !agrees(found, expected) {
            let differing = if found.to_string() == expected.to_string() {
                " with other names or options"
            } else {
                ""
            };
            return disagreement(
                name,
                format!("it is {found} here, and {expected}{differing} in {other}"),
            );
        }
    }
    Ok(())
}

fn agrees(one: &FeatureType, other: &FeatureType) -> bool {
    use FeatureType::{ClassLabel, File, List, Struct};
    match (one, other) {
        (ClassLabel(one), ClassLabel(other)) => one.names().eq(other.names()),
        (File(one), File(other)) => one.name() == other.name(),
        (List(one), List(other)) => agrees(one.item(), other.item()),
        (Struct(one), Struct(other)) => check_agreement(one, other, "").is_ok(),
        _ => {
            let (one, other) = (one.data_type(), other.data_type());
            one == DataType::Null || keeps_values(&one, &other)
        }
    }
}
