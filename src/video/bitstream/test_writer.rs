//! Writing headers bit by bit, for the tests of the parsers.

#[derive(Default)]
pub(super) struct BitWriter(Vec<bool>);

impl BitWriter {
    pub(super) fn flag(&mut self, value: bool) -> &mut Self {
        self.0.push(value);
        self
    }

    pub(super) fn u(&mut self, count: u32, value: u64) -> &mut Self {
        for bit in (0..count).rev() {
            self.flag(value >> bit & 1 == 1);
        }
        self
    }

    pub(super) fn ue(&mut self, value: u64) -> &mut Self {
        let leading_zeros = (value + 1).ilog2();
        self.u(leading_zeros, 0).u(leading_zeros + 1, value + 1)
    }

    pub(super) fn se(&mut self, value: i64) -> &mut Self {
        self.ue(2 * value.unsigned_abs() - u64::from(value > 0))
    }

    /// The bits so far, then a stop bit, then zeros to the end of the byte.
    pub(super) fn finish(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.0.len() / 8 + 1];
        for (index, bit) in self.0.iter().chain([&true]).enumerate() {
            bytes[index / 8] |= u8::from(*bit) << (7 - index % 8);
        }
        bytes
    }

    /// A NAL unit with these bits as its payload, escaped so that it holds no start code.
    pub(super) fn nal_unit(&self, header: &[u8]) -> Vec<u8> {
        let mut unit = header.to_vec();
        for byte in self.finish() {
            if byte <= 3 && unit[header.len()..].ends_with(&[0, 0]) {
                unit.push(3);
            }
            unit.push(byte);
        }
        unit
    }
}

/// The units, each after a four-byte start code.
pub(super) fn annex_b(units: &[&[u8]]) -> Vec<u8> {
    units.iter().flat_map(|unit| [&[0, 0, 0, 1], *unit].concat()).collect()
}
