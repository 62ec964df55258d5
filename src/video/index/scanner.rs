//! Noting what each packet says, as a demuxer gives them out.
//!
//! A [`Scanner`] fills two things at once: the packet table, with the headers and palettes that a
//! decoder needs to begin in mid-stream, and a [`Scan`], which is kept only until the frames have
//! their order and their times.

use crate::base::{Limit, Result};
use crate::media::{Container, Packet, PacketStore, PacketTable, PacketTableBuilder, StreamState};
use crate::video::bitstream::{Inspector, PacketInfo, inspector};

/// How many packets after a loss may still be garbled by it.
const GARBLED_PACKETS: usize = 3;

/// What the container and the bitstream say about one packet. Its times may have been mended.
#[derive(Clone, Copy, Default)]
pub(super) struct ScannedPacket {
    pub(super) pts: Option<i64>,
    pub(super) dts: Option<i64>,
    pub(super) duration: Option<i64>,
    /// The container's key flag, which `info` may contradict.
    pub(super) is_key: bool,
    /// An edit list hides its picture.
    pub(super) is_discarded: bool,
    /// The container has lost data just before it.
    pub(super) after_loss: bool,
    /// A transport stream's continuity counter skipped within a few packets of it.
    pub(super) near_skip: bool,
    pub(super) info: PacketInfo,
}

#[derive(Default)]
pub(super) struct Scan {
    pub(super) packets: Vec<ScannedPacket>,
    /// Whether the headers ever allowed display order to differ from decoding order.
    pub(super) may_reorder: bool,
}

pub(super) struct Scanner<'a> {
    container: &'a Container,
    inspector: Box<dyn Inspector>,
    scan: Scan,
    table: PacketTableBuilder,
    state: StreamState,
    /// The size of the headers in `state`. All of them are noted again at each change to one.
    header_bytes: u64,
}

impl<'a> Scanner<'a> {
    /// `headers` are those in force before the first packet, beyond the container's own.
    pub(super) fn new(container: &'a Container, headers: &[u8]) -> Self {
        let parameters = &container.stream.parameters;
        let mut inspector = inspector(parameters.codec(), parameters.extradata());
        inspector.inspect(headers);
        let mut state = StreamState::default();
        state.headers.insert(0, inspector.headers());
        Self {
            container,
            inspector,
            scan: Scan::default(),
            table: PacketTableBuilder::default(),
            state,
            header_bytes: 0,
        }
    }

    pub(super) fn push(&mut self, packet: &Packet) -> Result<()> {
        self.container.cancel.check()?;
        let number = self.scan.packets.len();
        let mut info = self.inspect(packet, number)?;
        if let Some(palette) = packet.palette() {
            self.state.palettes.insert(number, palette);
        }
        // What a loss has garbled says nothing about the form of the stream.
        let recent = &self.scan.packets[number.saturating_sub(GARBLED_PACKETS)..];
        if info.irregular && (packet.after_loss || recent.iter().any(|packet| packet.after_loss)) {
            info.irregular = false;
            info.damaged = true;
        }
        self.table.push(packet);
        self.scan.may_reorder |= self.inspector.may_reorder();
        self.scan.packets.push(ScannedPacket {
            pts: packet.pts(),
            dts: packet.dts(),
            duration: packet.duration(),
            is_key: packet.is_key(),
            is_discarded: packet.is_discarded(),
            after_loss: packet.after_loss,
            near_skip: packet.near_skip,
            info,
        });
        let limits = &self.container.limits;
        limits.check(Limit::VideoFrames, number as u64 + 1, "the number of frames so far")
    }

    /// Reads a packet's headers, and notes those of the stream if they change there.
    fn inspect(&mut self, packet: &Packet, number: usize) -> Result<PacketInfo> {
        let extradata = packet.new_extradata();
        if let Some(extradata) = &extradata {
            self.inspector.configure(extradata);
            self.state.outside_headers.insert(number);
        }
        let info = self.inspector.inspect(packet.data());
        if info.new_headers || extradata.is_some() {
            let headers = self.inspector.headers();
            self.header_bytes += headers.len() as u64;
            let limits = &self.container.limits;
            limits.check(
                Limit::HeaderBytes,
                self.header_bytes,
                "the size of the stream's headers",
            )?;
            self.state.headers.insert(number, headers);
        }
        Ok(info)
    }

    pub(super) fn finish(self, store: PacketStore) -> (PacketTable, Scan) {
        (self.table.finish(store, self.state), self.scan)
    }
}
