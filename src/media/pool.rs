//! Large buffers that are kept for reuse, since fresh memory costs a page fault every 4 kB.
//!
//! A dropped buffer goes to one pool for the whole process, which forgets its oldest when it is
//! full. A new buffer takes the newest idle one that is not much too large.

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
        let mut bytes = match take_idle(len) {
            Some(bytes) => bytes,
            None => allocate_aligned(len)?,
        };
        bytes.resize(len, 0);
        Ok(Self { bytes, is_whole: true })
    }

    /// Equal parts that different threads can own and write.
    pub(crate) fn split(mut self, parts: usize) -> Vec<Self> {
        let mut rest = std::mem::take(&mut self.bytes);
        let size = rest.len() / parts;
        let mut buffers = Vec::with_capacity(parts);
        for _ in 1..parts {
            buffers.push(Self { bytes: rest.split_to(size), is_whole: false });
        }
        buffers.push(Self { bytes: rest, is_whole: false });
        buffers
    }

    /// Undoes [`split`](Self::split) without a copy.
    pub(crate) fn join(parts: impl Iterator<Item = Self>) -> Self {
        let mut bytes = BytesMut::new();
        for mut part in parts {
            bytes.unsplit(std::mem::take(&mut part.bytes));
        }
        Self { bytes, is_whole: true }
    }

    /// The content as `u8` or `u16`.
    pub fn samples<T: Sample>(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes)
    }

    /// The content as `u8` or `u16`, to be written.
    pub fn samples_mut<T: Sample>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes)
    }
}

fn take_idle(len: usize) -> Option<BytesMut> {
    let fitting = len..=len.saturating_add(len / 4 + ALIGNMENT);
    let mut idle = IDLE.try_lock().ok()?;
    let index = idle.iter().rposition(|bytes| fitting.contains(&bytes.capacity()))?;
    Some(idle.remove(index))
}

fn allocate_aligned(len: usize) -> Result<BytesMut> {
    let mut bytes = BytesMut::from(Bytes::from(zeroed::<u8>(len.saturating_add(ALIGNMENT))?));
    bytes.advance(bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT);
    Ok(bytes)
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
