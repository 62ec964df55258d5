//! The shards of one split, opened as their rows are asked for.
//!
//! To open a split is to learn its features and each shard's number of rows. The card and the
//! manifest tell both; without them every shard's index is read. After that, files and indexes live
//! in caches, so a shard may be closed and opened again, and must not have changed in between.
//! It may have grown, as `earlier` and `stored_object` explain.

mod earlier;
mod stored_object;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::SchemaRef;
use xxhash_rust::xxh3::xxh3_64;

use super::cache::{CacheKey, EntryKind, LOCAL_FILE_WEIGHT, REMOTE_FILE_WEIGHT, ShardCaches};
use super::column_slice::{ColumnSlice, FileNames, join};
use super::common_features::common_features;
use super::fingerprint::Fingerprint;
use super::ipc::IpcIndex;
use super::manifest::{Manifest, REPLACED_FOLDER, ShardEntry, path_in};
use super::mapped;
use super::parquet::{ParquetFooter, ParquetReader};
use super::row_ranges::{part_of, row_starts, split_rows};
use super::steady_file;
use super::stored_files::StoredFiles;
use crate::base::platform::{self, FileTime};
use crate::base::{Error, ErrorKind, Limits, Result, catch_bug, cores, try_map};
use crate::blob::Blob;
use crate::feature::{FeatureType, Features};
use crate::storage::{Context, Folder};

/// How many remote footers are fetched at once.
const REMOTE_READERS: usize = 16;
/// Fewer local footers than this are not worth a thread.
const LOCAL_SHARDS_PER_THREAD: usize = 16;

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

/// What changes when a local file is replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FileVersion {
    size: u64,
    modified: FileTime,
}

impl ShardFile {
    /// The shard as messages name it.
    fn display_name(&self) -> String {
        match self.blob.as_ref().and_then(Blob::name) {
            Some(name) => name.to_owned(),
            None => path_in(&self.folder, &self.name),
        }
    }

    fn local_version(&self) -> Option<FileVersion> {
        let file = self.folder.local_path()?.join(&self.name).metadata().ok()?;
        Some(FileVersion { size: file.len(), modified: platform::modified(&file) })
    }

    /// Maps a local file, so that its arrays are lent and not copied.
    fn read_ipc_index(&self, blob: &Blob, limits: &Limits) -> Result<IpcIndex> {
        if let Some(folder) = self.folder.local_path()
            && !blob.is_empty()
            && let Ok(bytes) = mapped::map(&folder.join(&self.name))
        {
            return IpcIndex::read(bytes.into(), limits);
        }
        IpcIndex::read(blob.clone(), limits)
    }

    fn read_parquet_footer(&self, blob: &Blob, limits: &Limits) -> Result<ParquetFooter> {
        let Some(listed) = &self.listed else { return ParquetFooter::read(blob, 0, limits) };
        let footer = ParquetFooter::read(blob, listed.tail, limits)?;
        if listed.rows != footer.rows() as u64 {
            return Err(Error::corrupt(format!(
                "it has {} rows and reelset.json says {}; remove that file to read the shards as \
                 they are",
                footer.rows(),
                listed.rows
            )));
        }
        Ok(footer)
    }
}

struct Shard {
    file: ShardFile,
    /// As it was when the dataset was opened. A remote shard has none.
    version: Option<FileVersion>,
    /// The hash of its Parquet footer, once that has been read.
    footer_hash: OnceLock<u64>,
}

impl Shard {
    fn new(file: ShardFile) -> Self {
        Self { version: file.local_version(), footer_hash: OnceLock::new(), file }
    }
}

/// What a shard adds to the length and the fingerprint of its split.
struct ShardDigest {
    rows: usize,
    hash: Fingerprint,
}

impl ShardDigest {
    fn of_entry(entry: &ShardEntry) -> Self {
        let content = xxh3_64(entry.checksum.as_bytes());
        let rows = xxh3_64(entry.first_checksum().as_bytes());
        Self { rows: entry.rows as usize, hash: Fingerprint { content, rows } }
    }

