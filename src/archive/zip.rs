//! A zip's index, from its central directory alone.
//!
//! The `zip` crate parses the directory, and the members are read here, by range. A member's local
//! header is read only when the member is opened, so listing a remote zip takes few requests. The
//! sections named below are those of the format's APPNOTE.TXT.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};

use ::zip::result::ZipError;
use ::zip::{CompressionMethod, ZipArchive};

use super::compression::Compression;
use super::member::{CompressedMember, StoredMember};
use super::metered::MeteredReader;
use super::{ArchiveIndex, Member, MemberContent};
use crate::base::{Cancel, Error, Limit, Limits, Result};
use crate::blob::{Access, Blob};

// The local file header, section 4.3.7.
const LOCAL_MAGIC: &[u8] = b"PK\x03\x04";
const LOCAL_HEADER_LEN: u64 = 30;
const LOCAL_NAME_LEN_AT: usize = 26;
const LOCAL_EXTRA_LEN_AT: usize = 28;

// An entry of the central directory, section 4.3.12.
const ENTRY_MAGIC: &[u8] = b"PK\x01\x02";
const ENTRY_HEADER_LEN: usize = 46;
const ENTRY_NAME_LEN_AT: usize = 28;
const ENTRY_EXTRA_LEN_AT: usize = 30;
const ENTRY_COMMENT_LEN_AT: usize = 32;

// The end of central directory record, section 4.3.16. A comment may follow it.
const END_MAGIC: &[u8] = b"PK\x05\x06";
const END_RECORD_LEN: usize = 22;
const END_ENTRY_COUNT_AT: usize = 10;
const MAX_END_LEN: u64 = END_RECORD_LEN as u64 + 0xFFFF;

/// Deflate cannot shrink anything by more than this.
const BEST_DEFLATE_RATIO: u64 = 1032;

/// What the central directory says of one member's bytes.
#[derive(Clone)]
pub(super) struct ZipMember {
    /// The offset of its local header.
    header_offset: u64,
    stored_size: u64,
    crc: u32,
    compression: Option<Compression>,
}

/// Whether a file starts as a zip does: with a member, or with the end record if it has none.
pub(super) fn has_signature(head: &[u8]) -> bool {
    head.starts_with(LOCAL_MAGIC) || head.starts_with(END_MAGIC)
}

pub(super) fn read_index(blob: &Blob, access: &Access) -> Result<ArchiveIndex> {
    let declared_count = declared_entry_count(blob)?;
    let reader = MeteredReader::new(blob, &access.limits, "the size of the zip's directory");
    let archive = ZipArchive::new(BufReader::new(reader)).map_err(damage)?;
    let mut index = ArchiveIndex { is_zip: true, ..ArchiveIndex::default() };
    // If the crate lists as many members as the zip declares, no name is there twice.
    if declared_count != Some(archive.len()) {
        let directory = blob.slice(archive.central_directory_start()..blob.len())?;
        index.repeated = repeated_names(&directory)?;
    }
    for entry_index in 0..archive.len() {
        let entry = archive.by_index_data(entry_index).map_err(damage)?;
        // Many tools write UTF-8 without saying so.
        let name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.into(),
            Err(_) => entry.name().map_err(damage)?,
        };
        if name.ends_with(['/', '\\']) {
            continue;
        }
        let zipped = |compression| {
            MemberContent::Zipped(ZipMember {
                header_offset: entry.header_start(),
                stored_size: entry.compressed_size(),
                crc: entry.crc32(),
                compression,
            })
        };
        let content = match entry.compression() {
            _ if entry.encrypted() => MemberContent::Unreadable("the member is encrypted".into()),
            _ if entry.is_symlink() => MemberContent::Unreadable("the member is a link".into()),
            CompressionMethod::STORE => zipped(None),
            CompressionMethod::DEFLATE => zipped(Some(Compression::Deflate)),
            CompressionMethod::BZIP2 => zipped(Some(Compression::Bzip2)),
            CompressionMethod::ZSTD => zipped(Some(Compression::Zstd)),
            other => MemberContent::Unreadable(format!(
                "zip method {other} is not supported; use deflate, or none"
            )),
        };
        let member =
            Member { size: entry.size(), version: format!("{:08x}", entry.crc32()), content };
        index.add(&name, member, &access.limits)?;
    }
    Ok(index)
}

