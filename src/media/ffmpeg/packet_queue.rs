//! Packets that wait for a muxer, with their bytes in a temporary file once those are many.

use std::collections::VecDeque;
use std::io::{Read, Seek, Write};

use ffmpeg_next::ffi;
use ffmpeg_next::packet::{Mut, Ref};
use tempfile::SpooledTempFile;

use super::check;
use super::packet::Packet;
use crate::base::Result;

const MAX_BYTES_IN_MEMORY: usize = 16 << 20;

/// All packets are pushed before the first is popped.
pub(crate) struct PacketQueue {
    /// Each packet without its bytes, and their number.
    heads: VecDeque<(ffmpeg_next::Packet, usize)>,
    bytes: SpooledTempFile,
    is_rewound: bool,
}

impl PacketQueue {
    pub(crate) fn new() -> Self {
        let bytes = SpooledTempFile::new(MAX_BYTES_IN_MEMORY);
        Self { heads: VecDeque::new(), bytes, is_rewound: false }
    }

    pub(crate) fn push(&mut self, packet: &Packet) -> Result<()> {
        let mut head = ffmpeg_next::Packet::empty();
        copy_properties(&packet.inner, &mut head)?;
        self.bytes.write_all(packet.data())?;
        self.heads.push_back((head, packet.data().len()));
        Ok(())
    }

    /// When the packet that comes next is decoded.
    pub(crate) fn next_dts(&self) -> Option<i64> {
        Some(self.heads.front()?.0.dts().unwrap_or(0))
    }

    pub(crate) fn pop(&mut self) -> Result<Option<Packet>> {
        let Some((head, len)) = self.heads.pop_front() else { return Ok(None) };
        if !self.is_rewound {
            self.bytes.rewind()?;
            self.is_rewound = true;
        }
        let mut inner = ffmpeg_next::Packet::new(len);
        self.bytes.read_exact(inner.data_mut().unwrap_or_default())?;
        copy_properties(&head, &mut inner)?;
        Ok(Some(Packet { inner, after_loss: false, near_skip: false }))
    }
}

/// Copies the times, the flags and the side data to a packet that has no side data.
fn copy_properties(from: &ffmpeg_next::Packet, to: &mut ffmpeg_next::Packet) -> Result<()> {
    // SAFETY: both packets are alive.
    check(unsafe { ffi::av_packet_copy_props(to.as_mut_ptr(), from.as_ptr()) })
}