    fn fingerprint_of(digests: &[Self]) -> Fingerprint {
        let parts =
            digests.iter().flat_map(|digest| [Fingerprint::new(digest.rows as u64), digest.hash]);
        Fingerprint::of_parts(parts)
    }
}

/// A shard's schema, and where its rows lie.
struct ShardIndex {
    layout: ShardLayout,
    /// The index of each column in the schema, which would be searched from its start.
    columns: HashMap<String, usize>,
}

enum ShardLayout {
    Parquet(ParquetFooter),
    Ipc(IpcIndex),
}

impl ShardIndex {
    fn new(layout: ShardLayout) -> Self {
        let names = layout.schema().fields().iter().map(|field| field.name().clone());
        Self { columns: names.zip(0..).collect(), layout }
    }

    fn column_index(&self, name: &str) -> Result<usize> {
        self.columns.get(name).copied().ok_or_else(|| {
            Error::corrupt("this shard lacks a column that the dataset has").in_column(name)
        })
    }
}

impl ShardLayout {
    fn schema(&self) -> &SchemaRef {
        match self {
            Self::Parquet(footer) => &footer.schema,
            Self::Ipc(index) => &index.schema,
        }
    }

    fn digest(&self) -> ShardDigest {
        match self {
            Self::Parquet(footer) => {
                ShardDigest { rows: footer.rows(), hash: Fingerprint::new(footer.hash) }
            }
            Self::Ipc(index) => {
                ShardDigest { rows: index.rows(), hash: Fingerprint::new(index.hash()) }
            }
        }
    }

    fn weight(&self) -> usize {
        match self {
            Self::Parquet(footer) => footer.weight(),
            Self::Ipc(index) => index.weight(),
        }
    }
}

pub(crate) struct ShardSet {
    shards: Vec<Shard>,
    /// The first row of each shard, then the number of rows.
    pub(crate) starts: Vec<usize>,
    pub(crate) features: Features,
    pub(crate) fingerprint: Fingerprint,
    pub(crate) context: Context,
    caches: ShardCaches,
    /// What was recorded of the files. Whoever opens the set fills it in.
    pub(crate) stored: Arc<StoredFiles>,
    /// Whether the card hides some of the stored rows or columns.
    pub(crate) is_shown_in_part: bool,
    /// Whether the columns that shards lack were reported, and so may be read as nulls.
    has_checked_columns: bool,
    /// The file that `starts` were taken from, if it is not the shards or their manifest.
    pub(crate) counted_by: Option<String>,
}

impl ShardSet {
    /// `declared` are the card's features. With those and a manifest, no shard is opened yet.
    pub(crate) fn open(
        files: Vec<ShardFile>,
        declared: Option<&Features>,
        context: Context,
    ) -> Result<Self> {
        Self::open_columns(files, declared, None, context)
    }

    /// As [`open`](Self::open), with only those columns that are `kept`.
    pub(crate) fn open_columns(
        files: Vec<ShardFile>,
        declared: Option<&Features>,
        kept: Option<&[&str]>,
        context: Context,
    ) -> Result<Self> {
        let shards = files.into_iter().map(Shard::new);
        let mut set = Self {
            shards: shards.collect(),
            starts: Vec::new(),
            features: Features::new(),
            fingerprint: Fingerprint::default(),
            context,
            caches: ShardCaches::new(),
            stored: Arc::default(),
            is_shown_in_part: false,
            has_checked_columns: false,
            counted_by: None,
        };
        let (digests, schemas) = match set.listed_digests() {
            Some(digests) if !digests.is_empty() => match declared {
                Some(card) if kept.is_none() && card.iter().all(|(_, of)| is_spelled_out(of)) => {
                    (digests, Vec::new())
                }
                // Shards that reelset wrote agree, so the first speaks for all.
                _ => (digests, vec![set.with_index(0, |index| Ok(index.layout.schema().clone()))?]),
            },
            _ => set.read_all_indexes()?,
        };
        let names = set.shards.iter().map(|shard| shard.file.display_name());
        let schemas: Vec<_> = schemas.into_iter().zip(names).collect();
        let features = common_features(&schemas, declared, kept)?;
        let mut stored = schemas.iter().flat_map(|(schema, _)| schema.fields().iter());
        set.is_shown_in_part = stored.any(|field| features.get(field.name()).is_none());
        set.has_checked_columns = !schemas.is_empty();
        set.starts = row_starts(digests.iter().map(|digest| digest.rows))?;
        set.fingerprint = ShardDigest::fingerprint_of(&digests);
        set.features = features;
        Ok(set)
    }

