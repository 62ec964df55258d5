//! H.264 parameter sets and the start of slice headers.

use std::collections::BTreeMap;

use super::bits::Bits;
use super::nal::{Units, has_hole, take_listed};
use super::{Inspector, OrderCounter, PacketInfo, RandomAccess};

const SLICE: u8 = 1;
const PARTITION_A: u8 = 2;
const IDR: u8 = 5;
const SEI: u8 = 6;
const SPS: u8 = 7;
const PPS: u8 = 8;
const END_OF_SEQUENCE: u8 = 10;
const SEI_USER_DATA: u32 = 5;
const SEI_RECOVERY_POINT: u32 = 6;

#[derive(Clone, Copy)]
struct Sequence {
    separate_planes: bool,
    frame_num_bits: u32,
    order_type: u32,
    order_bits: u32,
    gaps_allowed: bool,
    frames_only: bool,
}

struct Slice {
    sequence: Sequence,
    starts_picture: bool,
    intra: bool,
    frame_num: u32,
    field: bool,
    order_low: u32,
}

#[derive(Default)]
pub(super) struct H264 {
    units: Units,
    sequences: BTreeMap<u32, Sequence>,
    sequence_of_pps: BTreeMap<u32, u32>,
    counter: OrderCounter,
    pictures: i64,
    last_reference: Option<u32>,
}

impl H264 {
    /// Returns whether the unit is news.
    fn read_header(&mut self, unit: &[u8]) -> Option<bool> {
        let mut bits = Bits::escaped(&unit[1..]);
        let kind = unit[0] & 31;
        let id = match kind {
            SPS => {
                let (id, sequence) = read_sequence(&mut bits)?;
                self.sequences.insert(id, sequence);
                id
            }
            PPS => {
                let id = bits.golomb_up_to(255)?;
                self.sequence_of_pps.insert(id, bits.golomb_up_to(31)?);
                id
            }
            _ => return None,
        };
        Some(self.units.remember(kind, id, unit))
    }

    fn read_slice(&self, unit: &[u8]) -> Option<Slice> {
        let mut bits = Bits::escaped(&unit[1..]);
        let starts_picture = bits.golomb()? == 0;
        let intra = matches!(bits.golomb_up_to(9)? % 5, 2 | 4);
        let sequence = *self.sequences.get(self.sequence_of_pps.get(&bits.golomb()?)?)?;
        bits.skip(if sequence.separate_planes { 2 } else { 0 })?;
        let frame_num = bits.read(sequence.frame_num_bits)?;
        let field = !sequence.frames_only && bits.flag()?;
        bits.skip(field.into())?;
        bits.skip_golombs((unit[0] & 31 == IDR).into())?;
        let order_low = bits.read(sequence.order_bits)?;
        Some(Slice { sequence, starts_picture, intra, frame_num, field, order_low })
    }

    /// Numbers the picture, and notices references that are missing before it.
    fn place(&mut self, slice: &Slice, idr: bool, traits: &mut PacketInfo) {
        let Sequence { frame_num_bits, order_bits, order_type, gaps_allowed, .. } = slice.sequence;
        if idr {
            self.counter.restart();
        } else if let Some(last) = self.last_reference.filter(|_| !gaps_allowed)
            && slice.frame_num.wrapping_sub(last) % (1 << frame_num_bits) > 1
        {
            // Memory management operation 5 restarts the numbering, and the order counts with it.
            if slice.frame_num <= 1 { traits.irregular = true } else { traits.after_loss = true }
        }
        if !traits.disposable {
            // Cutting at an open GOP may rightly have removed the references that follow its entry.
            self.last_reference =
                Some(slice.frame_num).filter(|_| traits.entry != RandomAccess::Open);
        }
        self.pictures += 1;
        traits.order = match order_type {
            0 => Some(self.counter.order(slice.order_low, order_bits, !traits.disposable)),
            2 => Some((self.counter.period << 34).wrapping_add(self.pictures)),
            _ => None,
        };
    }
}

