//! [`AudioReader`]: a window on a track, at some rate and with some channels.
//!
//! The window is counted in the track's own samples. It is the whole track, or else what is heard
//! during a video, and may then reach past either end of the track.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use ndarray::Array2;

use super::resample::Resampler;
use super::sink::Sink;
use super::timeline::samples_in;
use super::track::{AudioTrack, Format};
use super::{AudioMetadata, AudioOptions, PlacedPackets, nearest_sample};
use crate::base::{Cancel, Error, Limit, Limits, Result, zeroed};
use crate::blob::Blob;
use crate::storage::Context;

/// Exact random access to the samples of a track of sound.
///
/// Sample `i` is the `i`-th that a player plays. A read decodes only its range and that range's
/// pre-roll, and depends on no earlier read. A clone shares the index, and reads nothing.
///
/// ```no_run
/// use reelset::{AudioOptions, AudioReader};
///
/// let options = AudioOptions::new().with_sample_rate(16_000).with_channels(1);
/// let mut sound = AudioReader::open_with("talk.flac", &options)?;
/// assert_eq!(sound.get_range(0.5, 1.5)?.shape(), [1, 16_000]);
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone)]
pub struct AudioReader {
    track: Arc<AudioTrack>,
    /// The track's samples that this reader shows.
    window: Range<i64>,
    /// The container's time of the window's start.
    start_time: f64,
    output: Format,
    limits: Limits,
    cancel: Cancel,
}

impl fmt::Debug for AudioReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AudioReader")
            .field("name", &self.blob().name())
            .field("codec", &self.track.source.codec)
            .finish_non_exhaustive()
    }
}