    /// Opens only the first shard, for the features. The file `counted_by` gives each shard's
    /// number of rows, and a shard that has another fails when it is read.
    pub(crate) fn open_counted(
        mut files: Vec<ShardFile>,
        row_counts: Vec<usize>,
        counted_by: String,
        context: Context,
    ) -> Result<Self> {
        let rest = files.split_off(1);
        let mut set = Self::open(files, None, context)?;
        set.shards.extend(rest.into_iter().map(Shard::new));
        let counts: Vec<_> = row_counts.iter().map(|count| *count as u64).collect();
        set.fingerprint = set.fingerprint.mixed(&counts);
        set.starts = row_starts(row_counts)?;
        set.has_checked_columns = false;
        set.counted_by = Some(counted_by);
        // The first shard's index is read again, so that its rows are compared too.
        set.caches = ShardCaches::new();
        Ok(set)
    }

    /// The digests by the manifest's word, if it lists every shard.
    fn listed_digests(&self) -> Option<Vec<ShardDigest>> {
        Some(self.entries()?.into_iter().map(ShardDigest::of_entry).collect())
    }

    /// The manifest's entry of each shard, if it lists them all as they are.
    pub(crate) fn entries(&self) -> Option<Vec<&ShardEntry>> {
        self.shards.iter().map(|shard| shard.file.listed.as_ref()).collect()
    }

    /// How many shards to read at once.
    pub(crate) fn readers(&self) -> usize {
        if self.shards.iter().any(|shard| shard.file.folder.is_remote()) {
            REMOTE_READERS
        } else {
            cores().min(self.shards.len() / LOCAL_SHARDS_PER_THREAD)
        }
    }

    /// Each shard's digest and schema.
    fn read_all_indexes(&self) -> Result<(Vec<ShardDigest>, Vec<SchemaRef>)> {
        let found = try_map(0..self.shards.len(), self.readers(), |shard| {
            self.context.cancel().check()?;
            self.with_index(shard, |index| {
                Ok((index.layout.digest(), index.layout.schema().clone()))
            })
        })?;
        Ok(found.into_iter().unzip())
    }

