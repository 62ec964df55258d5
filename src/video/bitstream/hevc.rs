//! HEVC parameter sets and the start of slice headers.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::bits::Bits;
use super::nal::{Units, has_hole, take_listed};
use super::{Inspector, OrderCounter, PacketInfo, RandomAccess};

const DECODABLE_LEADING: RangeInclusive<u8> = 6..=7;
const SKIPPED_LEADING: RangeInclusive<u8> = 8..=9;
const RANDOM_ACCESS: RangeInclusive<u8> = 16..=21;
const IDR: RangeInclusive<u8> = 19..=20;
const CRA: u8 = 21;
const VPS: u8 = 32;
const SPS: u8 = 33;
const PPS: u8 = 34;
const END_OF_SEQUENCE: u8 = 36;
const SEI: RangeInclusive<u8> = 39..=40;
/// FFmpeg decodes a slice whose end is blank without a word, so such an end is looked for here.
const BLANK_END: &[u8] = &[0; 16];

#[derive(Clone, Copy)]
struct Sequence {
    top_layer: u8,
    separate_planes: bool,
    order_bits: u32,
    reorders: bool,
}

#[derive(Clone, Copy)]
struct PictureSet {
    sequence: u32,
    has_output_flag: bool,
    extra_bits: u32,
}

#[derive(Default)]
pub(super) struct Hevc {
    units: Units,
    sequences: BTreeMap<u32, Sequence>,
    picture_sets: BTreeMap<u32, PictureSet>,
    counter: OrderCounter,
    /// Whether a sequence is under way, so that a CRA picture does not begin one.
    running: bool,
    skips_leading: bool,
}

fn kind(unit: &[u8]) -> u8 {
    unit[0] >> 1 & 63
}

impl Hevc {
    /// Returns whether the unit is news.
    fn read_header(&mut self, unit: &[u8]) -> Option<bool> {
        let mut bits = Bits::escaped(unit.get(2..)?);
        let id = match kind(unit) {
            VPS => bits.read(4)?,
            SPS => {
                let (id, sequence) = read_sequence(&mut bits)?;
                self.sequences.insert(id, sequence);
                id
            }
            PPS => {
                let (id, sequence) = (bits.golomb_up_to(63)?, bits.golomb_up_to(15)?);
                bits.skip(1)?;
                let set = PictureSet {
                    sequence,
                    has_output_flag: bits.flag()?,
                    extra_bits: bits.read(3)?,
                };
                self.picture_sets.insert(id, set);
                id
            }
            _ => return None,
        };
        Some(self.units.remember(kind(unit), id, unit))
    }

    /// Reads the first slice of a picture.
    fn read_picture(&mut self, unit: &[u8], traits: &mut PacketInfo) -> Option<()> {
        let kind = kind(unit);
        let mut bits = Bits::escaped(&unit[2..]);
        bits.skip(1 + u32::from(RANDOM_ACCESS.contains(&kind)))?;
        let set = *self.picture_sets.get(&bits.golomb()?)?;
        let sequence = *self.sequences.get(&set.sequence)?;
        bits.skip(set.extra_bits)?;
        bits.golomb_up_to(2)?;
        let output = !set.has_output_flag || bits.flag()?;
        bits.skip(if sequence.separate_planes { 2 } else { 0 })?;
        let low = if IDR.contains(&kind) { 0 } else { bits.read(sequence.order_bits)? };

        if RANDOM_ACCESS.contains(&kind) {
            traits.entry =
                if IDR.contains(&kind) { RandomAccess::Clean } else { RandomAccess::Open };
            self.skips_leading = kind != CRA || !self.running;
            self.running = true;
            if self.skips_leading {
                self.counter.restart();
                self.counter.previous = low.into();
            }
        }
        traits.layer = (unit[1] & 7).checked_sub(1)?;
        traits.disposable = kind <= 14 && kind.is_multiple_of(2);
        traits.decodable_leading = DECODABLE_LEADING.contains(&kind);
        let skipped = SKIPPED_LEADING.contains(&kind);
        traits.hidden = !output || (skipped && self.skips_leading);
        let anchors =
            traits.layer == 0 && !traits.disposable && !traits.decodable_leading && !skipped;
        traits.order = Some(self.counter.order(low, sequence.order_bits, anchors));
        Some(())
    }
}

