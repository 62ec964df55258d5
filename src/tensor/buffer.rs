//! Zeroed, aligned memory whose allocation may fail.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::base::{Result, cores, try_map, zeroed};

/// From this size on, huge pages save most of the time that touching fresh memory costs.
const HUGE_PAGES_FROM: usize = 4 << 20;
/// The share of a large copy that one thread takes at a time.
const PIECE: usize = 16 << 20;

/// Bytes that are aligned for every element type.
pub(crate) enum Buffer {
    Heap { words: Vec<u128>, len: usize },
    Mapped(MmapMut),
}

impl Buffer {
    pub(crate) fn zeroed(len: usize) -> Result<Self> {
        if len >= HUGE_PAGES_FROM
            && let Ok(pages) = MmapMut::map_anon(len)
        {
            // Only a hint: small pages are slower, not wrong.
            #[cfg(target_os = "linux")]
            let _ = pages.advise(memmap2::Advice::HugePage);
            return Ok(Self::Mapped(pages));
        }
        Ok(Self::Heap { words: zeroed(len.div_ceil(size_of::<u128>()))?, len })
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::zeroed(bytes.len())?;
        let threads = if bytes.len() > PIECE { cores() } else { 1 };
        try_map(buffer.chunks_mut(PIECE).zip(bytes.chunks(PIECE)), threads, |(to, from)| {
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
