//! How H.264 and HEVC pack NAL units into packets.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use memchr::memmem::Finder;

const START_CODE: &[u8] = &[0, 0, 1];
/// Longer than any run of zeros that muxers leave between units.
const HOLE: &[u8] = &[0; 8];

/// What follows each start code, up to the next.
pub(super) fn after_start_codes(data: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(START_CODE));
    let mut starts = FINDER.find_iter(data).peekable();
    std::iter::from_fn(move || {
        let start = starts.next()?;
        Some((start, &data[start + START_CODE.len()..starts.peek().copied().unwrap_or(data.len())]))
    })
}

pub(super) fn without_trailing_zeros(unit: &[u8]) -> &[u8] {
    &unit[..unit.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

/// Escaping keeps zero runs out of a unit, so one inside it is a stretch of lost data.
pub(super) fn has_hole(unit: &[u8]) -> bool {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(HOLE));
    FINDER.find(without_trailing_zeros(unit)).is_some()
}

/// A stream's framing, and the header units that it has carried so far.
#[derive(Default)]
pub(super) struct Units {
    /// The width of the length before each unit, or 0 for start codes.
    pub(super) length_bytes: usize,
    /// By rank and id, so that they come out in the order in which they refer to each other.
    headers: BTreeMap<(u8, u32), Vec<u8>>,
}

impl Units {
    /// The units of a packet, and whether their lengths add up.
    pub(super) fn split<'a>(&self, mut packet: &'a [u8]) -> (Vec<&'a [u8]>, bool) {
        if self.length_bytes == 0 {
            let units = after_start_codes(packet).map(|(_, unit)| without_trailing_zeros(unit));
            return (units.filter(|unit| !unit.is_empty()).collect(), true);
        }
        let mut units = Vec::new();
        while let Some((length, rest)) = packet.split_at_checked(self.length_bytes) {
            let length = length.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte));
            let (unit, rest) = rest.split_at(length.min(rest.len()));
            units.extend(Some(unit).filter(|unit| !unit.is_empty()));
            if unit.len() < length {
                return (units, false);
            }
            packet = rest;
        }
        (units, true)
    }

    pub(super) fn join<'a>(&self, units: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
        let mut packet = Vec::new();
        for unit in units {
            match self.length_bytes {
                0 => packet.extend([0, 0, 0, 1]),
                width => packet.extend(&(unit.len() as u32).to_be_bytes()[4 - width..]),
            }
            packet.extend(unit);
        }
        packet
    }

    /// Returns whether the unit is news.
    pub(super) fn remember(&mut self, rank: u8, id: u32, unit: &[u8]) -> bool {
        self.headers.insert((rank, id), unit.to_vec()).is_none_or(|old| old != unit)
    }

    pub(super) fn headers(&self) -> Vec<u8> {
        self.join(self.headers.values().map(Vec::as_slice))
    }
}

/// Takes `count` units, each after a 16-bit length, from an MP4 configuration record.
pub(super) fn take_listed<'a>(
    record: &mut &'a [u8],
    count: usize,
    units: &mut Vec<&'a [u8]>,
) -> Option<()> {
    for _ in 0..count {
        let (length, rest) = record.split_first_chunk()?;
        let (unit, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        units.extend(Some(unit).filter(|unit| !unit.is_empty()));
        *record = rest;
    }
    Some(())
}