impl Inspector for H264 {
    fn configure(&mut self, extradata: &[u8]) {
        let mut units = Vec::new();
        if let [1, _, _, _, width, sequences, rest @ ..] = extradata {
            self.units.length_bytes = usize::from(width & 3) + 1;
            let mut rest = rest;
            if take_listed(&mut rest, usize::from(sequences & 31), &mut units).is_some()
                && let Some((&count, mut rest)) = rest.split_first()
            {
                take_listed(&mut rest, count.into(), &mut units);
            }
        } else {
            units = Units::default().split(extradata).0;
        }
        for unit in units {
            self.read_header(unit);
        }
    }

    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        let (units, whole) = self.units.split(packet);
        let mut traits = PacketInfo { damaged: !whole, disposable: true, ..PacketInfo::default() };
        let (mut first, mut fields, mut recovers, mut intra) = (None, 0, false, true);
        for &unit in &units {
            match unit[0] & 31 {
                SPS | PPS => {
                    traits.new_headers |= self.read_header(unit) == Some(true);
                    traits.needed_bytes = packet.len();
                }
                END_OF_SEQUENCE => traits.needed_bytes = packet.len(),
                SEI => {
                    let messages = read_messages(unit);
                    recovers |= messages.recovers_at_once;
                    // FFmpeg works around the bugs of old x264 builds once it has seen their banner.
                    traits.new_headers |=
                        messages.names_x264 && self.units.remember(u8::MAX, 0, unit);
                }
                SLICE | PARTITION_A | IDR => {
                    traits.disposable &= unit[0] & 0x60 == 0;
                    traits.damaged |= unit[0] & 0x80 != 0 || has_hole(unit);
                    let Some(slice) = self.read_slice(unit) else {
                        traits.damaged = true;
                        continue;
                    };
                    intra &= slice.intra || fields + u32::from(slice.starts_picture) > 1;
                    fields += u32::from(slice.starts_picture) * if slice.field { 1 } else { 2 };
                    first.get_or_insert((slice, unit[0] & 31 == IDR));
                }
                _ => {}
            }
        }
        let Some((slice, idr)) = first else {
            let only_headers = units.iter().all(|unit| (SEI..=15).contains(&(unit[0] & 31)));
            let hidden = !traits.damaged && !units.is_empty() && only_headers;
            return PacketInfo { hidden, damaged: !hidden, disposable: false, ..traits };
        };
        traits.entry = match (idr, recovers && intra) {
            (true, _) => RandomAccess::Clean,
            (false, true) => RandomAccess::Open,
            (false, false) => RandomAccess::No,
        };
        traits.irregular = fields != 2 && !traits.damaged;
        self.place(&slice, idr, &mut traits);
        traits.disposable &= !traits.damaged;
        traits
    }

    fn headers(&self) -> Vec<u8> {
        self.units.headers()
    }

    fn may_reorder(&self) -> bool {
        self.sequences.values().any(|sequence| sequence.order_type != 2)
    }

    fn may_hide(&self) -> bool {
        self.sequences.values().any(|sequence| !sequence.frames_only)
    }
}

fn read_sequence(bits: &mut Bits) -> Option<(u32, Sequence)> {
    let profile = bits.read(8)?;
    bits.skip(16)?;
    let id = bits.golomb_up_to(31)?;
    let mut separate_planes = false;
    if [44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 144, 244].contains(&profile) {
        let full_chroma = bits.golomb()? == 3;
        separate_planes = full_chroma && bits.flag()?;
        bits.skip_golombs(2)?;
        bits.skip(1)?;
        if bits.flag()? {
            for list in 0..if full_chroma { 12 } else { 8 } {
                skip_scaling_list(bits, if list < 6 { 16 } else { 64 })?;
            }
        }
    }
    let frame_num_bits = bits.golomb_up_to(12)? + 4;
    let order_type = bits.golomb_up_to(2)?;
    let order_bits = if order_type == 0 { bits.golomb_up_to(12)? + 4 } else { 0 };
    if order_type == 1 {
        bits.skip(1)?;
        bits.skip_golombs(2)?;
        let cycle = bits.golomb_up_to(255)?;
        bits.skip_golombs(cycle)?;
    }
    bits.skip_golombs(1)?;
    let gaps_allowed = bits.flag()?;
    bits.skip_golombs(2)?;
    let frames_only = bits.flag()?;
    Some((
        id,
        Sequence {
            separate_planes,
            frame_num_bits,
            order_type,
            order_bits,
            gaps_allowed,
            frames_only,
        },
    ))
}

fn skip_scaling_list(bits: &mut Bits, entries: u32) -> Option<()> {
    let mut scale = 8u8;
    for _ in 0..entries * u32::from(bits.flag()?) {
        let code = bits.golomb()?;
        let size = code.div_ceil(2) as u8;
        scale = if code % 2 == 1 { scale.wrapping_add(size) } else { scale.wrapping_sub(size) };
        if scale == 0 {
            break;
        }
    }
    Some(())
}

#[derive(Default)]
struct Messages {
    /// Decoding that begins here gives exactly the right pictures from this one on.
    recovers_at_once: bool,
    names_x264: bool,
}

fn read_messages(unit: &[u8]) -> Messages {
    fn long_byte(bits: &mut Bits) -> Option<u32> {
        let mut sum = 0u32;
        loop {
            let byte = bits.read(8)?;
            sum = sum.checked_add(byte)?;
            if byte < 255 {
                return Some(sum);
            }
        }
    }
    let mut bits = Bits::escaped(&unit[1..]);
    let (mut messages, mut has_user_data) = (Messages::default(), false);
    let mut read_one = || {
        let (kind, size) = (long_byte(&mut bits)?, long_byte(&mut bits)?.checked_mul(8)?);
        has_user_data |= kind == SEI_USER_DATA;
        let lead = if kind == SEI_RECOVERY_POINT { 2 } else { 0 };
        // A count of 0 frames is one set bit, and the flag for an exact match is the next.
        messages.recovers_at_once |= bits.read(lead)? == 0b11;
        bits.skip(size.checked_sub(lead)?)
    };
    while read_one().is_some() {}
    messages.names_x264 = has_user_data && memchr::memmem::find(unit, b"x264 - core").is_some();
    messages
}
