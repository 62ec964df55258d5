//! The names of a dataset's files, and `reelset.json`, which lists them.
//!
//! The manifest lets a reader count the rows without opening a shard, and tells a writer which files
//! are reelset's to replace. Its field names are part of the stored format.

use std::collections::BTreeMap;

use bytes::Bytes;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::parquet::ShardSummary;
use crate::base::{Error, ErrorKind, Limit, Result};
use crate::storage::{Context, FileCheck, Folder};

/// The version of the stored format that this crate writes, and the newest that it reads.
pub(crate) const FORMAT_VERSION: u32 = 1;
pub(crate) const MANIFEST: &str = "reelset.json";
pub(crate) const CARD: &str = "README.md";
/// A folder with this file holds a dataset that is not whole, unless the file has [`KeptRecords`].
pub(crate) const UNFINISHED: &str = ".reelset-unfinished";
/// The hidden folder of the splits that were set aside, each of which is a dataset of its own.
pub(crate) const REPLACED_FOLDER: &str = ".reelset-replaced";
pub(crate) const DEFAULT_SHARD_SIZE: u64 = 500_000_000;

/// Every file that reelset wrote into a folder, but for the card and the manifest itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) version: u32,
    pub(crate) shards: Vec<ShardEntry>,
    /// Files beside the shards, such as linked videos.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) files: Vec<String>,
    /// What each of `files` held when it was written. The first release recorded none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) file_checks: BTreeMap<String, FileCheck>,
    /// The `hf://` URL that a push has put before the links to `files`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pushed_to: Option<String>,
}

/// What the manifest records of one shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShardEntry {
    /// Relative to the dataset's folder.
    pub(crate) path: String,
    pub(crate) split: String,
    pub(crate) rows: u64,
    pub(crate) size: u64,
    #[serde(default)]
    pub(crate) checksum: String,
    /// The size of the page indexes and the footer, so that one read fetches them.
    #[serde(default)]
    pub(crate) tail: u64,
    /// What the shard was before each change of its columns, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier: Vec<EarlierShard>,
}

/// A whole shard that the file still starts with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EarlierShard {
    pub(crate) size: u64,
    pub(crate) checksum: String,
}

/// What [`UNFINISHED`] holds while shards grow: the records of the dataset that they start with.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct KeptRecords {
    pub(crate) card: String,
    pub(crate) manifest: Manifest,
}

impl ShardEntry {
    pub(crate) fn new(path: String, split: &str, summary: ShardSummary) -> Self {
        let ShardSummary { rows, size, checksum, tail } = summary;
        Self { path, split: split.to_owned(), rows, size, checksum, tail, earlier: Vec::new() }
    }

    /// The entry of this shard once it has grown.
    pub(crate) fn grown(&self, summary: ShardSummary) -> Self {
        let mut earlier = self.earlier.clone();
        earlier.push(EarlierShard { size: self.size, checksum: self.checksum.clone() });
        Self { earlier, ..Self::new(self.path.clone(), &self.split, summary) }
    }

    /// The entry of this shard before it last grew, if it has.
    pub(super) fn previous(&self) -> Option<Self> {
        let mut entry = self.clone();
        let EarlierShard { size, checksum } = entry.earlier.pop()?;
        Some(Self { size, checksum, tail: 0, ..entry })
    }

    /// The checksum that the shard was first written with.
    pub(super) fn first_checksum(&self) -> &str {
        self.earlier.first().map_or(&self.checksum, |first| &first.checksum)
    }
}

impl Manifest {
    pub(crate) fn new(shards: Vec<ShardEntry>) -> Self {
        Self {
            version: FORMAT_VERSION,
            shards,
            files: Vec::new(),
            file_checks: BTreeMap::new(),
            pushed_to: None,
        }
    }

    /// `None` if the folder has none. A damaged one is [`ErrorKind::Corrupt`].
    pub(crate) fn read(folder: &Folder, context: &Context) -> Result<Option<Self>> {
        let Some(json) = read_small(folder, MANIFEST, context)? else { return Ok(None) };
        Self::parse(&json).map(Some).map_err(|error| error.in_file(path_in(folder, MANIFEST)))
    }

    fn parse(json: &[u8]) -> Result<Self> {
        check_version(json)?;
        serde_json::from_slice(json).map_err(|error| Error::new(ErrorKind::Corrupt, error))
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("its keys are text") + "\n"
    }

    /// The paths of the shards and of the other files.
    pub(crate) fn listed_files(&self) -> impl Iterator<Item = &str> {
        let shards = self.shards.iter().map(|shard| &shard.path);
        shards.chain(&self.files).map(String::as_str)
    }

    /// The names of the splits, in the order of their first shards.
    pub(crate) fn splits(&self) -> Vec<&str> {
        let names: IndexSet<_> = self.shards.iter().map(|shard| shard.split.as_str()).collect();
        names.into_iter().collect()
    }
}

/// Refuses a manifest, journal or footer key of a newer format, whatever else has changed in it.
pub(crate) fn check_version(json: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    if let Ok(Versioned { version }) = serde_json::from_slice(json)
        && version > FORMAT_VERSION.into()
    {
        return Err(Error::unsupported(format!(
            "it is in reelset's format version {version}, and this release reads up to version \
             {FORMAT_VERSION}; upgrade reelset"
        )));
    }
    Ok(())
}

/// The content of a card or the like, if the folder has it.
pub(crate) fn read_small(folder: &Folder, name: &str, context: &Context) -> Result<Option<Bytes>> {
    let Some(blob) = folder.try_open(name)? else { return Ok(None) };
    let checked = context.limits().check(Limit::HeaderBytes, blob.len(), "the file's size");
    checked.map_err(|error| blob.locate_error(error))?;
    blob.read_all().map(Some)
}

/// A file of a folder, as messages name it.
pub(crate) fn path_in(folder: &Folder, name: &str) -> String {
    format!("{}/{name}", folder.to_string().trim_end_matches('/'))
}

/// A shard's path. A writer that cannot know the `count` leaves it out.
pub(crate) fn shard_name(split: &str, index: usize, count: Option<usize>) -> String {
    match count {
        Some(count) => format!("data/{split}-{index:05}-of-{count:05}.parquet"),
        None => format!("data/{split}-{index:05}.parquet"),
    }
}

/// Refuses a name that `datasets` would not take for a split.
pub(crate) fn check_split_name(name: &str) -> Result<()> {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    if name.split('.').all(is_word) && name != "all" {
        return Ok(());
    }
    let rule = "use letters, digits, _ and dots between them, and not \"all\"";
    Err(Error::invalid(format!("{name:?} cannot name a split: {rule}")))
}
