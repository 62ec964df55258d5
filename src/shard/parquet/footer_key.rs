//! The `reelset` key in a footer's `key_value_metadata`.
//!
//! Its value is JSON with the format version, the cells' checksums, and where the indexes of videos
//! lie. Other readers ignore it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use parquet::file::metadata::{FileMetaData, KeyValue};
use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};
use crate::shard::manifest::{FORMAT_VERSION, check_version};

pub(super) const KEY: &str = "reelset";

#[derive(Debug, Serialize, Deserialize)]
struct FooterValue {
    version: u32,
    /// For each column with cells, the Base64 of a little-endian CRC-32 for each row.
    crc32: IndexMap<String, String>,
    #[serde(default, skip_deserializing, skip_serializing_if = "IndexMap::is_empty")]
    video_indexes: IndexTables,
}

/// For each column with indexes of videos, the offset and the size of its table of them.
pub(super) type IndexTables = IndexMap<String, (u64, u64)>;

/// For each column with cells, the CRC-32 of the embedded bytes of each row.
pub(super) type Checksums = IndexMap<String, Vec<u32>>;

pub(super) fn encode(checksums: &Checksums, tables: &IndexTables) -> KeyValue {
    let mut crc32 = IndexMap::new();
    for (column, sums) in checksums {
        let bytes: Vec<u8> = sums.iter().flat_map(|sum| sum.to_le_bytes()).collect();
        crc32.insert(column.clone(), STANDARD.encode(bytes));
    }
    let value = FooterValue { version: FORMAT_VERSION, crc32, video_indexes: tables.clone() };
    KeyValue::new(KEY.to_owned(), serde_json::json!(value).to_string())
}

fn json_of(file: &FileMetaData) -> Option<&str> {
    file.key_value_metadata()?.iter().find(|pair| pair.key == KEY)?.value.as_deref()
}

/// Refuses a shard of a newer format.
pub(super) fn check(file: &FileMetaData) -> Result<()> {
    match json_of(file) {
        Some(json) => check_version(json.as_bytes()),
        None => Ok(()),
    }
}

/// Another program may have copied the key into a shard that it does not describe.
fn own_json_of(file: &FileMetaData) -> Option<&str> {
    json_of(file).filter(|_| file.created_by().unwrap_or_default().starts_with(KEY))
}

/// Rows can be read without them, so there are none if their entry is damaged.
pub(super) fn index_tables(file: &FileMetaData) -> IndexTables {
    #[derive(Deserialize)]
    struct Tables {
        video_indexes: IndexTables,
    }

    let json = own_json_of(file).filter(|json| json.contains("video_indexes"));
    let tables = json.and_then(|json| serde_json::from_str::<Tables>(json).ok());
    tables.map(|tables| tables.video_indexes).unwrap_or_default()
}

/// There are none for a shard that another program wrote.
pub(super) fn checksums(file: &FileMetaData) -> Result<Checksums> {
    let mut checksums = Checksums::new();
    let Some(json) = own_json_of(file) else { return Ok(checksums) };
    let damaged = || Error::corrupt("the checksums in its footer are damaged");
    let value: FooterValue = serde_json::from_str(json).map_err(|_| damaged())?;
    for (column, text) in value.crc32 {
        let bytes = STANDARD.decode(text).map_err(|_| damaged())?;
        let (sums, _) = bytes.as_chunks();
        if sums.len() as i64 != file.num_rows() {
            return Err(damaged());
        }
        checksums.insert(column, sums.iter().map(|sum| u32::from_le_bytes(*sum)).collect());
    }
    Ok(checksums)
}
