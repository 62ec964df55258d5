//! Boxes and their fields (4.2).
//!
//! A box is a size, a type and a body, which may hold more boxes. The body of a full box begins with
//! a byte of `version` and three of `flags`. Fields are big-endian, and every read is checked
//! against the body's end.

use std::ops::Range;

pub(super) type BoxType = [u8; 4];

pub(super) struct BoxHeader {
    pub(super) box_type: BoxType,
    pub(super) header_size: u64,
    /// Of the whole box, with its header.
    pub(super) size: u64,
}

impl BoxHeader {
    pub(super) const MAX_SIZE: u64 = 16;

    /// `available` is the number of bytes from the box's start to the end of what holds it.
    pub(super) fn read(data: &[u8], available: u64) -> Option<Self> {
        let box_type = *data.get(4..)?.first_chunk()?;
        let (header_size, size) = match u32::from_be_bytes(*data.first_chunk()?) {
            0 => (8, available),
            1 => (16, u64::from_be_bytes(*data.get(8..)?.first_chunk()?)), // largesize
            size => (8, size.into()),
        };
        if size < header_size {
            return None;
        }
        Some(Self { box_type, header_size, size })
    }
}

/// The `moov` box, or one inside it.
#[derive(Clone)]
pub(super) struct Mp4Box<'a> {
    moov: &'a [u8],
    pub(super) box_type: BoxType,
    /// Where its body lies in the bytes of `moov`.
    pub(super) body: Range<usize>,
}

impl<'a> Mp4Box<'a> {
    pub(super) fn root(moov: &'a [u8]) -> Self {
        let start = match BoxHeader::read(moov, moov.len() as u64) {
            Some(header) => header.header_size as usize,
            None => moov.len(),
        };
        Self { moov, box_type: *b"moov", body: start..moov.len() }
    }

    pub(super) fn data(&self) -> &'a [u8] {
        &self.moov[self.body.clone()]
    }

    /// A child that runs past this box's end is cut there.
    pub(super) fn children(&self) -> impl Iterator<Item = Mp4Box<'a>> + use<'a> {
        let moov = self.moov;
        let mut rest = self.body.clone();
        std::iter::from_fn(move || {
            let header = BoxHeader::read(&moov[rest.clone()], rest.len() as u64)?;
            let end = rest.start + header.size.min(rest.len() as u64) as usize;
            let body = rest.start + header.header_size as usize..end;
            rest.start = end;
            Some(Mp4Box { moov, box_type: header.box_type, body })
        })
    }

    /// The first child of a type.
    pub(super) fn child(&self, box_type: &BoxType) -> Option<Self> {
        self.children().find(|child| child.box_type == *box_type)
    }

    /// The `stbl` of a `trak`.
    pub(super) fn sample_table(&self) -> Option<Self> {
        self.child(b"mdia")?.child(b"minf")?.child(b"stbl")
    }

    /// Whether a full box is of version 1, whose times have 64 bits.
    pub(super) fn has_wide_times(&self) -> bool {
        self.data().first() == Some(&1)
    }

    /// The 32-bit field at an offset in the body.
    pub(super) fn u32_at(&self, offset: usize) -> Option<u32> {
        Some(u32::from_be_bytes(*self.data().get(offset..)?.first_chunk()?))
    }

    /// The field after `creation_time` and `modification_time`. That is the `timescale` of `mvhd`
    /// (8.2.2) and of `mdhd` (8.4.2), and the `track_ID` of `tkhd` (8.3.2).
    pub(super) fn field_after_dates(&self) -> Option<u32> {
        self.u32_at(if self.has_wide_times() { 20 } else { 12 })
    }

    /// The first field of a full box that holds a table.
    pub(super) fn entry_count(&self) -> Option<u32> {
        self.u32_at(4)
    }

    /// The entries that follow `entry_count`, each as `N` words of 32 bits. `None` if the box is too
    /// short for its count, so a false count allocates nothing.
    pub(super) fn entries<const N: usize>(
        &self,
    ) -> Option<impl ExactSizeIterator<Item = [u32; N]> + use<'a, N>> {
        let count = self.entry_count()? as usize;
        let (words, _) = self.data()[ENTRIES_OFFSET..].as_chunks::<4>();
        let (entries, _) = words.as_chunks::<N>();
        Some(entries.get(..count)?.iter().map(|entry| entry.map(u32::from_be_bytes)))
    }
}

/// Where the entries of a table begin in its box's body, after `entry_count`.
pub(super) const ENTRIES_OFFSET: usize = 8;

/// A 64-bit field from its two words.
pub(super) fn join_words(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
