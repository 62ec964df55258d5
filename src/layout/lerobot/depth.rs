//! How a depth camera's video stands for distances.
//!
//! Its samples are codes of 12 bits, which span a range of metres evenly, or evenly in a logarithm.
//! A table gives each code's distance. It is worked out in 32-bit floats, as lerobot does, so that
//! the millimetres are rounded alike.

use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::base::{Error, Result};

const MAX_CODE: u16 = 4095;

/// The distance of each code.
#[derive(Clone)]
pub(crate) struct DepthScale {
    metres: Arc<[f32]>,
    millimetres: Arc<[u16]>,
}

impl fmt::Debug for DepthScale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DepthScale({} to {} m)", self.metres[0], self.metres[usize::from(MAX_CODE)])
    }
}

impl DepthScale {
    /// `None` for an ordinary video that only shows depth, as older datasets have them.
    pub(super) fn declared(details: &Json) -> Result<Option<Self>> {
        let has_codes = details["video.pix_fmt"].as_str().is_some_and(|name| name.contains("12"));
        if !has_codes && details["video.depth_max"].is_null() {
            return Ok(None);
        }
        // The defaults are lerobot's.
        let number = |key: &str, default: f64| details[key].as_f64().unwrap_or(default);
        let (min, max) = (number("video.depth_min", 0.01), number("video.depth_max", 10.0));
        let is_logarithmic = details["video.use_log"].as_bool().unwrap_or(true);
        let shift = is_logarithmic.then(|| number("video.shift", 3.5));
        if min >= max || shift.is_some_and(|shift| min + shift <= 0.0) {
            return Err(Error::corrupt(format!("depths from {min} to {max} m have no codes")));
        }
        Ok(Some(Self::new(min, max, shift)))
    }

    /// With a `shift`, the codes are even in the logarithm of the depth plus that.
    fn new(min: f64, max: f64, shift: Option<f64>) -> Self {
        let (first, last) = match shift {
            Some(shift) => ((min + shift).ln(), (max + shift).ln()),
            None => (min, max),
        };
        let step = ((last - first) / f64::from(MAX_CODE)) as f32;
        let mut metres = Vec::new();
        for code in 0..=MAX_CODE {
            let even = f32::from(code) * step + first as f32;
            let depth = shift.map_or(even, |shift| even.exp() - shift as f32);
            metres.push(depth.clamp(min as f32, max as f32));
        }
        let millimetres = metres.iter().map(|depth| (depth * 1000.0).round_ties_even() as u16);
        Self { millimetres: millimetres.collect(), metres: metres.into() }
    }

    /// Turns samples of the pixel format `gray16` into whole millimetres.
    pub(crate) fn to_millimetres(&self, samples: &mut [u16]) {
        for sample in samples {
            *sample = self.millimetres[code_of(*sample)];
        }
    }

    /// The millimetres of each code.
    pub(crate) fn table(&self) -> &[u16] {
        &self.millimetres
    }

    /// The metres that a sample of the pixel format `gray16` stands for.
    pub(crate) fn metres(&self, sample: u16) -> f32 {
        self.metres[code_of(sample)]
    }
}

/// `gray16` stretches the codes to 16 bits, which this undoes.
fn code_of(sample: u16) -> usize {
    let white = usize::from(u16::MAX);
    (usize::from(sample) * usize::from(MAX_CODE) + white / 2) / white
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stretched_code_comes_back() {
        for code in 0..=MAX_CODE {
            let stretched = (f64::from(code) * 65535.0 / 4095.0).round() as u16;
            assert_eq!(code_of(stretched), usize::from(code));
        }
    }

    #[test]
    fn codes_are_even_in_the_depth_or_in_its_logarithm() {
        // Codes 0, 1365 and 4095: the start, a third of the way, and the end.
        for (shift, third) in [(None, 2333), (Some(1.0), 1000)] {
            let mut samples = [0, 21845, 65535];
            DepthScale::new(0.0, 7.0, shift).to_millimetres(&mut samples);
            assert_eq!(samples, [0, third, 7000]);
        }
    }
}
