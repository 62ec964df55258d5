//! How H.264 and HEVC pack NAL units into packets.
//!
//! MP4 and Matroska put a length before each unit, and list the parameter sets in a configuration
//! record (ISO/IEC 14496-15). Transport streams and bare bitstreams put a start code before each unit
//! (Annex B of both codecs), as MPEG-1, MPEG-2 and MPEG-4 part 2 do with their headers.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::Skim;
use crate::base::big_endian;

/// `start_code_prefix_one_3bytes`.
const START_CODE: &[u8] = &[0, 0, 1];
/// Longer than any run of zeros that muxers leave between units.
const HOLE: &[u8] = &[0; 8];

/// The offset of each start code, and all the bytes that follow it. Nothing is searched ahead.
pub(super) fn from_start_codes(data: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(START_CODE));
    FINDER.find_iter(data).map(|offset| (offset, &data[offset + START_CODE.len()..]))
}

/// The offset of each start code, and the bytes that follow it up to the next.
pub(super) fn after_start_codes(data: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut offsets = from_start_codes(data).map(|(offset, _)| offset).peekable();
    std::iter::from_fn(move || {
        let offset = offsets.next()?;
        let end = offsets.peek().copied().unwrap_or(data.len());
        Some((offset, &data[offset + START_CODE.len()..end]))
    })
}

/// Drops `trailing_zero_8bits`, and the `zero_byte` of the next start code.
fn without_trailing_zeros(unit: &[u8]) -> &[u8] {
    match unit.iter().rposition(|byte| *byte != 0) {
        Some(last) => &unit[..=last],
        None => &[],
    }
}

/// Escaping keeps runs of zeros out of a unit, so one inside it is a stretch of lost data.
pub(super) fn has_hole(unit: &[u8]) -> bool {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(HOLE));
    FINDER.find(without_trailing_zeros(unit)).is_some()
}

/// Whether `forbidden_zero_bit`, the first bit of a unit, is set.
pub(super) fn has_forbidden_bit(unit: &[u8]) -> bool {
    unit[0] & 0x80 != 0
}

/// What separates the units of a packet.
#[derive(Clone, Copy, Default)]
pub(super) enum Framing {
    #[default]
    StartCodes,
    /// Each unit follows its `NALUnitLength`, which has this many bytes.
    Lengths(usize),
}

/// What a unit is, as far as skimming cares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UnitKind {
    Slice,
    ParameterSet,
    Other,
}

/// The NAL units of one packet. None of them is empty.
pub(super) struct PacketUnits<'a> {
    pub(super) units: Vec<&'a [u8]>,
    /// The last unit is shorter than its length says.
    pub(super) is_cut_short: bool,
}

impl Framing {
    /// From the byte of a configuration record that ends with the two bits of `lengthSizeMinusOne`.
    pub(super) fn from_record(byte: u8) -> Self {
        Self::Lengths(usize::from(byte & 3) + 1)
    }

    pub(super) fn split(self, packet: &[u8]) -> PacketUnits<'_> {
        match self {
            Self::StartCodes => split_at_start_codes(packet),
            Self::Lengths(length_bytes) => split_by_lengths(packet, length_bytes),
        }
    }

    /// Steps from unit to unit, and reads only the first byte of each, from which `kind_of` tells.
    pub(super) fn skim(self, packet: &[u8], is_whole: bool, kind_of: fn(u8) -> UnitKind) -> Skim {
        let mut skim = Skim::default();
        let mut note = |first_byte: u8, end: usize| match kind_of(first_byte) {
            UnitKind::Slice => skim.has_picture = true,
            UnitKind::ParameterSet => {
                skim.header_bytes = end.min(packet.len());
                skim.has_picture &= is_whole || end < packet.len();
            }
            // An encoder's banner follows its parameter sets.
            UnitKind::Other if skim.header_bytes > 0 && !skim.has_picture => {
                skim.header_bytes = end.min(packet.len());
            }
            UnitKind::Other => {}
        };
        match self {
            Self::StartCodes => {
                for (offset, unit) in after_start_codes(packet) {
                    if let Some(&first_byte) = unit.first() {
                        note(first_byte, offset + START_CODE.len() + unit.len());
                    }
                }
            }
            Self::Lengths(length_bytes) => {
                let mut end = 0;
                while let Some([field @ .., first_byte]) = packet.get(end..=end + length_bytes) {
                    let length = big_endian(field) as usize;
                    end += length_bytes + length;
                    if length > 0 {
                        note(*first_byte, end);
                    }
                }
            }
        }
        skim
    }

    pub(super) fn join<'a>(self, units: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
        let mut packet = Vec::new();
        for unit in units {
            match self {
                Self::StartCodes => packet.extend([0, 0, 0, 1]),
                Self::Lengths(length_bytes) => {
                    packet.extend(&(unit.len() as u32).to_be_bytes()[4 - length_bytes..]);
                }
            }
            packet.extend(unit);
        }
        packet
    }
}