    fn open_file(&self, shard: usize) -> Result<Arc<Blob>> {
        self.caches.files.get(CacheKey::of_shard(EntryKind::File, shard), || {
            let Shard { file, version, .. } = &self.shards[shard];
            let mut blob = match &file.blob {
                Some(blob) => blob.clone(),
                None => match steady_file::open(file) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        let blob = self.open_set_aside(file)?.ok_or(error)?;
                        let weight = file_weight(&blob);
                        return Ok((blob, weight));
                    }
                    opened => opened?,
                },
            };
            let has_other_size = matches!(&file.listed, Some(listed) if listed.size != blob.len());
            if file.local_version() != *version || has_other_size {
                blob = self.shards[shard].find_in(&blob, &self.context)?.ok_or_else(|| {
                    Error::corrupt(
                        "the shard has changed since the dataset was opened; open it again",
                    )
                })?;
            }
            let blob = stored_object::outlasting_growth(blob, file, &self.context)?;
            let weight = file_weight(&blob);
            Ok((blob.with_name(file.display_name()), weight))
        })
    }

    /// The same shard in the hidden folder, if a write has set its split aside since it was opened.
    fn open_set_aside(&self, file: &ShardFile) -> Result<Option<Blob>> {
        let (Some(listed), Some(root)) = (&file.listed, self.context.root()) else {
            return Ok(None);
        };
        let folder = root.subfolder(&format!("{REPLACED_FOLDER}/{}", listed.split));
        match Manifest::read(&folder, &self.context)? {
            Some(manifest) if manifest.shards.contains(listed) => folder.try_open(&listed.path),
            _ => Ok(None),
        }
    }

    fn index(&self, shard: usize) -> Result<Arc<ShardIndex>> {
        self.caches.indexes.get(CacheKey::of_shard(EntryKind::Index, shard), || {
            let file = &self.shards[shard].file;
            let blob = self.open_file(shard)?;
            let limits = self.context.limits();
            let layout = match file.format {
                ShardFormat::Parquet => {
                    let footer = file.read_parquet_footer(&blob, limits)?;
                    self.shards[shard].footer_hash.get_or_init(|| footer.hash);
                    ShardLayout::Parquet(footer)
                }
                ShardFormat::Ipc => ShardLayout::Ipc(file.read_ipc_index(&blob, limits)?),
            };
            if let Some(counted_by) = &self.counted_by {
                let (rows, counted) =
                    (layout.digest().rows, self.starts[shard + 1] - self.starts[shard]);
                if rows != counted {
                    let why = format!("it has {rows} rows, and {counted_by} says {counted}");
                    return Err(Error::corrupt(why));
                }
            }
            let weight = layout.weight();
            Ok((ShardIndex::new(layout), weight))
        })
    }

    /// Runs `work` on a shard's index, and names the shard in its errors.
    fn with_index<T>(
        &self,
        shard: usize,
        work: impl FnOnce(&ShardIndex) -> Result<T>,
    ) -> Result<T> {
        catch_bug(|| work(&*self.index(shard)?))
            .map_err(|error| error.in_shard(self.shards[shard].file.display_name()))
    }

    fn parquet_reader<'a>(
        &'a self,
        shard: usize,
        file: &'a Blob,
        footer: &'a ParquetFooter,
    ) -> ParquetReader<'a> {
        ParquetReader { file, footer, limits: self.context.limits(), caches: &self.caches, shard }
    }

    /// Appends rows of the column `name` to `out`, as the type that the split's features give it.
    pub(crate) fn read(
        &self,
        name: &str,
        rows: Range<usize>,
        names: FileNames,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        let (_, feature) = self.features.find(name)?;
        let data_type = feature.data_type();
        for (shard, rows) in split_rows(&self.starts, rows) {
            self.context.cancel().check()?;
            self.with_index(shard, |index| {
                if self.has_checked_columns && !index.columns.contains_key(name) {
                    out.push(ColumnSlice::Arrow(new_null_array(&data_type, rows.len())));
                    return Ok(());
                }
                let column = index.column_index(name)?;
                let first_new = out.len();
                self.read_stored(shard, index, column, rows, names, out)?;
                let stored = index.layout.schema().field(column);
                if *stored.data_type() != data_type {
                    for slice in out.split_off(first_new) {
                        slice.cast(stored, feature, out)?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Appends rows of one shard to `out`, as the type that they are stored in.
    fn read_stored(
        &self,
        shard: usize,
        index: &ShardIndex,
        column: usize,
        rows: Range<usize>,
        names: FileNames,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        match &index.layout {
            ShardLayout::Parquet(footer) => {
                let file = self.open_file(shard)?;
                self.parquet_reader(shard, &file, footer).read(column, rows, names, out)
            }
            ShardLayout::Ipc(index) => index.read_rows(column, rows, &self.caches, shard, out),
        }
    }

    /// Whether any shard has this column, kept or not.
    pub(crate) fn stores_column(&self, name: &str) -> Result<bool> {
        for shard in 0..self.shards.len() {
            if self.with_index(shard, |index| Ok(index.columns.contains_key(name)))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Rows of one shard as they are stored, or `None` if it lacks the column. A nested column is
    /// not read, since it may hold files, and comes as nulls of its type.
    pub(crate) fn stored_values(
        &self,
        shard: usize,
        name: &str,
        rows: Range<usize>,
    ) -> Result<Option<ArrayRef>> {
        let values = self.with_index(shard, |index| {
            let Some(&column) = index.columns.get(name) else { return Ok(None) };
            let data_type = index.layout.schema().field(column).data_type();
            if data_type.is_nested() {
                return Ok(Some(new_null_array(data_type, rows.len())));
            }
            let mut slices = Vec::new();
            self.read_stored(shard, index, column, rows, FileNames::Optional, &mut slices)?;
            join(slices, data_type).map(Some)
        });
        values.map_err(|error| error.in_column(name))
    }

    /// The index of the shard that holds a row, and the row's index within it.
    fn locate(&self, row: usize) -> (usize, usize) {
        let shard = part_of(&self.starts, row);
        (shard, row - self.starts[shard])
    }

    /// The shard that holds a row, as messages name it.
    pub(crate) fn shard_name(&self, row: usize) -> String {
        let (shard, _) = self.locate(row);
        self.shards[shard].file.display_name()
    }

    /// The file of the shard that holds a row, and the row's index within it.
    pub(crate) fn file_at(&self, row: usize) -> Result<(Arc<Blob>, usize)> {
        let (shard, row) = self.locate(row);
        Ok((self.open_file(shard)?, row))
    }

    /// The bytes that the shards take.
    pub(crate) fn size(&self) -> Result<u64> {
        (0..self.shards.len()).map(|shard| self.shard_size(shard)).sum()
    }

    fn shard_size(&self, shard: usize) -> Result<u64> {
        let Shard { file, version, .. } = &self.shards[shard];
        if let Some(listed) = &file.listed {
            return Ok(listed.size);
        }
        match version {
            Some(version) => Ok(version.size),
            None => Ok(self.open_file(shard)?.len()),
        }
    }

    /// Asks a server at once for what reading these columns of a row would ask one by one.
    pub(crate) fn prefetch(&self, columns: &Features, row: usize) -> Result<()> {
        let (shard, row) = self.locate(row);
        if !self.shards[shard].file.folder.is_remote() {
            return Ok(());
        }
        let fetched = self.with_index(shard, |index| {
            if let ShardLayout::Parquet(footer) = &index.layout {
                let columns = columns.iter().filter_map(|(name, _)| index.column_index(name).ok());
                let file = self.open_file(shard)?;
                self.parquet_reader(shard, &file, footer).prefetch(columns, row);
            }
            Ok(())
        });
        match fetched {
            // The reads that follow report damage, and name the column that has it.
            Err(error) if error.is_about_the_data() => Ok(()),
            other => other,
        }
    }

    /// The CRC-32 of a row's embedded bytes, if its shard has recorded one.
    pub(crate) fn stored_checksum(&self, name: &str, row: usize) -> Result<Option<u32>> {
        let (shard, row) = self.locate(row);
        self.with_index(shard, |index| {
            let ShardLayout::Parquet(footer) = &index.layout else { return Ok(None) };
            let Some(&column) = index.columns.get(name) else { return Ok(None) };
            let file = self.open_file(shard)?;
            self.parquet_reader(shard, &file, footer).stored_checksum(column, row)
        })
    }

    /// Compares a row's embedded bytes with their checksum. Only reelset's own shards have one.
    pub(crate) fn verify(&self, name: &str, row: usize) -> Result<()> {
        let (shard, row) = self.locate(row);
        self.with_index(shard, |index| {
            let ShardLayout::Parquet(footer) = &index.layout else { return Ok(()) };
            if self.has_checked_columns && !index.columns.contains_key(name) {
                return Ok(());
            }
            let file = self.open_file(shard)?;
            self.parquet_reader(shard, &file, footer).verify(index.column_index(name)?, row)
        })
    }
}

/// Whether a card alone tells how a feature is stored, which it cannot for a type unknown to us.
fn is_spelled_out(feature: &FeatureType) -> bool {
    match feature {
        FeatureType::Value(_) | FeatureType::ClassLabel(_) => true,
        // A card spells Arrow's fixed-shape tensor as a fixed-size list.
        FeatureType::List(list) => !list.is_fixed_size() && is_spelled_out(list.item()),
        FeatureType::Struct(fields) => fields.iter().all(|(_, field)| is_spelled_out(field)),
        FeatureType::File(file) => !file.is_presumed() && file.with_decode(true).decodes(),
        FeatureType::Foreign(_) => false,
    }
}

fn file_weight(file: &Blob) -> usize {
    if file.is_remote() { REMOTE_FILE_WEIGHT } else { LOCAL_FILE_WEIGHT }
}