impl Inspector for Hevc {
    fn configure(&mut self, extradata: &[u8]) {
        let mut units = Vec::new();
        if extradata.len() >= 23 && extradata[..3] > [0, 0, 1][..] {
            self.units.length_bytes = usize::from(extradata[21] & 3) + 1;
            let mut rest = &extradata[23..];
            while let [_, high, low, list @ ..] = rest {
                rest = list;
                if take_listed(&mut rest, u16::from_be_bytes([*high, *low]).into(), &mut units)
                    .is_none()
                {
                    break;
                }
            }
        } else {
            units = Units::default().split(extradata).0;
        }
        for unit in units.into_iter().filter(|unit| in_base_layer(unit)) {
            self.read_header(unit);
        }
    }

    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        let (units, whole) = self.units.split(packet);
        let mut traits =
            PacketInfo { damaged: !whole || units.is_empty(), ..PacketInfo::default() };
        let (mut slices, mut pictures) = (0, 0);
        for unit in units.into_iter().filter(|unit| in_base_layer(unit)) {
            match kind(unit) {
                VPS | SPS | PPS => {
                    traits.new_headers |= self.read_header(unit) == Some(true);
                    traits.needed_bytes = packet.len();
                }
                END_OF_SEQUENCE => (self.running, traits.needed_bytes) = (false, packet.len()),
                0..=9 | 16..=21 => {
                    slices += 1;
                    traits.damaged |=
                        unit[0] & 0x80 != 0 || has_hole(unit) || unit.ends_with(BLANK_END);
                    if unit.get(2).is_some_and(|byte| byte & 0x80 != 0) {
                        pictures += 1;
                        traits.damaged |= self.read_picture(unit, &mut traits).is_none();
                    }
                }
                _ => {}
            }
        }
        traits.hidden |= slices == 0 && traits.needed_bytes > 0 && !traits.damaged;
        traits.damaged |= pictures == 0 && !traits.hidden;
        traits.irregular = pictures > 1;
        traits.disposable &= !traits.damaged;
        traits
    }

    fn headers(&self) -> Vec<u8> {
        self.units.headers()
    }

    fn may_reorder(&self) -> bool {
        self.sequences.values().any(|sequence| sequence.reorders)
    }

    fn may_hide(&self) -> bool {
        self.picture_sets.values().any(|set| set.has_output_flag)
    }

    fn top_layer(&self) -> u8 {
        self.sequences.values().map(|sequence| sequence.top_layer).max().unwrap_or(u8::MAX)
    }

    fn essentials(&self, packet: &[u8]) -> Option<Vec<u8>> {
        let units = self.units.split(packet).0.into_iter();
        Some(self.units.join(units.filter(|unit| !SEI.contains(&kind(unit)))))
    }
}

/// Other layers hold a second view or transparency, which are not decoded.
fn in_base_layer(unit: &[u8]) -> bool {
    unit.len() >= 2 && unit[0] & 1 == 0 && unit[1] >> 3 == 0
}

fn read_sequence(bits: &mut Bits) -> Option<(u32, Sequence)> {
    const PROFILE_BITS: u32 = 88;
    const LEVEL_BITS: u32 = 8;
    bits.skip(4)?;
    let top_layer = bits.read(3)?;
    bits.skip(1 + PROFILE_BITS + LEVEL_BITS)?;
    if top_layer > 0 {
        let present = bits.read(16)? >> (16 - 2 * top_layer);
        let (profiles, levels) = ((present & 0xAAAA).count_ones(), (present & 0x5555).count_ones());
        bits.skip(profiles * PROFILE_BITS + levels * LEVEL_BITS)?;
    }
    let id = bits.golomb_up_to(15)?;
    let separate_planes = bits.golomb()? == 3 && bits.flag()?;
    bits.skip_golombs(2)?;
    let window = if bits.flag()? { 4 } else { 0 };
    bits.skip_golombs(window + 2)?;
    let order_bits = bits.golomb_up_to(12)? + 4;
    let lower_layers = if bits.flag()? { top_layer } else { 0 };
    bits.skip_golombs(3 * lower_layers + 1)?;
    let reorders = bits.golomb()? > 0;
    Some((id, Sequence { top_layer: top_layer as u8, separate_planes, order_bits, reorders }))
}
