//! One packet of a stream.
//!
//! A damaged file can state any time. One that is absurd counts as missing, so that no arithmetic on
//! times overflows.

use ffmpeg_next::ffi;

pub(crate) struct Packet {
    pub(super) inner: ffmpeg_next::Packet,
    /// The demuxer skipped or doubted some data just before it.
    pub(crate) after_loss: bool,
    /// A transport stream's continuity counter skipped within a few packets of it.
    pub(crate) near_skip: bool,
}

impl Packet {
    pub(crate) fn data(&self) -> &[u8] {
        self.inner.data().unwrap_or_default()
    }

    pub(crate) fn pts(&self) -> Option<i64> {
        self.inner.pts().filter(is_plausible)
    }

    pub(crate) fn dts(&self) -> Option<i64> {
        self.inner.dts().filter(is_plausible)
    }

    pub(crate) fn duration(&self) -> Option<i64> {
        let ticks = self.inner.duration();
        if (1..1 << 34).contains(&ticks) { Some(ticks) } else { None }
    }

    /// Where it begins in the file, if the demuxer says.
    pub(crate) fn offset(&self) -> Option<u64> {
        self.inner.position().try_into().ok()
    }

    pub(crate) fn is_key(&self) -> bool {
        self.inner.is_key()
    }

    /// Whether an edit list hides what it decodes to.
    pub(crate) fn is_discarded(&self) -> bool {
        // SAFETY: the packet is alive.
        unsafe {
            (*ffmpeg_next::packet::Ref::as_ptr(&self.inner)).flags & ffi::AV_PKT_FLAG_DISCARD != 0
        }
    }

    pub(crate) fn palette(&self) -> Option<Vec<u8>> {
        self.side_data(ffi::AVPacketSideDataType::AV_PKT_DATA_PALETTE)
    }

    /// Codec headers that the container puts in force from this packet on.
    pub(crate) fn new_extradata(&self) -> Option<Vec<u8>> {
        self.side_data(ffi::AVPacketSideDataType::AV_PKT_DATA_NEW_EXTRADATA)
    }

    pub(super) fn side_data(&self, kind: ffi::AVPacketSideDataType) -> Option<Vec<u8>> {
        // SAFETY: each item points into the live packet.
        let found = self.inner.side_data().find(|item| unsafe { (*item.as_ptr()).type_ } == kind);
        found.map(|item| item.data().to_vec())
    }
}

/// Leaves room for sums and differences.
fn is_plausible(ticks: &i64) -> bool {
    ticks.unsigned_abs() < 1 << 60
}
