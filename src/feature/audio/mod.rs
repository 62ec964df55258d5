//! The [`Audio`] feature.
//!
//! A cell decodes to a reader, which reads samples only when they are asked for. The options act on
//! reading alone. They are kept as they were written, so that a schema of any release of `datasets`
//! passes through unchanged, and one that makes no sense fails only when a cell is decoded. `samples`
//! reads arrays as sound, and `wav` makes a file of them.

mod samples;
mod wav;

use arrow::array::{Array, AsArray, StructArray};
use arrow::datatypes::{DataType, Field};
use bytes::Bytes;
use ndarray::Array2;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

use super::json::Options;
use super::pack::pack_rows;
use super::{Cell, Feature, FeatureType, storage};
use crate::audio::{AudioOptions, AudioReader};
use crate::base::{Cancel, Error, Result, cores};
use crate::blob::Blob;
use crate::storage::Context;
use crate::tensor::Tensor;

const SAMPLING_RATE: &str = "sampling_rate";
const NUM_CHANNELS: &str = "num_channels";
const STREAM_INDEX: &str = "stream_index";
/// The options in the order in which `datasets` writes them.
const KNOWN_OPTIONS: [&str; 5] = [SAMPLING_RATE, "decode", NUM_CHANNELS, STREAM_INDEX, "id"];

/// A column of files of sound. A cell decodes to an [`AudioReader`].
///
/// Samples of shape (channels, samples), with their rate, encode to a 16-bit WAV file.
///
/// ```
/// use reelset::ndarray::array;
/// use reelset::{Audio, Context, Example, Feature};
///
/// let cell = Audio::new().encode_example(Example::Value((array![[0.5, 0.0], [0.0, -0.5]], 8000)))?;
/// # if cfg!(feature = "video") {
/// let mut mono = Audio::new().with_num_channels(1).decode_example(&cell, &Context::new())?;
/// assert_eq!(mono.get(0..2)?, array![[0.25, -0.25]]);
/// # }
/// # Ok::<(), reelset::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Audio {
    #[serde(deserialize_with = "read_options")]
    options: Options,
}

fn read_options<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Options, D::Error> {
    Options::deserialize(deserializer).map(without_default)
}

/// Decoding is on by default, and defaults are not written.
fn without_default(mut options: Options) -> Options {
    options.retain(|key, value| key != "decode" || *value != true);
    options
}

impl Audio {
    /// Sound that decodes its default stream as it is stored.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether rows hold readers, or `{bytes, path}` pairs.
    #[must_use]
    pub fn with_decode(self, decode: bool) -> Self {
        self.with_option("decode", decode.into())
    }

