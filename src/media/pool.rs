//! Large buffers that are kept for reuse, since fresh memory costs a page fault every 4 kB.
//!
//! A dropped buffer goes to one pool for the whole process, which forgets its oldest when it is
//! full. A new buffer takes the newest idle one that is not much too large. A loader's batches
//! may be larger than the whole pool, so it makes room for them with a [`PoolReservation`].

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

use bytes::{Buf, Bytes, BytesMut};

use super::sample::Sample;
use crate::base::{Result, zeroed};

const MAX_IDLE_BYTES: usize = 256 << 20;
/// Buffers under this size are limited by their number too, and never push out a large one by that.
const LARGE_BYTES: usize = 1 << 20;
const MAX_SMALL_BUFFERS: usize = 64;
/// How often the lock is tried for a large buffer, which costs far more to make anew than to wait for.
const LARGE_TRIES: usize = 100;
/// JAX and TensorFlow take memory over without a copy only if it is aligned like this.
const ALIGNMENT: usize = 64;

/// Only ever tried, never waited for: a forked child may have inherited it locked.
static IDLE: Mutex<Vec<BytesMut>> = Mutex::new(Vec::new());
/// The sum of all reservations.
static RESERVED: AtomicUsize = AtomicUsize::new(0);

/// While it lives, the pool keeps up to this many more idle bytes, in buffers of any size.
#[derive(Debug)]
pub(crate) struct PoolReservation(usize);

impl PoolReservation {
    pub(crate) fn new(bytes: usize) -> Self {
        // No memory is this large, and the sum of many cannot overflow.
        let bytes = bytes.min(usize::MAX >> (usize::BITS / 4));
        RESERVED.fetch_add(bytes, Ordering::Relaxed);
        Self(bytes)
    }
}

impl Drop for PoolReservation {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.0, Ordering::Relaxed);
        if let Some(idle) = try_idle(self.0) {
            trim(idle);
        }
    }
}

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

fn max_idle_bytes() -> usize {
    MAX_IDLE_BYTES.saturating_add(RESERVED.load(Ordering::Relaxed))
}

/// The pool, if it can be had with the patience that `bytes` of memory are worth.
fn try_idle(bytes: usize) -> Option<MutexGuard<'static, Vec<BytesMut>>> {
    if bytes >= LARGE_BYTES {
        for _ in 0..LARGE_TRIES {
            match IDLE.try_lock() {
                Ok(idle) => return Some(idle),
                Err(_) => std::thread::yield_now(),
            }
        }
    }
    IDLE.try_lock().ok()
}

fn take_idle(len: usize) -> Option<BytesMut> {
    let fitting = len..=len.saturating_add(len / 4 + ALIGNMENT);
    let mut idle = try_idle(len)?;
    let index = idle.iter().rposition(|bytes| fitting.contains(&bytes.capacity()))?;
    Some(idle.remove(index))
}

fn allocate_aligned(len: usize) -> Result<BytesMut> {
    let mut bytes = BytesMut::from(Bytes::from(zeroed::<u8>(len.saturating_add(ALIGNMENT))?));
    bytes.advance(bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT);
    Ok(bytes)
}

/// Forgets what is past the limits.
fn trim(mut idle: MutexGuard<Vec<BytesMut>>) {
    let forgotten = take_surplus(&mut idle, max_idle_bytes());
    // Freeing is slow, so others get the lock first.
    drop(idle);
    drop(forgotten);
}

/// Takes out the oldest buffers, until the rest are within the limits.
fn take_surplus(idle: &mut Vec<BytesMut>, max_bytes: usize) -> Vec<BytesMut> {
    let is_small = |buffer: &BytesMut| buffer.capacity() < LARGE_BYTES;
    let mut small = idle.iter().filter(|buffer| is_small(buffer)).count();
    let mut bytes: usize = idle.iter().map(BytesMut::capacity).sum();
    let is_surplus = |buffer: &mut BytesMut| {
        let goes = bytes > max_bytes || (small > MAX_SMALL_BUFFERS && is_small(buffer));
        if goes {
            bytes -= buffer.capacity();
            small -= usize::from(is_small(buffer));
        }
        goes
    };
    idle.extract_if(.., is_surplus).collect()
}

impl Drop for FrameBuffer {
    fn drop(&mut self) {
        if !self.is_whole || !(1..=max_idle_bytes()).contains(&self.bytes.len()) {
            return;
        }
        let Some(mut idle) = try_idle(self.bytes.len()) else { return };
        idle.push(std::mem::take(&mut self.bytes));
        trim(idle);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_past_the_limit_is_kept_only_while_there_is_a_reservation() {
        // Its pages are never touched, so it takes no memory.
        let len = 4 * MAX_IDLE_BYTES;
        let is_kept = || IDLE.lock().unwrap().iter().any(|buffer| buffer.capacity() >= len);
        drop(FrameBuffer::new(len).unwrap());
        assert!(!is_kept());

        let reservation = PoolReservation::new(len);
        let buffer = FrameBuffer::new(len).unwrap();
        let address = buffer.bytes.as_ptr();
        drop(FrameBuffer::join(buffer.split(4).into_iter()));
        assert!(is_kept());
        let again = FrameBuffer::new(len).unwrap();
        assert!(again.bytes.as_ptr() == address && !is_kept());
        drop((again, reservation));
        assert!(!is_kept());
    }

    #[test]
    fn many_small_buffers_push_out_only_each_other() {
        let mut idle = vec![BytesMut::with_capacity(LARGE_BYTES)];
        idle.extend((1..=MAX_SMALL_BUFFERS + 2).map(BytesMut::with_capacity));
        let capacities =
            |buffers: Vec<BytesMut>| Vec::from_iter(buffers.iter().map(BytesMut::capacity));
        assert_eq!(capacities(take_surplus(&mut idle, MAX_IDLE_BYTES)), [1, 2]);
        assert_eq!(capacities(take_surplus(&mut idle, LARGE_BYTES)), [LARGE_BYTES]);
    }
}
