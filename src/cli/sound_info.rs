//! What `reelset info` says of sound: of a file of it, and of a column's first cell.

use serde_json::json;

use super::{Outcome, terminal};
use crate::audio::{AudioMetadata, AudioOptions, AudioReader, looks_like_audio};
use crate::base::{Result, format_size};
use crate::blob::Blob;
use crate::dataset::Dataset;
use crate::feature::{Audio, Feature, FeatureType};
use crate::layout::is_sound_name;
use crate::storage::Context;

/// How far to look for a cell that is not null.
const ROWS_TRIED: usize = 20;

/// Whether a file that is no video should be described, or refused, as sound.
pub(super) fn is_sound(name: &str, file: &Blob, context: &Context) -> Result<bool> {
    if is_sound_name(name) || looks_like_audio(&file.head(4096)?) {
        return Ok(true);
    }
    // A damaged video may have sound that is whole.
    let options = AudioOptions::new().with_context(context.clone());
    let sound = AudioReader::from_blob(file.clone(), &options).and_then(|reader| reader.metadata());
    Ok(sound.is_ok_and(|sound| sound.streams.iter().all(|stream| stream.kind != "video")))
}

pub(super) fn show_file(file: Blob, context: &Context, as_json: bool) -> Outcome {
    let size = file.len();
    let reader = AudioReader::from_blob(file, &AudioOptions::new().with_context(context.clone()))?;
    let (sound, samples) = (reader.metadata()?, reader.len()?);
    if as_json {
        let mut json = json!(sound);
        json["samples"] = samples.into();
        json["size"] = size.into();
        return terminal::print_json(format_args!("{json:#}"));
    }
    terminal::print_table(&[
        vec!["container".to_owned(), format!("{}, {}", sound.container, format_size(size))],
        vec!["sound".to_owned(), in_words(&sound)],
        vec!["samples".to_owned(), format!("{samples} in {:.3} s", sound.duration)],
    ])
}

pub(super) fn in_words(sound: &AudioMetadata) -> String {
    let channels = if sound.channels == 1 { "channel" } else { "channels" };
    format!("{}, {} Hz, {} {channels}", sound.codec, sound.sample_rate, sound.channels)
}

/// What the first cell of an `Audio` column, or of a column of lists of it, decodes to.
///
/// A bad cell gives `None`, since it is for `verify` to report that.
pub(super) fn first_sound(
    dataset: &Dataset,
    column: &str,
    feature: &FeatureType,
) -> Result<Option<AudioMetadata>> {
    let item = feature.list_item().unwrap_or(feature);
    let Some(audio) = item.downcast::<Audio>() else { return Ok(None) };
    let describe = || {
        for row in 0..dataset.len().min(ROWS_TRIED) {
            if let Some(cell) = dataset.value(row, column)?.cells().first() {
                let context = dataset.context_at(row);
                return audio.open_file(cell.open(context)?, context)?.metadata().map(Some);
            }
        }
        Ok(None)
    };
    match describe() {
        Err(error) if error.is_about_the_data() => Ok(None),
        described => described,
    }
}
