//! Noting what each packet says, as a demuxer gives them out.
//!
//! A [`Scanner`] fills two things at once: the packet table, with the headers and palettes that a
//! decoder needs to begin in mid-stream, and a [`Scan`], which is kept only until the frames have
//! their order and their times.

use std::ops::Range;

use crate::base::{Error, Limit, Result};
use crate::media::{
    Codec, Container, Join, Packet, PacketStore, PacketTable, PacketTableBuilder, StreamState,
};
use crate::video::bitstream::{Inspector, PacketInfo, inspector_with};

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
    /// It is the first of a recording that was appended to another.
    pub(super) after_join: bool,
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
    /// Where the latest packet lies in the file.
    previous: Option<Range<u64>>,
    has_join: bool,
}

impl<'a> Scanner<'a> {
    /// `headers` are those in force before the first packet, beyond the container's own.
    pub(super) fn new(container: &'a Container, headers: &[u8]) -> Self {
        let inspector = inspector_with(container, headers);
        let mut state = StreamState::default();
        state.headers.insert(0, inspector.headers());
        Self {
            container,
            inspector,
            scan: Scan::default(),
            table: PacketTableBuilder::default(),
            state,
            header_bytes: 0,
            previous: None,
            has_join: false,
        }
    }

    pub(super) fn push(&mut self, packet: &Packet) -> Result<()> {
        self.container.cancel.check()?;
        let number = self.scan.packets.len();
        let join = self.join_before(packet)?;
        // The demuxer takes the next recording's header for damage. It is that only if the last
        // packet runs into it.
        let is_clean_join =
            matches!((&join, &self.previous), (Some(join), Some(last)) if last.end <= join.offset);
        let after_loss = packet.after_loss && !is_clean_join;
        self.previous = packet.offset().map(|start| start..start + packet.data().len() as u64);
        let after_join = join.is_some();
        self.has_join |= after_join;
        let extradata = packet.new_extradata().or(join.map(|join| join.extradata));
        let mut info = self.inspect(packet, extradata, number)?;
        if let Some(palette) = packet.palette() {
            self.state.palettes.insert(number, palette);
        }
        // What a loss has garbled says nothing about the form of the stream.
        let recent = &self.scan.packets[number.saturating_sub(GARBLED_PACKETS)..];
        if info.irregular && (after_loss || recent.iter().any(|packet| packet.after_loss)) {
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
            // FFmpeg hides a fragment whose times go back, as those of another recording do.
            is_discarded: packet.is_discarded() && !self.has_join,
            after_loss,
            near_skip: packet.near_skip,
            after_join,
            info,
        });
        let limits = &self.container.limits;
        limits.check(Limit::VideoFrames, number as u64 + 1, "the number of frames so far")
    }

    /// The start of another recording, which is looked for if data seems lost or the clock goes back.
    fn join_before(&self, packet: &Packet) -> Result<Option<Join>> {
        let (Some(last), Some(previous), Some(offset)) =
            (self.scan.packets.last(), &self.previous, packet.offset())
        else {
            return Ok(None);
        };
        let goes_back = packet.is_key() && packet.dts().or(packet.pts()) <= last.dts.or(last.pts);
        if !packet.after_loss && !goes_back {
            return Ok(None);
        }
        let Some(join) = Join::within(self.container, previous.start..offset)? else {
            return Ok(None);
        };
        // These decoders take their set-up from the container alone, and only when they are opened.
        let parameters = &self.container.stream.parameters;
        if matches!(parameters.codec(), Codec::Ffv1 | Codec::Intra | Codec::Other)
            && join.extradata != parameters.extradata()
        {
            return Err(Error::unsupported(format!(
                "the file joins recordings that were encoded differently, at byte {}; split it there",
                join.offset
            )));
        }
        Ok(Some(join))
    }

    /// Reads a packet's headers, and notes those of the stream if they change there. `extradata` has
    /// those that the container puts in force.
    fn inspect(
        &mut self,
        packet: &Packet,
        extradata: Option<Vec<u8>>,
        number: usize,
    ) -> Result<PacketInfo> {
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

    /// What the packets so far have said.
    pub(super) fn scan(&self) -> &Scan {
        &self.scan
    }

    pub(super) fn finish(self, store: PacketStore) -> (PacketTable, Scan) {
        (self.table.finish(store, self.state), self.scan)
    }
}
