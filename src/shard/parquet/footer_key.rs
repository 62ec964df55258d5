//! The `reelset` key of a shard's footer: the format version and the cells' checksums.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use parquet::file::metadata::{FileMetaData, KeyValue};
use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};
use crate::shard::manifest::{FORMAT_VERSION, check_version};

pub(super) const KEY: &str = "reelset";

#[derive(Debug, Serialize, Deserialize)]
struct Stamp {
    version: u32,
    /// For each column with cells, Base64 of a little-endian CRC-32 a row.
    crc32: IndexMap<String, String>,
}

/// For each column with cells, the CRC-32 of the embedded bytes of each row.
pub(super) type Checksums = IndexMap<String, Vec<u32>>;

pub(super) fn write(checksums: &Checksums) -> KeyValue {
    let encode = |sums: &[u32]| {
        STANDARD.encode(sums.iter().flat_map(|sum| sum.to_le_bytes()).collect::<Vec<_>>())
    };
    let crc32 = checksums.iter().map(|(column, sums)| (column.clone(), encode(sums))).collect();
    KeyValue::new(
        KEY.to_owned(),
        serde_json::json!(Stamp { version: FORMAT_VERSION, crc32 }).to_string(),
    )
}

fn text(file: &FileMetaData) -> Option<&str> {
    file.key_value_metadata()?.iter().find(|pair| pair.key == KEY)?.value.as_deref()
}

/// Refuses a shard of a newer format.
pub(super) fn check(file: &FileMetaData) -> Result<()> {
    text(file).map_or(Ok(()), |json| check_version(json.as_bytes()))
}

/// Empty for a shard that another program wrote, even if it copied the key from one of ours.
pub(super) fn checksums(file: &FileMetaData) -> Result<Checksums> {
    let is_ours = file.created_by().is_some_and(|name| name.starts_with(KEY));
    let Some(json) = text(file).filter(|_| is_ours) else { return Ok(Checksums::new()) };
    let damaged = || Error::corrupt("the checksums in its footer are damaged");
    let stamp: Stamp = serde_json::from_str(json).map_err(|_| damaged())?;
    let decode = |(column, text): (String, String)| {
        let bytes =
            STANDARD.decode(text).ok().filter(|bytes| bytes.len() as i64 / 4 == file.num_rows());
        let bytes = bytes.ok_or_else(damaged)?;
        Ok((column, bytes.as_chunks().0.iter().map(|sum| u32::from_le_bytes(*sum)).collect()))
    };
    stamp.crc32.into_iter().map(decode).collect()
}
