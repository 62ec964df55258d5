//! The file that holds one video's copy.
//!
//! It has a record for each GOP, then the index, and then the index's length and checksum. Records
//! and index are MessagePack. The index holds each record's checksum, so a clip reads and checks
//! only its own GOPs, however long the video is. Nothing is synced, since what a crash tears fails
//! its checksum.

use std::fs::File;
use std::io;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::folder::NewFile;
use crate::base::{Error, Result};
use crate::blob::{Blob, LocalFile};
use crate::video::{ProxyGop, ProxyLayout};

const TRAILER_LEN: u64 = 2 * size_of::<u64>() as u64;
/// Each write takes the folder's lock, so records are gathered until they are this large.
const WRITE_BYTES: usize = 1 << 20;

/// A [`ProxyGop`] as it is stored.
type Record<'a> = Option<Vec<&'a serde_bytes::Bytes>>;

#[derive(Serialize, Deserialize)]
struct Index {
    /// What errors call the source.
    name: Option<String>,
    layout: ProxyLayout,
    records: Vec<RecordPlace>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct RecordPlace {
    start: u64,
    len: u64,
    checksum: u64,
}

/// An open entry. Any error of it means that it is damaged.
pub(super) struct Entry {
    file: Blob,
    key: u128,
    index: Index,
}

impl Entry {
    pub(super) fn open(file: File, key: u128) -> Result<Self> {
        let len = file.metadata()?.len();
        let file = Blob::from_source(LocalFile(file), len);
        let index_end = len.checked_sub(TRAILER_LEN).ok_or_else(cut_short)?;
        let mut trailer = file.read(index_end..len)?;
        let (len, checksum) = (trailer.get_u64_le(), trailer.get_u64_le());
        let start = index_end.checked_sub(len).ok_or_else(cut_short)?;
        let index = read_checked(&file, key, RecordPlace { start, len, checksum })?;
        let index = rmp_serde::from_slice(&index).map_err(Error::corrupt)?;
        Ok(Self { file, key, index })
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.index.name.as_deref()
    }

    pub(super) fn layout(&self) -> &ProxyLayout {
        &self.index.layout
    }

    pub(super) fn read(&self, gop: usize) -> Result<ProxyGop> {
        let place = self.index.records.get(gop).ok_or_else(cut_short)?;
        let bytes = read_checked(&self.file, self.key, *place)?;
        let record: Record = rmp_serde::from_slice(&bytes).map_err(Error::corrupt)?;
        Ok(record.map(|packets| packets.iter().map(|packet| bytes.slice_ref(packet)).collect()))
    }
}

fn cut_short() -> Error {
    Error::corrupt("it is cut short")
}

fn read_checked(file: &Blob, key: u128, place: RecordPlace) -> Result<Bytes> {
    let bytes = file.read(place.start..place.start.saturating_add(place.len))?;
    if checksum(&bytes, key) != place.checksum {
        return Err(Error::corrupt("it fails its checksum"));
    }
    Ok(bytes)
}

/// It is tied to the key, so that a file under the wrong name is not believed.
fn checksum(bytes: &[u8], key: u128) -> u64 {
    xxh3_64_with_seed(bytes, xxh3_64(&key.to_le_bytes()))
}

/// An entry that is being written, from its first GOP to its last.
pub(super) struct EntryWriter<'a> {
    file: NewFile<'a>,
    key: u128,
    records: Vec<RecordPlace>,
    unwritten: Vec<u8>,
}

impl<'a> EntryWriter<'a> {
    pub(super) fn new(file: NewFile<'a>, key: u128) -> Self {
        Self { file, key, records: Vec::new(), unwritten: Vec::new() }
    }

    pub(super) fn push(&mut self, gop: &ProxyGop) -> io::Result<()> {
        let record: Record = gop
            .as_ref()
            .map(|packets| packets.iter().map(|packet| serde_bytes::Bytes::new(packet)).collect());
        let place = self.add(&record)?;
        self.records.push(place);
        if self.unwritten.len() >= WRITE_BYTES {
            self.file.append(&self.unwritten)?;
            self.unwritten.clear();
        }
        Ok(())
    }

    pub(super) fn commit(mut self, name: Option<String>, layout: ProxyLayout) -> io::Result<()> {
        let records = std::mem::take(&mut self.records);
        let place = self.add(&Index { name, layout, records })?;
        self.unwritten.extend(place.len.to_le_bytes());
        self.unwritten.extend(place.checksum.to_le_bytes());
        self.file.append(&self.unwritten)?;
        self.file.commit()
    }

    fn add(&mut self, value: &impl Serialize) -> io::Result<RecordPlace> {
        let offset = self.unwritten.len();
        rmp_serde::encode::write(&mut self.unwritten, value).map_err(io::Error::other)?;
        let bytes = &self.unwritten[offset..];
        let start = self.file.len() + offset as u64;
        Ok(RecordPlace { start, len: bytes.len() as u64, checksum: checksum(bytes, self.key) })
    }
}
