//! Floats of 8 bits, to and from `f64`.
//!
//! The codes of a kind's positive numbers rise with their values, so a number is encoded by counting
//! the steps that lie below it. The kinds differ in their split of the bits, and in which codes
//! they spend on zero, infinity and NaN. The results are those of Python's `ml_dtypes`.

const SIGN: u8 = 0x80;
const E5M2_INFINITY: u8 = 0x7c;
const E8M0_NAN: u8 = 0xff;

/// A float of 8 bits, named by the bits of its exponent and of its mantissa.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Float8Kind {
    /// Up to 448, with no infinities.
    E4M3Fn,
    /// Up to 57,344, with the infinities and NaNs of IEEE 754.
    E5M2,
    /// Up to 240, with no infinities. NaN takes the place of negative zero.
    E4M3FnUz,
    /// Up to 57,344, with no infinities. NaN takes the place of negative zero.
    E5M2FnUz,
    /// The powers of two from 2⁻¹²⁷ to 2¹²⁷, and NaN.
    E8M0FnU,
}

struct BitLayout {
    mantissa_bits: i32,
    bias: i32,
    /// The code of the largest finite number.
    max_code: u8,
}

impl Float8Kind {
    fn layout(self) -> BitLayout {
        let (mantissa_bits, bias, max_code) = match self {
            Self::E4M3Fn => (3, 7, 0x7e),
            Self::E5M2 => (2, 15, 0x7b),
            Self::E4M3FnUz => (3, 8, 0x7f),
            Self::E5M2FnUz => (2, 16, 0x7f),
            Self::E8M0FnU => (0, 127, 0xfe),
        };
        BitLayout { mantissa_bits, bias, max_code }
    }

    fn has_unsigned_zero(self) -> bool {
        matches!(self, Self::E4M3FnUz | Self::E5M2FnUz)
    }

    pub(super) fn decode(self, code: u8) -> f64 {
        let BitLayout { mantissa_bits, bias, max_code } = self.layout();
        if self == Self::E8M0FnU {
            return if code == E8M0_NAN { f64::NAN } else { power_of_two(i32::from(code) - bias) };
        }
        if code == SIGN && self.has_unsigned_zero() {
            return f64::NAN;
        }
        let unsigned = code & !SIGN;
        let magnitude = if unsigned <= max_code {
            let exponent = i32::from(unsigned >> mantissa_bits).max(1);
            let steps = i32::from(unsigned) - ((exponent - 1) << mantissa_bits);
            f64::from(steps) * power_of_two(exponent - bias - mantissa_bits)
        } else if self == Self::E5M2 && unsigned == E5M2_INFINITY {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if code & SIGN == 0 { magnitude } else { -magnitude }
    }

    /// Rounds to the nearest. What is out of range becomes infinity, or NaN if the kind has none.
    pub(super) fn encode(self, value: f64) -> u8 {
        let sign = if value.is_sign_negative() { SIGN } else { 0 };
        match (self, self.nearest_code(value.abs())) {
            (Self::E8M0FnU, Some(code)) if value > 0.0 => code,
            (Self::E8M0FnU, _) => E8M0_NAN,
            (Self::E4M3FnUz | Self::E5M2FnUz, Some(0)) => 0,
            (_, Some(code)) => sign | code,
            (Self::E4M3FnUz | Self::E5M2FnUz, None) => SIGN,
            (Self::E4M3Fn, None) => sign | 0x7f,
            (Self::E5M2, None) if value.is_nan() => sign | 0x7e,
            (Self::E5M2, None) => sign | E5M2_INFINITY,
        }
    }

    /// `None` if the magnitude rounds to no finite number.
    fn nearest_code(self, magnitude: f64) -> Option<u8> {
        let BitLayout { mantissa_bits, bias, max_code } = self.layout();
        if !(magnitude as f32).is_finite() {
            return None;
        }
        let own_exponent = (magnitude.to_bits() >> 52) as i32 - 1023;
        let code = if self == Self::E8M0FnU {
            // With no mantissa to make even, a tie goes up.
            let exponent = own_exponent.max(-bias);
            exponent + bias + i32::from(magnitude >= 1.5 * power_of_two(exponent))
        } else {
            let exponent = own_exponent.max(1 - bias);
            let steps = (magnitude * power_of_two(mantissa_bits - exponent)).round_ties_even();
            ((exponent + bias - 1) << mantissa_bits) + steps as i32
        };
        u8::try_from(code).ok().filter(|code| *code <= max_code)
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
