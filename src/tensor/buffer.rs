//! Zeroed, aligned memory whose allocation may fail.
//!
//! A small buffer is a vector of 16-byte words, which gives it the alignment of any element. A
//! large one is an anonymous mapping, and several threads share the work of copying into it.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::base::{Result, cores, try_map, zeroed};

/// From this size on, huge pages save most of the time that touching fresh memory costs.
const MIN_MAPPED_BYTES: usize = 4 << 20;
/// The share of a large copy that one thread takes at a time.
const COPY_BLOCK_BYTES: usize = 16 << 20;

/// Bytes that are aligned for every element type.
pub(super) enum Buffer {
    Heap { words: Vec<u128>, len: usize },
    Mapped(MmapMut),
}

impl Buffer {
    pub(super) fn zeroed(len: usize) -> Result<Self> {
        if len >= MIN_MAPPED_BYTES
            && let Ok(pages) = MmapMut::map_anon(len)
        {
            // Only a hint: small pages are slower, not wrong.
            #[cfg(target_os = "linux")]
            let _ = pages.advise(memmap2::Advice::HugePage);
            return Ok(Self::Mapped(pages));
        }
        Ok(Self::Heap { words: zeroed(len.div_ceil(size_of::<u128>()))?, len })
    }

    pub(super) fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::zeroed(bytes.len())?;
        let threads = if bytes.len() > COPY_BLOCK_BYTES { cores() } else { 1 };
        let blocks = buffer.chunks_mut(COPY_BLOCK_BYTES).zip(bytes.chunks(COPY_BLOCK_BYTES));
        try_map(blocks, threads, |(to, from)| {
            to.copy_from_slice(from);
            Ok(())
        })?;
        Ok(buffer)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap { words, len } => &bytemuck::cast_slice(words)[..*len],
            Self::Mapped(pages) => pages,
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap { words, len } => &mut bytemuck::cast_slice_mut(words)[..*len],
            Self::Mapped(pages) => pages,
        }
    }
}
