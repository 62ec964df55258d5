//! Samples as a WAV file of 16 bits, which is what `datasets` makes of them.

use std::sync::Once;

use bytes::Bytes;
use ndarray::ArrayView2;

use crate::base::{Error, Result, try_with_capacity};

/// FFmpeg decodes no more. An array with more has most likely its channels last.
const MAX_CHANNELS: usize = 64;
const MAX_RATE: u32 = 1 << 24;
const HEADER_BYTES: usize = 44;
const INTEGER_PCM: u16 = 1;
const FULL_SCALE: f32 = 32768.0;

pub(super) fn encode(samples: ArrayView2<f32>, rate: u32) -> Result<Bytes> {
    let (channels, len) = samples.dim();
    if !(1..=MAX_CHANNELS).contains(&channels) {
        return Err(Error::invalid(format!(
            "sound must be (channels, samples) with 1 to {MAX_CHANNELS} channels, not \
             ({channels}, {len})"
        )));
    }
    if !(1..=MAX_RATE).contains(&rate) {
        return Err(Error::invalid(format!("a sampling_rate is from 1 to {MAX_RATE}, not {rate}")));
    }
    let data_bytes = 2 * samples.len();
    let Ok(riff_bytes) = u32::try_from(HEADER_BYTES - 8 + data_bytes) else {
        return Err(Error::invalid("this sound is too long for a WAV file, which holds 4 GiB"));
    };
    let frame_bytes = 2 * channels as u16;

    let mut file: Vec<u8> = try_with_capacity(HEADER_BYTES + data_bytes)?;
    file.extend(b"RIFF");
    file.extend(riff_bytes.to_le_bytes());
    file.extend(b"WAVEfmt ");
    file.extend(16u32.to_le_bytes());
    file.extend(INTEGER_PCM.to_le_bytes());
    file.extend((channels as u16).to_le_bytes());
    file.extend(rate.to_le_bytes());
    file.extend((rate * u32::from(frame_bytes)).to_le_bytes());
    file.extend(frame_bytes.to_le_bytes());
    file.extend(16u16.to_le_bytes());
    file.extend(b"data");
    file.extend((data_bytes as u32).to_le_bytes());
    for &sample in samples.t() {
        if !sample.is_finite() {
            return Err(Error::invalid("the sound has a sample that is NaN or infinite"));
        }
        if sample.abs() > 1.0 {
            warn_of_clipping();
        }
        // The cast saturates.
        file.extend(((sample * FULL_SCALE).round_ties_even() as i16).to_le_bytes());
    }
    Ok(file.into())
}

/// Once, since a column may have millions of such cells.
fn warn_of_clipping() {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        tracing::warn!("samples beyond -1 and 1 are clipped when they are stored as Audio");
    });
}
