//! Reading headers bit by bit.
//!
//! The methods are the descriptors of the standards' syntax tables: `flag` and `read` are `u(n)`,
//! which AV1 and VP9 call `f(n)`, and `ue` is `ue(v)`. Each gives `None` if the data runs out or the
//! value is out of range, so a parser gives up with `?`.

const EMULATION_PREVENTION_THREE_BYTE: u8 = 3;

#[derive(Clone)]
pub(super) struct BitReader<'a> {
    /// The bytes after the current one.
    rest: &'a [u8],
    byte: u8,
    bits_left: u32,
    is_escaped: bool,
    /// How many zero bytes in a row were read last.
    zeros: u8,
}

impl<'a> BitReader<'a> {
    pub(super) fn new(data: &'a [u8]) -> Self {
        Self { rest: data, byte: 0, bits_left: 0, is_escaped: false, zeros: 0 }
    }

    /// For the payload of a NAL unit, where a 3 after two zero bytes is not data (H.264 7.3.1).
    pub(super) fn escaped(data: &'a [u8]) -> Self {
        Self { is_escaped: true, ..Self::new(data) }
    }

    fn load_byte(&mut self) -> Option<()> {
        if self.is_escaped
            && self.zeros >= 2
            && let [EMULATION_PREVENTION_THREE_BYTE, rest @ ..] = self.rest
        {
            self.rest = rest;
            self.zeros = 0;
        }
        self.byte = *self.rest.split_off_first()?;
        self.bits_left = 8;
        self.zeros = if self.byte == 0 { self.zeros.saturating_add(1) } else { 0 };
        Some(())
    }

    pub(super) fn flag(&mut self) -> Option<bool> {
        if self.bits_left == 0 {
            self.load_byte()?;
        }
        self.bits_left -= 1;
        Some(self.byte >> self.bits_left & 1 == 1)
    }

    /// Up to 32 bits, highest first.
    pub(super) fn read(&mut self, count: u32) -> Option<u32> {
        let mut value = 0;
        for _ in 0..count {
            value = value << 1 | u32::from(self.flag()?);
        }
        Some(value)
    }

    pub(super) fn skip(&mut self, mut count: u32) -> Option<()> {
        while count > self.bits_left {
            count -= self.bits_left;
            // An encoder's banner is long, and bytes that follow no zero cannot be escapes.
            let passed = self.rest.get(..(count as usize - 1) / 8)?;
            let plain = memchr::memchr(0, passed).unwrap_or(passed.len());
            if self.zeros == 0 {
                self.rest = &self.rest[plain..];
                count -= 8 * plain as u32;
            }
            self.load_byte()?;
        }
        self.bits_left -= count;
        Some(())
    }

    /// An unsigned Exp-Golomb code (H.264 9.1), which AV1 calls `uvlc()`.
    pub(super) fn ue(&mut self) -> Option<u32> {
        let mut leading_zeros = 0;
        while !self.flag()? {
            leading_zeros += 1;
            if leading_zeros == 32 {
                return None;
            }
        }
        Some((1 << leading_zeros) - 1 + self.read(leading_zeros)?)
    }

    /// As [`ue`](Self::ue), for an element that the standard allows up to `max`.
    pub(super) fn ue_up_to(&mut self, max: u32) -> Option<u32> {
        let value = self.ue()?;
        if value <= max { Some(value) } else { None }
    }

    /// A signed Exp-Golomb code: 1, 2, 3, 4 stand for 1, -1, 2, -2 (H.264 9.1.1).
    pub(super) fn se(&mut self) -> Option<i32> {
        let code = self.ue()?;
        let magnitude = code.div_ceil(2) as i32;
        Some(if code % 2 == 1 { magnitude } else { -magnitude })
    }
}

#[cfg(test)]
mod tests {
    use super::BitReader;

    #[test]
    fn bits_are_read_highest_first_across_bytes() {
        let mut bits = BitReader::new(&[0b1010_0101, 0b1100_0011]);
        assert_eq!(bits.read(3), Some(0b101));
        assert_eq!(bits.skip(2), Some(()));
        assert_eq!(bits.read(7), Some(0b101_1100));
        assert_eq!(bits.read(5), None);
    }

    #[test]
    fn skipping_ends_where_reading_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let data = [(); 12].map(|()| [0, 0, 3, random.u8(..)][random.usize(..4)]);
            let mut skipping = BitReader::escaped(&data);
            skipping.read(random.u32(..20));
            let (mut reading, count) = (skipping.clone(), random.u32(..90));
            let read = (0..count).try_for_each(|_| reading.flag().map(drop));
            assert_eq!(skipping.skip(count), read);
            assert_eq!(read.map(|()| skipping.read(9)), read.map(|()| reading.read(9)));
        }
    }

    #[test]
    fn exp_golomb_codes_have_the_values_of_the_standard() {
        // The codes 1, 010, 011, 00100, 00101 and 0001000 (H.264 Tables 9-2 and 9-3).
        let codes = [0b1010_0110, 0b0100_0010, 0b1000_1000];
        let mut bits = BitReader::new(&codes);
        assert_eq!([(); 6].map(|()| bits.ue().unwrap()), [0, 1, 2, 3, 4, 7]);
        let mut bits = BitReader::new(&codes);
        assert_eq!([(); 6].map(|()| bits.se().unwrap()), [0, 1, -1, 2, -2, 4]);
    }

    #[test]
    fn codes_out_of_range_are_refused() {
        let longest = [0, 0, 0, 1, 0xFF, 0xFF, 0xFF, 0xFE];
        assert_eq!(BitReader::new(&longest).ue(), Some(u32::MAX - 1));
        assert_eq!(BitReader::new(&longest).se(), Some(-i32::MAX));
        assert_eq!(BitReader::new(&[0, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF]).ue(), None);
        assert_eq!(BitReader::new(&[0b0010_0000]).ue_up_to(3), Some(3));
        assert_eq!(BitReader::new(&[0b0010_0000]).ue_up_to(2), None);
    }

    #[test]
    fn only_a_three_after_two_zero_bytes_is_an_escape() {
        assert_eq!(BitReader::escaped(&[0, 0, 3, 1, 9]).read(32), Some(0x0000_0109));
        assert_eq!(BitReader::escaped(&[0, 0, 3, 0, 3]).read(32), Some(0x0000_0003));
        assert_eq!(BitReader::escaped(&[0, 0, 3, 3, 3]).read(32), Some(0x0000_0303));
        assert_eq!(BitReader::new(&[0, 0, 3, 1]).read(32), Some(0x0000_0301));
    }
}
