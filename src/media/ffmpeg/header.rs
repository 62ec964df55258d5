//! What a container states of a stream, true or not. reelset itself relies on none of it.

use ffmpeg_next::ffi;
use serde::Serialize;

use super::ratio;

/// A stream as FFmpeg describes it once it has probed the file. Times are in seconds.
#[derive(Serialize)]
pub(crate) struct StreamHeader {
    start: Option<f64>,
    duration: Option<f64>,
    frames: Option<i64>,
    bit_rate: i64,
    /// The lowest rate on whose grid all frames lie.
    base_rate: Option<f64>,
    /// As a fraction, which is 0 if it is unknown.
    sample_aspect_ratio: (i32, i32),
}

impl StreamHeader {
    pub(super) fn of(stream: &ffmpeg_next::Stream) -> Self {
        // SAFETY: the stream is alive and has parameters.
        let (raw, parameters) = unsafe { (&*stream.as_ptr(), &*(*stream.as_ptr()).codecpar) };
        let seconds =
            |ticks| ticks as f64 * f64::from(raw.time_base.num) / f64::from(raw.time_base.den);
        let aspect = parameters.sample_aspect_ratio;
        Self {
            start: (raw.start_time != ffi::AV_NOPTS_VALUE).then(|| seconds(raw.start_time)),
            duration: (raw.duration > 0).then(|| seconds(raw.duration)),
            frames: (raw.nb_frames > 0).then_some(raw.nb_frames),
            bit_rate: parameters.bit_rate,
            base_rate: ratio(raw.r_frame_rate),
            sample_aspect_ratio: (aspect.num, aspect.den.max(1)),
        }
    }
}
