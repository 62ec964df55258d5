//! AV1 temporal units: which of their frames refresh a reference slot.

use super::bits::Bits;
use super::{Inspector, PacketInfo, RandomAccess};

const SEQUENCE_HEADER: u8 = 1;
const FRAME_HEADER: u8 = 3;
const TILE_GROUP: u8 = 4;
const FRAME: u8 = 6;
const KEY_FRAME: u32 = 0;
const INTER_FRAME: u32 = 1;

/// What decides the layout of a frame header. `None` in a choice means that each frame makes it.
#[derive(Clone, Copy)]
struct Sequence {
    screen_tools: Option<bool>,
    integer_vectors: Option<bool>,
    order_bits: u32,
}

#[derive(Default)]
pub(super) struct Av1 {
    /// Absent also for layered streams and decoder models, of which nothing is dropped.
    sequence: Option<Sequence>,
    still: bool,
    /// Showing a key frame that was hidden refreshes every slot.
    hid_key_frame: bool,
}

struct Frame {
    shown: bool,
    shown_key: bool,
    refreshes: bool,
}

impl Av1 {
    fn read_frame(&mut self, payload: &[u8]) -> Option<Frame> {
        let mut bits = Bits::new(payload);
        if self.still {
            return Some(Frame { shown: true, shown_key: true, refreshes: true });
        }
        if bits.flag()? {
            let refreshes = self.hid_key_frame || self.sequence.is_none();
            return Some(Frame { shown: true, shown_key: false, refreshes });
        }
        let (kind, shown) = (bits.read(2)?, bits.flag()?);
        self.hid_key_frame |= kind == KEY_FRAME && !shown;
        let mut frame = Frame { shown, shown_key: kind == KEY_FRAME && shown, refreshes: true };
        if let Some(sequence) = self.sequence.filter(|_| kind == INTER_FRAME && shown) {
            let resilient = bits.flag()?;
            bits.skip(1)?;
            if sequence.screen_tools.or_else(|| bits.flag())? {
                sequence.integer_vectors.or_else(|| bits.flag())?;
            }
            bits.skip(1 + sequence.order_bits + if resilient { 0 } else { 3 })?;
            frame.refreshes = bits.read(8)? != 0;
        }
        Some(frame)
    }

    fn read_units(&mut self, packet: &[u8]) -> Option<PacketInfo> {
        let mut traits = PacketInfo { hidden: true, ..PacketInfo::default() };
        let (mut rest, mut frames, mut refreshes) = (packet, 0, true);
        while !rest.is_empty() {
            let (kind, payload) = take_unit(&mut rest)?;
            match kind {
                SEQUENCE_HEADER => {
                    self.still = payload.first()? & 0x08 != 0;
                    self.sequence = read_sequence(&mut Bits::new(payload));
                    refreshes = true;
                }
                FRAME | FRAME_HEADER => {
                    let frame = self.read_frame(payload)?;
                    if frames == 0 && frame.shown_key {
                        traits.entry = RandomAccess::Clean;
                    }
                    frames += 1;
                    refreshes = frame.refreshes;
                    traits.hidden &= !frame.shown;
                }
                TILE_GROUP => {}
                _ => continue,
            }
            if refreshes {
                traits.needed_bytes = packet.len() - rest.len();
            }
        }
        traits.disposable = !refreshes;
        Some(traits)
    }
}

impl Inspector for Av1 {
    fn configure(&mut self, extradata: &[u8]) {
        let record = if extradata.first().is_some_and(|byte| byte & 0x80 != 0) { 4 } else { 0 };
        self.read_units(extradata.get(record..).unwrap_or_default());
    }

    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        self.read_units(packet).unwrap_or_else(PacketInfo::damaged)
    }
}

/// A unit that runs past the end is cut there, since only the start of a packet may be at hand.
fn take_unit<'a>(rest: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let header = *rest.first()?;
    let kind = Some(header >> 3).filter(|kind| (1..16).contains(kind))?;
    let mut body = rest.get(if header & 4 == 0 { 1 } else { 2 }..)?;
    let mut size = body.len() as u64;
    if header & 2 != 0 {
        let last = body.iter().take(8).position(|byte| byte & 0x80 == 0)?;
        size = body[..=last].iter().rfold(0, |size, byte| size << 7 | u64::from(byte & 0x7F));
        body = &body[last + 1..];
    }
    let payload;
    (payload, *rest) = body.split_at(size.min(body.len() as u64) as usize);
    Some((kind, payload))
}

fn read_sequence(bits: &mut Bits) -> Option<Sequence> {
    let refuse = |unusual: bool| (!unusual).then_some(());
    bits.skip(4)?;
    refuse(bits.flag()?)?;
    if bits.flag()? {
        bits.skip(64)?;
        let equal_intervals = bits.flag()?;
        bits.skip_golombs(equal_intervals.into())?;
        refuse(bits.flag()?)?;
    }
    let has_display_delay = bits.flag()?;
    refuse(bits.read(5)? > 0)?;
    bits.skip(12)?;
    let has_tier = bits.read(5)? > 7;
    bits.skip(has_tier.into())?;
    if has_display_delay && bits.flag()? {
        bits.skip(4)?;
    }
    let size_bits = bits.read(4)? + bits.read(4)? + 2;
    bits.skip(size_bits)?;
    refuse(bits.flag()?)?;
    bits.skip(7)?;
    let has_order = bits.flag()?;
    bits.skip(if has_order { 2 } else { 0 })?;
    let choice = |bits: &mut Bits| Some(if bits.flag()? { None } else { Some(bits.flag()?) });
    let screen_tools = choice(bits)?;
    let integer_vectors = if screen_tools == Some(false) { None } else { choice(bits)? };
    let order_bits = if has_order { bits.read(3)? + 1 } else { 0 };
    Some(Sequence { screen_tools, integer_vectors, order_bits })
}
