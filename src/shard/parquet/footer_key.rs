//! The `reelset` key in a footer's `key_value_metadata`.
//!
//! Its value is JSON with the format version and the cells' checksums. Other readers ignore it.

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
}

/// For each column with cells, the CRC-32 of the embedded bytes of each row.
pub(super) type Checksums = IndexMap<String, Vec<u32>>;

pub(super) fn encode(checksums: &Checksums) -> KeyValue {
    let mut crc32 = IndexMap::new();
    for (column, sums) in checksums {
        let bytes: Vec<u8> = sums.iter().flat_map(|sum| sum.to_le_bytes()).collect();
        crc32.insert(column.clone(), STANDARD.encode(bytes));
    }
    let value = FooterValue { version: FORMAT_VERSION, crc32 };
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

/// There are none for a shard that another program wrote, even if it copied the key from one of ours.
pub(super) fn checksums(file: &FileMetaData) -> Result<Checksums> {
    let mut checksums = Checksums::new();
    let Some(json) = json_of(file) else { return Ok(checksums) };
    if !file.created_by().unwrap_or_default().starts_with(KEY) {
        return Ok(checksums);
    }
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
