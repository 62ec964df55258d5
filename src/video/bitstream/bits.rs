//! Reading headers bit by bit. `None` means that the data ran out or is absurd.

pub(super) struct Bits<'a> {
    data: &'a [u8],
    byte: u8,
    left: u32,
    /// Zero bytes just read, if the data holds emulation prevention bytes.
    zeros: Option<u8>,
}

impl<'a> Bits<'a> {
    pub(super) fn new(data: &'a [u8]) -> Self {
        Self { data, byte: 0, left: 0, zeros: None }
    }

    /// For the payload of a NAL unit, where a 3 after two zeros is not data.
    pub(super) fn escaped(data: &'a [u8]) -> Self {
        Self { zeros: Some(0), ..Self::new(data) }
    }

    pub(super) fn flag(&mut self) -> Option<bool> {
        if self.left == 0 {
            if self.zeros >= Some(2) && self.data.first() == Some(&3) {
                (self.data, self.zeros) = (&self.data[1..], Some(0));
            }
            let (&byte, rest) = self.data.split_first()?;
            self.zeros =
                self.zeros.map(|zeros| if byte == 0 { zeros.saturating_add(1) } else { 0 });
            (self.data, self.byte, self.left) = (rest, byte, 8);
        }
        self.left -= 1;
        Some(self.byte >> self.left & 1 == 1)
    }

    /// Up to 32 bits, highest first.
    pub(super) fn read(&mut self, count: u32) -> Option<u32> {
        (0..count).try_fold(0, |value, _| Some(value << 1 | u32::from(self.flag()?)))
    }

    pub(super) fn skip(&mut self, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| self.flag().map(drop))
    }

    /// An unsigned Exp-Golomb number.
    pub(super) fn golomb(&mut self) -> Option<u32> {
        let mut zeros = 0;
        while !self.flag()? {
            zeros += 1;
            if zeros == 32 {
                return None;
            }
        }
        Some((1 << zeros) - 1 + self.read(zeros)?)
    }

    pub(super) fn golomb_up_to(&mut self, most: u32) -> Option<u32> {
        self.golomb().filter(|value| *value <= most)
    }

    pub(super) fn skip_golombs(&mut self, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| self.golomb().map(drop))
    }
}
