//! Large buffers that are kept for reuse, since fresh memory costs a page fault every 4 kB.

use std::sync::Mutex;

use crate::error::Result;
use crate::limits::zeroed;

const MOST_IDLE_BYTES: usize = 256 << 20;
const MOST_IDLE_BUFFERS: usize = 64;
/// JAX and TensorFlow take memory over without a copy only if it is aligned like this.
const ALIGNMENT: usize = 64;

/// Only ever tried, never waited for: a forked child may have inherited it locked.
static IDLE: Mutex<Vec<Vec<u64>>> = Mutex::new(Vec::new());

/// Bytes aligned for any sample type. They hold old content until they are written.
#[derive(Debug)]
pub struct FrameBuffer {
    words: Vec<u64>,
    len: usize,
}

impl FrameBuffer {
    pub(crate) fn new(len: usize) -> Result<Self> {
        let needed = len.saturating_add(ALIGNMENT).div_ceil(size_of::<u64>());
        let fits = |words: &Vec<u64>| (needed..=needed + needed / 4).contains(&words.len());
        let reused = IDLE.try_lock().ok().and_then(|mut idle| {
            let place = idle.iter().rposition(fits)?;
            Some(idle.remove(place))
        });
        Ok(Self { words: reused.map_or_else(|| zeroed(needed), Ok)?, len })
    }

    fn start(&self) -> usize {
        self.words.as_ptr().addr().wrapping_neg() % ALIGNMENT / size_of::<u64>()
    }

    /// The content as `u8` or `u16`.
    pub fn samples<T: super::Sample>(&self) -> &[T] {
        &bytemuck::cast_slice(&self.words[self.start()..])[..self.len / size_of::<T>()]
    }

    /// The content as `u8` or `u16`, to write.
    pub fn samples_mut<T: super::Sample>(&mut self) -> &mut [T] {
        let start = self.start();
        &mut bytemuck::cast_slice_mut(&mut self.words[start..])[..self.len / size_of::<T>()]
    }
}

impl Drop for FrameBuffer {
    fn drop(&mut self) {
        let bytes = |words: &Vec<u64>| size_of_val(words.as_slice());
        if bytes(&self.words) > MOST_IDLE_BYTES {
            return;
        }
        let Ok(mut idle) = IDLE.try_lock() else { return };
        idle.push(std::mem::take(&mut self.words));
        while idle.len() > MOST_IDLE_BUFFERS
            || idle.iter().map(bytes).sum::<usize>() > MOST_IDLE_BYTES
        {
            idle.remove(0);
        }
    }
}
