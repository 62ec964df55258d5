//! A zip's index, from its central directory alone.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};

use ::zip::result::ZipError;
use ::zip::{CompressionMethod, ZipArchive};

use super::member::{Checked, Compression, Inflating};
use super::metered::Metered;
use super::{Content, Index, Member};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::{Access, Blob};

const MEMBER_MAGIC: &[u8] = b"PK\x03\x04";
const END_MAGIC: &[u8] = b"PK\x05\x06";
const ENTRY_MAGIC: &[u8] = b"PK\x01\x02";
const MEMBER_HEADER: u64 = 30;
const DIRECTORY_ENTRY: usize = 46;
const END_RECORD: usize = 22;
/// The end record with the longest comment.
const LONGEST_END: u64 = END_RECORD as u64 + 0xFFFF;
/// Deflate cannot shrink anything by more than this.
const BEST_DEFLATE_RATIO: u64 = 1032;

#[derive(Clone)]
pub(super) struct Zipped {
    header: u64,
    stored_size: u64,
    crc: u32,
    compression: Option<Compression>,
}

pub(super) fn starts(head: &[u8]) -> bool {
    head.starts_with(MEMBER_MAGIC) || head.starts_with(END_MAGIC)
}

pub(super) fn index(blob: &Blob, access: &Access) -> Result<Index> {
    // Finding no end record, the crate would search the whole file backwards.
    let tail = blob.read(blob.len().saturating_sub(LONGEST_END)..blob.len())?;
    if !tail.windows(4).rev().any(|bytes| bytes == END_MAGIC) {
        let is_zip = starts(&blob.head(4)?);
        return Err(Error::corrupt(if is_zip {
            "the zip is cut short"
        } else {
            "this is neither a zip nor a tar"
        }));
    }
    let reader = Metered::new(blob, &access.limits, "the size of the zip's directory");
    let archive = ZipArchive::new(BufReader::new(reader)).map_err(damage)?;
    let mut index = Index { is_zip: true, ..Index::default() };
    let end = tail.last_chunk::<END_RECORD>().filter(|end| end.starts_with(END_MAGIC));
    if end.is_none_or(|end| number(end, 10) != archive.len()) {
        index.repeated =
            repeated_names(&blob.slice(archive.central_directory_start()..blob.len())?)?;
    }
    for position in 0..archive.len() {
        let entry = archive.by_index_data(position).map_err(damage)?;
        // Many tools write UTF-8 without saying so.
        let name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.into(),
            Err(_) => entry.name().map_err(damage)?,
        };
        if name.ends_with(['/', '\\']) {
            continue;
        }
        let zipped = |compression| {
            let (header, stored_size) = (entry.header_start(), entry.compressed_size());
            Content::Zipped(Zipped { header, stored_size, crc: entry.crc32(), compression })
        };
        let content = match entry.compression() {
            _ if entry.encrypted() => Content::Unreadable("the member is encrypted".into()),
            _ if entry.is_symlink() => Content::Unreadable("the member is a link".into()),
            CompressionMethod::STORE => zipped(None),
            CompressionMethod::DEFLATE => zipped(Some(Compression::Deflate)),
            CompressionMethod::BZIP2 => zipped(Some(Compression::Bzip2)),
            CompressionMethod::ZSTD => zipped(Some(Compression::Zstd)),
            other => Content::Unreadable(format!(
                "zip method {other} is not supported; use deflate, or none"
            )),
        };
        let member =
            Member { size: entry.size(), version: format!("{:08x}", entry.crc32()), content };
        index.add(&name, member, &access.limits)?;
    }
    Ok(index)
}

fn number(bytes: &[u8], at: usize) -> usize {
    u16::from_le_bytes([bytes[at], bytes[at + 1]]).into()
}

/// The crate lists only the last member of each name, so the others are looked for here.
fn repeated_names(directory: &Blob) -> Result<Vec<String>> {
    let cut_short = |error| Error::from_decoder(error, "the zip is damaged");
    let mut input = BufReader::new(directory.reader());
    let (mut seen, mut repeated, mut entry) = (HashSet::new(), Vec::new(), [0; DIRECTORY_ENTRY]);
    while input.fill_buf()?.starts_with(b"P") {
        input.read_exact(&mut entry[..4]).map_err(cut_short)?;
        if !entry.starts_with(ENTRY_MAGIC) {
            break;
        }
        input.read_exact(&mut entry[4..]).map_err(cut_short)?;
        let mut name = vec![0; number(&entry, 28) + number(&entry, 30) + number(&entry, 32)];
        input.read_exact(&mut name).map_err(cut_short)?;
        name.truncate(number(&entry, 28));
        let earlier = seen.replace(name).filter(|name| !name.ends_with(b"/"));
        repeated.extend(earlier.map(|name| String::from_utf8_lossy(&name).into_owned()));
    }
    Ok(repeated)
}

impl Zipped {
    pub(super) fn open(&self, archive: &Blob, size: u64, limits: &Limits) -> Result<Blob> {
        let part = |start: u64, len: u64| {
            let outside = |_| Error::corrupt("the member lies outside the zip");
            archive.slice(start..start.saturating_add(len)).map_err(outside)
        };
        let header = part(self.header, MEMBER_HEADER)?.read_all()?;
        if !header.starts_with(MEMBER_MAGIC) {
            return Err(Error::corrupt("the member's header is damaged"));
        }
        let length_at = |at| number(&header, at) as u64;
        let stored =
            part(self.header + MEMBER_HEADER + length_at(26) + length_at(28), self.stored_size)?;
        let possible = match self.compression {
            None => size == stored.len(),
            Some(Compression::Deflate) => size / BEST_DEFLATE_RATIO <= stored.len(),
            Some(_) => true,
        };
        if !possible {
            return Err(Error::corrupt(format!(
                "{} stored bytes cannot hold {size}",
                stored.len()
            )));
        }
        let Some(compression) = self.compression else {
            return Ok(Blob::from_source(Checked::new(stored, self.crc), size));
        };
        limits.check(Limit::InflatedBytes, size, "the member's inflated size")?;
        Ok(Blob::from_source(Inflating::new(stored, compression, size, self.crc), size))
    }
}

fn damage(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => Error::from_decoder(error, "the zip is damaged"),
        other => Error::corrupt(format!("the zip is damaged: {other}")),
    }
}