/// The count of entries in the end record. `None` if a comment follows that record.
fn declared_entry_count(blob: &Blob) -> Result<Option<usize>> {
    // Finding no end record, the crate would search the whole file backwards.
    let tail = blob.read(blob.len().saturating_sub(MAX_END_LEN)..blob.len())?;
    if !tail.windows(4).rev().any(|bytes| bytes == END_MAGIC) {
        if has_signature(&blob.head(4)?) {
            return Err(Error::corrupt("the zip is cut short"));
        }
        return Err(Error::corrupt("this is neither a zip nor a tar"));
    }
    match tail.last_chunk::<END_RECORD_LEN>() {
        Some(end) if end.starts_with(END_MAGIC) => Ok(Some(u16_at(end, END_ENTRY_COUNT_AT))),
        _ => Ok(None),
    }
}

fn u16_at(bytes: &[u8], offset: usize) -> usize {
    u16::from_le_bytes([bytes[offset], bytes[offset + 1]]).into()
}

/// The crate lists only the last member of each name, so the others are looked for here.
fn repeated_names(directory: &Blob) -> Result<Vec<String>> {
    let cut_short = |error| Error::from_decoder(error, "the zip is damaged");
    let mut input = BufReader::new(directory.reader());
    let mut seen = HashSet::new();
    let mut repeated = Vec::new();
    let mut header = [0; ENTRY_HEADER_LEN];
    // The buffer may end within the magic, so only its first byte can be peeked at.
    while input.fill_buf()?.starts_with(&ENTRY_MAGIC[..1]) {
        input.read_exact(&mut header[..4]).map_err(cut_short)?;
        if !header.starts_with(ENTRY_MAGIC) {
            break;
        }
        input.read_exact(&mut header[4..]).map_err(cut_short)?;
        let name_len = u16_at(&header, ENTRY_NAME_LEN_AT);
        let rest_len = u16_at(&header, ENTRY_EXTRA_LEN_AT) + u16_at(&header, ENTRY_COMMENT_LEN_AT);
        let mut name = vec![0; name_len + rest_len];
        input.read_exact(&mut name).map_err(cut_short)?;
        name.truncate(name_len);
        if let Some(earlier) = seen.replace(name)
            && !earlier.ends_with(b"/")
        {
            repeated.push(String::from_utf8_lossy(&earlier).into_owned());
        }
    }
    Ok(repeated)
}

impl ZipMember {
    /// The member's content, which the directory declares to have `size` bytes.
    pub(super) fn open(
        &self,
        archive: &Blob,
        size: u64,
        limits: &Limits,
        cancel: &Cancel,
    ) -> Result<Blob> {
        let stored = self.stored_bytes(archive)?;
        let is_possible = match self.compression {
            None => size == stored.len(),
            Some(Compression::Deflate) => size / BEST_DEFLATE_RATIO <= stored.len(),
            Some(_) => true,
        };
        if !is_possible {
            let why = format!("{} stored bytes cannot hold {size}", stored.len());
            return Err(Error::corrupt(why));
        }
        let Some(compression) = self.compression else {
            return Ok(Blob::from_source(StoredMember::new(stored, self.crc), size));
        };
        limits.check(Limit::InflatedBytes, size, "the member's inflated size")?;
        let member = CompressedMember::new(stored, compression, size, self.crc, cancel.clone());
        Ok(Blob::from_source(member, size))
    }

    /// The bytes that follow the local header, whose length only that header gives.
    fn stored_bytes(&self, archive: &Blob) -> Result<Blob> {
        let header = slice_of(archive, self.header_offset, LOCAL_HEADER_LEN)?.read_all()?;
        if !header.starts_with(LOCAL_MAGIC) {
            return Err(Error::corrupt("the member's header is damaged"));
        }
        let rest_len = u16_at(&header, LOCAL_NAME_LEN_AT) + u16_at(&header, LOCAL_EXTRA_LEN_AT);
        slice_of(archive, self.header_offset + LOCAL_HEADER_LEN + rest_len as u64, self.stored_size)
    }
}

fn slice_of(archive: &Blob, offset: u64, len: u64) -> Result<Blob> {
    let slice = archive.slice(offset..offset.saturating_add(len));
    slice.map_err(|_| Error::corrupt("the member lies outside the zip"))
}

fn damage(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => Error::from_decoder(error, "the zip is damaged"),
        other => Error::corrupt(format!("the zip is damaged: {other}")),
    }
}