    /// A tag of the user's own, kept in the schema.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        self.with_option("id", id.into().into())
    }

    /// The samples a second that cells are resampled to.
    #[must_use]
    pub fn with_sampling_rate(self, rate: u32) -> Self {
        self.with_option(SAMPLING_RATE, rate.into())
    }

    /// The channels that cells are mixed to.
    #[must_use]
    pub fn with_num_channels(self, channels: usize) -> Self {
        self.with_option(NUM_CHANNELS, channels.into())
    }

    /// The stream to decode, counted among all the streams of a file.
    #[must_use]
    pub fn with_stream_index(self, index: usize) -> Self {
        self.with_option(STREAM_INDEX, index.into())
    }

    fn with_option(mut self, key: &str, value: Json) -> Self {
        self.options.insert(key.to_owned(), value);
        let mut ordered = Options::new();
        for known in KNOWN_OPTIONS {
            ordered.extend(self.options.shift_remove_entry(known));
        }
        ordered.extend(self.options);
        Self { options: without_default(ordered) }
    }

    pub(crate) fn sampling_rate(&self) -> Result<Option<u32>> {
        self.number(SAMPLING_RATE)
    }

    pub(crate) fn num_channels(&self) -> Result<Option<usize>> {
        Ok(self.number(NUM_CHANNELS)?.map(|channels| channels as usize))
    }

    pub(crate) fn stream_index(&self) -> Result<Option<usize>> {
        Ok(self.number(STREAM_INDEX)?.map(|index| index as usize))
    }

    /// An option that is a whole number, which Python may have written as `16000.0`.
    fn number(&self, key: &str) -> Result<Option<u32>> {
        let Some(value) = self.options.get(key).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        match value.as_f64() {
            Some(number) if f64::from(number as u32) == number => Ok(Some(number as u32)),
            _ => Err(Error::invalid(format!("the {key} of Audio is a whole number, not {value}"))),
        }
    }

    /// The options with which this column's cells open, to adjust and pass to
    /// [`AudioReader::from_blob`].
    pub fn reader_options(&self, context: &Context) -> Result<AudioOptions> {
        let mut options = AudioOptions::new().with_context(context.clone());
        if let Some(rate) = self.sampling_rate()? {
            options = options.with_sample_rate(rate);
        }
        if let Some(channels) = self.num_channels()? {
            options = options.with_channels(channels);
        }
        if let Some(index) = self.stream_index()? {
            options = options.with_stream(index);
        }
        Ok(options)
    }

    /// The reader's own file, which is not re-encoded. Sound that this column would not decode from
    /// that file, such as a video's or a segment's, becomes a WAV file of the reader's samples.
    pub fn encode_reader(&self, reader: &mut AudioReader) -> Result<Cell> {
        let sound = reader.metadata()?;
        let sounds = sound.streams.iter().filter(|stream| stream.kind == "audio");
        let default = sounds.min_by_key(|stream| !stream.default).map(|stream| stream.index);
        if reader.is_whole_track() && self.stream_index()?.or(default) == Some(sound.stream) {
            let file = reader.blob();
            let name = file.name().map(|name| storage::file_name(name).to_owned());
            return Ok(Cell::from_parts(Some(file.clone()), name));
        }
        let samples = reader.get(0..reader.len()?)?;
        self.to_file((samples, sound.sample_rate)).map(Cell::from)
    }

    /// An array of floats or integers, of one axis or with its channels first, as floats.
    #[doc(hidden)]
    pub fn samples_of(array: &Tensor) -> Result<Array2<f32>> {
        samples::of_tensor(array)
    }
}

impl Feature for Audio {
    const NAME: &'static str = "Audio";
    /// (channels, samples) from -1 to 1, and the samples a second.
    type Input = (Array2<f32>, u32);
    type Output = AudioReader;

    fn to_file(&self, (samples, rate): Self::Input) -> Result<Bytes> {
        wav::encode(samples.view(), rate)
    }

    fn open_file(&self, file: Blob, context: &Context) -> Result<AudioReader> {
        AudioReader::from_blob(file, &self.reader_options(context)?)
    }

    fn decodes(&self) -> bool {
        self.options.get("decode").is_none_or(|decode| *decode != false)
    }

    fn casts_from(&self, field: &Field) -> bool {
        matches!(field.data_type(), DataType::Struct(parts) if samples::holds_sound(parts))
    }

    fn input_from_arrow(
        &self,
        field: &Field,
        column: &dyn Array,
        row: usize,
    ) -> Result<Self::Input> {
        let no_sound = || storage::cannot_cast(field.data_type(), Self::NAME);
        samples::of_row(column.as_struct_opt().ok_or_else(no_sound)?, row)
    }

    /// As in `datasets`, a row's `array` wins over the `path` that it was once decoded from.
    fn cast_field(&self, field: &Field, column: &dyn Array) -> Result<Vec<StructArray>> {
        let cast = match column.as_struct_opt() {
            Some(rows) if samples::holds_sound(rows.fields()) => {
                pack_rows(rows.len(), cores(), &Cancel::new(), |row| {
                    if rows.is_null(row) {
                        Ok(None)
                    } else if samples::is_absent(rows, row) && storage::casts_from(rows.data_type())
                    {
                        Cell::from_arrow(rows, row)
                    } else {
                        Ok(Some(self.to_file(samples::of_row(rows, row)?)?.into()))
                    }
                })
            }
            _ => storage::cast(column, Self::NAME),
        };
        cast.map_err(|error| storage::in_field(error, field))
    }

    /// Always its `bytes` and `path`, as in the first release.
    fn flatten(&self) -> FeatureType {
        storage::fields()
    }
}