fn split_at_start_codes(packet: &[u8]) -> PacketUnits<'_> {
    let units = after_start_codes(packet).map(|(_, unit)| without_trailing_zeros(unit));
    PacketUnits { units: units.filter(|unit| !unit.is_empty()).collect(), is_cut_short: false }
}

fn split_by_lengths(mut rest: &[u8], length_bytes: usize) -> PacketUnits<'_> {
    let mut units = Vec::new();
    while let Some(field) = rest.split_off(..length_bytes) {
        let length = big_endian(field) as usize;
        let (unit, after) = rest.split_at(length.min(rest.len()));
        if !unit.is_empty() {
            units.push(unit);
        }
        if unit.len() < length {
            return PacketUnits { units, is_cut_short: true };
        }
        rest = after;
    }
    PacketUnits { units, is_cut_short: false }
}

/// Takes `count` units, each after its 16-bit length, from the front of a configuration record.
pub(super) fn take_listed_units<'a>(
    record: &mut &'a [u8],
    count: usize,
    units: &mut Vec<&'a [u8]>,
) -> Option<()> {
    for _ in 0..count {
        let (length, rest) = record.split_first_chunk()?;
        let (unit, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        if !unit.is_empty() {
            units.push(unit);
        }
        *record = rest;
    }
    Some(())
}

/// The latest header unit of each type and id, which a decoder needs to begin in mid-stream.
///
/// They are sorted by type, which puts each parameter set after those that it refers to.
#[derive(Default)]
pub(super) struct HeaderUnits(BTreeMap<(u8, u32), Vec<u8>>);

impl HeaderUnits {
    /// Returns whether the unit is new, or differs from the one that it replaces.
    pub(super) fn insert(&mut self, unit_type: u8, id: u32, unit: &[u8]) -> bool {
        self.0.insert((unit_type, id), unit.to_vec()).as_deref() != Some(unit)
    }

    pub(super) fn contains(&self, unit_type: u8, id: u32) -> bool {
        self.0.contains_key(&(unit_type, id))
    }

    pub(super) fn to_packet(&self, framing: Framing) -> Vec<u8> {
        framing.join(self.0.values().map(Vec::as_slice))
    }

    /// The same of the units whose type is below `unit_type`.
    pub(super) fn to_packet_below(&self, unit_type: u8, framing: Framing) -> Vec<u8> {
        framing.join(self.0.range(..(unit_type, 0)).map(|(_, unit)| unit.as_slice()))
    }
}

#[cfg(test)]
mod tests {
    use super::{Framing, HeaderUnits, has_hole};

    #[test]
    fn start_codes_of_either_length_separate_units_and_padding_is_dropped() {
        let packet = [0, 0, 0, 1, 7, 8, 0, 0, 1, 9, 0, 0, 0, 0, 0, 1, 0, 0, 1, 5, 0];
        assert_eq!(Framing::StartCodes.split(&packet).units, [&[7, 8][..], &[9], &[5]]);
    }

    #[test]
    fn lengths_separate_units_and_a_false_one_is_noticed() {
        let framing = Framing::from_record(0xFD);
        let whole = framing.split(&[0, 2, 7, 8, 0, 0, 0, 1, 9]);
        assert_eq!(whole.units, [&[7, 8][..], &[9]]);
        assert!(!whole.is_cut_short);
        let cut = framing.split(&[0, 1, 7, 1, 0, 8, 9]);
        assert_eq!(cut.units, [&[7][..], &[8, 9]]);
        assert!(cut.is_cut_short);
    }

    #[test]
    fn headers_come_out_by_type_with_the_latest_of_each_id() {
        let mut headers = HeaderUnits::default();
        assert!(headers.insert(8, 0, &[8, 1]));
        assert!(headers.insert(7, 3, &[7, 1]));
        assert!(!headers.insert(8, 0, &[8, 1]));
        assert!(headers.insert(8, 0, &[8, 2]));
        assert_eq!(headers.to_packet(Framing::Lengths(1)), [2, 7, 1, 2, 8, 2]);
        assert_eq!(headers.to_packet(Framing::StartCodes), [0, 0, 0, 1, 7, 1, 0, 0, 0, 1, 8, 2]);
    }

    #[test]
    fn zeros_are_a_hole_inside_a_unit_and_padding_at_its_end() {
        assert!(has_hole(&[&[1][..], &[0; 8], &[1]].concat()));
        assert!(!has_hole(&[&[1][..], &[0; 20]].concat()));
    }
}