impl AudioReader {
    /// Opens a path or URL with the default options.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(source, &AudioOptions::new())
    }

    /// Opens a path or URL.
    pub fn open_with(source: impl AsRef<Path>, options: &AudioOptions) -> Result<Self> {
        Self::from_blob(options.context.clone().unwrap_or_default().open(source)?, options)
    }

    /// Opens a file that is in memory, inside another file, or anywhere else that a blob can be.
    pub fn from_blob(blob: Blob, options: &AudioOptions) -> Result<Self> {
        options.check()?;
        let context = options.context.clone().unwrap_or_default();
        let track = AudioTrack::open(&blob, options.stream, &context)?;
        let (start_time, window) = (track.timeline.start_time, 0..track.timeline.len);
        Ok(Self::new(Arc::new(track), window, start_time, options, &context))
    }

    /// A reader of what is heard for `duration` seconds from the container's time `start_time`.
    pub(crate) fn during(
        track: Arc<AudioTrack>,
        start_time: f64,
        duration: f64,
        options: &AudioOptions,
        context: &Context,
    ) -> Self {
        let rate = track.format.rate;
        let start = samples_in(start_time - track.timeline.start_time, rate);
        let window = start..start + samples_in(duration, rate).max(0);
        Self::new(track, window, start_time, options, context)
    }

    fn new(
        track: Arc<AudioTrack>,
        window: Range<i64>,
        start_time: f64,
        options: &AudioOptions,
        context: &Context,
    ) -> Self {
        let output = track.format.changed_by(options);
        let (limits, cancel) = (*context.limits(), context.cancel().clone());
        Self { track, window, start_time, output, limits, cancel }
    }

    /// The same sound at the rate and with the channels that `options` ask for. Nothing is read.
    #[doc(hidden)]
    pub fn with_options(&self, options: &AudioOptions) -> Result<Self> {
        options.check()?;
        if options.stream.is_some_and(|stream| stream != self.track.source.stream) {
            return Err(Error::invalid("an open reader cannot change its stream"));
        }
        Ok(Self { output: self.track.format.changed_by(options), ..self.clone() })
    }

    /// The number of samples in each channel.
    pub fn len(&self) -> Result<usize> {
        let stored = (self.window.end - self.window.start) as u128;
        let len = (stored * u128::from(self.output.rate)).div_ceil(self.track.format.rate.into());
        match isize::try_from(len) {
            Ok(len) => Ok(len as usize),
            Err(_) => Err(self.locate_error(Error::corrupt("the sound's length is absurd"))),
        }
    }

    /// Whether there is no sample.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.window.is_empty())
    }

    /// Whether it shows all of its track, and nothing around that.
    pub(crate) fn is_whole_track(&self) -> bool {
        self.window == (0..self.track.timeline.len)
    }

    /// Facts about the sound. Nothing is read for them.
    pub fn metadata(&self) -> Result<AudioMetadata> {
        let AudioTrack { format, source, .. } = &*self.track;
        Ok(AudioMetadata {
            sample_rate: self.output.rate,
            channels: self.output.channels,
            duration: self.len()? as f64 / f64::from(self.output.rate),
            start_time: self.start_time,
            source_sample_rate: format.rate,
            source_channels: format.channels,
            codec: source.codec.clone(),
            container: source.container.clone(),
            stream: source.stream,
            streams: source.streams.clone(),
        })
    }

    /// The file.
    pub fn blob(&self) -> &Blob {
        &self.track.source.blob
    }

    /// Some samples, as (channels, samples). Integers are scaled to lie from -1 to 1.
    pub fn get(&mut self, samples: Range<usize>) -> Result<Array2<f32>> {
        self.check_range(&samples)?;
        let (channels, count) = (self.output.channels, samples.len());
        let bytes = (count as u64).saturating_mul((channels * size_of::<f32>()) as u64);
        let fits = self.limits.check(Limit::BatchBytes, bytes, "the size of the decoded sound");
        let all = fits.and_then(|()| zeroed::<f32>(channels * count));
        let mut all = all.map_err(|error| self.locate_error(error))?;
        if count > 0 {
            self.read_into(samples, &mut Vec::from_iter(all.chunks_exact_mut(count)))?;
        }
        Array2::from_shape_vec((channels, count), all).map_err(Error::invalid)
    }

    /// The samples from `start` until `end` seconds, each rounded to the nearest sample.
    ///
    /// A time past the end, such as infinity, stands for the end.
    pub fn get_range(&mut self, start: f64, end: f64) -> Result<Array2<f32>> {
        if !(start >= 0.0 && end >= 0.0) {
            let why = format!("times count from 0, so there is no sound from {start} to {end} s");
            return Err(self.locate_error(Error::out_of_range(why)));
        }
        let (len, rate) = (self.len()?, self.output.rate);
        let sample = |seconds: f64| nearest_sample(seconds, rate).min(len);
        self.get(sample(start)..sample(end.max(start)))
    }

    /// The stored packets of the first `seconds`, which may outlast the window, after those of
    /// `pre_roll` seconds more. `None` if the track is not indexed by packets.
    pub(crate) fn packets(&self, seconds: f64, pre_roll: f64) -> Option<PlacedPackets> {
        let (start, rate) = (self.window.start, self.track.format.rate);
        let samples = start..start + samples_in(seconds, rate);
        PlacedPackets::new(self.track.clone(), samples, samples_in(pre_roll, rate) as u64)
    }

    /// Fills one slice for each channel. Each is as long as `samples`, which is not empty.
    fn read_into(&self, samples: Range<usize>, out: &mut [&mut [f32]]) -> Result<()> {
        // Where the channels change, all are the mean, and that is decoded and resampled once.
        let distinct = if out.len() == self.track.format.channels { out.len() } else { 1 };
        let (decoded, copies) = out.split_at_mut(distinct);
        self.decode(samples, decoded).map_err(|error| self.locate_error(error))?;
        for copy in copies {
            copy.copy_from_slice(decoded[0]);
        }
        Ok(())
    }

    fn decode(&self, samples: Range<usize>, out: &mut [&mut [f32]]) -> Result<()> {
        let (from, to) = (self.track.format.rate, self.output.rate);
        let mut needed = samples.start as i64..samples.end as i64;
        let mut resampler = None;
        if from != to {
            needed = resampler.insert(Resampler::new(from, to, out.len())?).aim_at(needed);
        }
        let mut sink = Sink::new(out, resampler.as_mut(), &self.cancel);
        let start = self.window.start;
        self.track.read(start + needed.start..start + needed.end, &mut sink)?;
        if let Some(resampler) = resampler {
            resampler.keep();
        }
        Ok(())
    }

    fn check_range(&self, samples: &Range<usize>) -> Result<()> {
        let len = self.len()?;
        if samples.start > samples.end || samples.end > len {
            let why = format!("samples {samples:?} are out of range for a sound of {len} samples");
            return Err(self.locate_error(Error::out_of_range(why)));
        }
        Ok(())
    }

    fn locate_error(&self, error: Error) -> Error {
        self.blob().locate_error(error)
    }
}
