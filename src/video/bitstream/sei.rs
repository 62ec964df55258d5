//! The messages in an SEI unit, which H.264 (7.3.2.3) and HEVC (7.3.2.4) pack in the same way.

use super::bits::BitReader;

/// `sei_message()`.
pub(super) struct SeiMessage<'a> {
    pub(super) payload_type: u32,
    pub(super) payload_size: u32,
    /// At the start of the payload. It does not stop at its end.
    pub(super) payload: BitReader<'a>,
}

/// `bits` is past the unit's header. The trailing bits are too short to pass for a message.
pub(super) fn sei_messages(mut bits: BitReader<'_>) -> impl Iterator<Item = SeiMessage<'_>> {
    let mut payload_size = 0u32;
    std::iter::from_fn(move || {
        bits.skip(payload_size.checked_mul(8)?)?;
        let payload_type = read_byte_sum(&mut bits)?;
        payload_size = read_byte_sum(&mut bits)?;
        Some(SeiMessage { payload_type, payload_size, payload: bits.clone() })
    })
}

/// The sum of any number of `ff_byte` and then `last_payload_type_byte` or `last_payload_size_byte`.
fn read_byte_sum(bits: &mut BitReader) -> Option<u32> {
    let mut sum = 0u32;
    loop {
        let byte = bits.read(8)?;
        sum = sum.checked_add(byte)?;
        if byte < 0xFF {
            return Some(sum);
        }
    }
}
