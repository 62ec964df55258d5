//! What a reader of sound is asked to produce.

use crate::base::{Error, Result};
use crate::storage::Context;

pub(super) const MAX_SAMPLE_RATE: u32 = 768_000;
pub(super) const MAX_CHANNELS: usize = 1024;

/// The sample that a caller's time stands for, as Python's `round` gives it.
pub(crate) fn nearest_sample(seconds: f64, rate: u32) -> usize {
    (seconds * f64::from(rate)).round_ties_even() as usize
}

/// How an [`AudioReader`](super::AudioReader) opens a file.
#[derive(Clone, Debug, Default)]
pub struct AudioOptions {
    pub(crate) sample_rate: Option<u32>,
    pub(crate) channels: Option<usize>,
    pub(crate) stream: Option<usize>,
    /// Without one, the sound of a video has the video's.
    pub(crate) context: Option<Context>,
}

impl AudioOptions {
    /// The default stream, at its own rate and with its own channels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Resamples to this many samples a second.
    #[must_use]
    pub fn with_sample_rate(mut self, sample_rate: u32) -> Self {
        self.sample_rate = Some(sample_rate);
        self
    }

    /// Gives this many channels. If the file has another number, each is the mean of the file's.
    #[must_use]
    pub fn with_channels(mut self, channels: usize) -> Self {
        self.channels = Some(channels);
        self
    }

    /// Reads the stream with this index in the container, counting streams of all kinds.
    #[must_use]
    pub fn with_stream(mut self, stream: usize) -> Self {
        self.stream = Some(stream);
        self
    }

    /// Sets the tokens, the limits, and the flag that stops a long read.
    #[must_use]
    pub fn with_context(mut self, context: Context) -> Self {
        self.context = Some(context);
        self
    }

    /// Refuses a rate or a number of channels that no reader can give.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(rate) = self.sample_rate
            && !(1..=MAX_SAMPLE_RATE).contains(&rate)
        {
            let why = format!("sample_rate must be from 1 to {MAX_SAMPLE_RATE}, not {rate}");
            return Err(Error::invalid(why));
        }
        if let Some(channels) = self.channels
            && !(1..=MAX_CHANNELS).contains(&channels)
        {
            let why = format!("channels must be from 1 to {MAX_CHANNELS}, not {channels}");
            return Err(Error::invalid(why));
        }
        Ok(())
    }
}
