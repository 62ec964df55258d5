//! The options that add sound to a loader's batches.

use super::LoaderOptions;
use crate::base::{Error, Result};
use crate::loader::settings::Camera;

impl LoaderOptions {
    /// Gives each clip's sound, from its first frame on. If the dataset has sound and no video, or
    /// the camera's column holds sound, the batches have windows of that sound alone.
    #[must_use]
    pub fn with_audio(mut self, value: bool) -> Self {
        self.settings.audio.is_on = value;
        self
    }

    /// Takes the sound from this column, and not from the first camera's files. Its times count
    /// as that camera's do.
    #[must_use]
    pub fn with_audio_column(mut self, value: impl Into<String>) -> Self {
        self.settings.audio.source = Some(Camera::new().with_column(value));
        self.with_audio(true)
    }

    /// The samples a second of the sound. The default is 16,000.
    #[must_use]
    pub fn with_sample_rate(mut self, value: u32) -> Self {
        self.settings.audio.sample_rate = value;
        self
    }

    /// The channels of the sound. The default is 1.
    #[must_use]
    pub fn with_channels(mut self, value: usize) -> Self {
        self.settings.audio.channels = value;
        self
    }

    /// How long each clip's sound lasts. By default it is the frames over the frame rate, if that
    /// makes a window, and else as long as the longest clip of its batch.
    #[must_use]
    pub fn with_audio_seconds(mut self, value: f64) -> Self {
        self.settings.audio.seconds = Some(value);
        self
    }

    pub(super) fn check_audio(&self) -> Result<()> {
        let audio = &self.settings.audio;
        audio.reader_options().check()?;
        match audio.seconds {
            Some(seconds) if !seconds.is_finite() || audio.samples_in(seconds) == 0 => {
                Err(Error::invalid("audio_seconds must be at least one sample long, and finite"))
            }
            _ => Ok(()),
        }
    }
}
