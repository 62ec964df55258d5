//! Large buffers that are kept for reuse, since fresh memory costs a page fault every 4 kB.

use std::sync::Mutex;

use bytes::{Buf, Bytes, BytesMut};

use super::sample::Sample;
use crate::base::{Result, zeroed};

const MAX_IDLE_BYTES: usize = 256 << 20;
const MAX_IDLE_BUFFERS: usize = 64;
/// JAX and TensorFlow take memory over without a copy only if it is aligned like this.
const ALIGNMENT: usize = 64;

/// Only ever tried, never waited for: a forked child may have inherited it locked.
static IDLE: Mutex<Vec<BytesMut>> = Mutex::new(Vec::new());

/// Memory for frames. It holds old content until it is written.
#[derive(Default)]
pub struct FrameBuffer {
    bytes: BytesMut,
    /// Parts of a split buffer are not kept, as each would hold on to the whole.
    is_whole: bool,
}

impl std::fmt::Debug for FrameBuffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "FrameBuffer({} bytes)", self.bytes.len())
    }
}

impl FrameBuffer {
    pub(crate) fn new(len: usize) -> Result<Self> {
        let fits = |bytes: &BytesMut| (len..=len + len / 4 + ALIGNMENT).contains(&bytes.capacity());
        let reused = IDLE.try_lock().ok().and_then(|mut idle| {
            let place = idle.iter().rposition(fits)?;
            Some(idle.remove(place))
        });
        let mut bytes = match reused {
            Some(bytes) => bytes,
            None => {
                let mut fresh =
                    BytesMut::from(Bytes::from(zeroed::<u8>(len.saturating_add(ALIGNMENT))?));
                fresh.advance(fresh.as_ptr().addr().wrapping_neg() % ALIGNMENT);
                fresh
            }
        };
        bytes.resize(len, 0);
        Ok(Self { bytes, is_whole: true })
    }

    /// Equal parts that different threads can own and write.
    pub(crate) fn split(mut self, parts: usize) -> Vec<Self> {
        let mut rest = std::mem::take(&mut self.bytes);
        let size = rest.len() / parts;
        let firsts: Vec<_> = (1..parts).map(|_| rest.split_to(size)).collect();
        firsts.into_iter().chain([rest]).map(|bytes| Self { bytes, is_whole: false }).collect()
    }

    /// Undoes [`split`](Self::split) without a copy.
    pub(crate) fn join(parts: impl Iterator<Item = Self>) -> Self {
        let mut bytes = BytesMut::new();
        parts.for_each(|mut part| bytes.unsplit(std::mem::take(&mut part.bytes)));
        Self { bytes, is_whole: true }
    }

    /// The content as `u8` or `u16`.
    pub fn samples<T: Sample>(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes)
    }

    pub(crate) fn samples_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl Drop for FrameBuffer {
    fn drop(&mut self) {
        if !self.is_whole || !(1..=MAX_IDLE_BYTES).contains(&self.bytes.len()) {
            return;
        }
        let Ok(mut idle) = IDLE.try_lock() else { return };
        idle.push(std::mem::take(&mut self.bytes));
        while idle.len() > MAX_IDLE_BUFFERS
            || idle.iter().map(BytesMut::capacity).sum::<usize>() > MAX_IDLE_BYTES
        {
            idle.remove(0);
        }
    }
}
