//! What a preview shows of one value.
//!
//! Each file in the value is an item: frames of a video, a thumbnail of an image, a waveform, the
//! shapes of arrays, or else only its size. Whatever else the value holds is one more item, of text. Bad data
//! gives an item with its error, by the same rule as in `verify`.

use std::ops::Range;

use ndarray::Array3;

use super::options::PreviewOptions;
use super::{text, waveform};
use crate::base::{Error, Result, format_size};
use crate::blob::Blob;
use crate::dataset::Dataset;
use crate::feature::storage::file_name;
use crate::feature::{Array, Audio, Cell, Feature, FeatureType, Image, Parameters, Video};
use crate::format::{ArrayFile, image};
use crate::media::Size;
use crate::ops::nested_cells::{NestedCell, nested_cells};
use crate::ops::segments::segment_times;
use crate::ops::verify::finding_or_raise;
use crate::storage::Context;
use crate::video::{VideoMetadata, VideoOptions, VideoReader, spread};

/// How many files of one value, such as a list of images, are shown.
const MAX_FILES: usize = 6;
/// How many arrays of one file are listed.
const MAX_ARRAYS: usize = 8;
/// A wider video gets a lower thumbnail.
const MAX_ASPECT_RATIO: f64 = 2.0;

/// One file or plain value. Any of its parts may be empty.
#[derive(Clone, Debug, Default)]
pub(super) struct PreviewItem {
    pub(super) thumbnails: Vec<Thumbnail>,
    /// Where the file lies in its value, and its name.
    pub(super) name: String,
    /// What the dataset holds, as text.
    pub(super) text: String,
    /// Facts about it, such as its size.
    pub(super) note: String,
    pub(super) error: Option<Error>,
}

#[derive(Clone, Debug)]
pub(super) struct Thumbnail {
    /// RGB, as (height, width, 3).
    pub(super) pixels: Array3<u8>,
    pub(super) caption: String,
}

/// What is shown of one column in one row.
pub(super) fn items_of_value(
    dataset: &Dataset,
    row: usize,
    column: &str,
    feature: &FeatureType,
    options: &PreviewOptions,
) -> Result<Vec<PreviewItem>> {
    let failed = |error| PreviewItem::of_error(dataset.locate_error(error, row, column));
    let value = match dataset.value(row, column) {
        Ok(value) => value,
        Err(error) => return Ok(vec![failed(error)?]),
    };
    let cells = nested_cells(feature, &value);
    let mut items = Vec::new();
    for NestedCell { selector, feature, cell } in cells.iter().take(MAX_FILES) {
        let item = segment_times(dataset, row, column).and_then(|times| {
            PreviewItem::of_file(feature, cell, times, dataset.context_at(row), options)
        });
        let file = cell.path().map(file_name).unwrap_or_default();
        let name = format!("{} {file}", selector.trim_start_matches('.')).trim().to_owned();
        items.push(PreviewItem { name, ..item.or_else(failed)? });
    }
    if cells.len() > MAX_FILES {
        items.push(PreviewItem::of_note(format!("and {} more", cells.len() - MAX_FILES)));
    }
    if value.is_null() {
        items.push(PreviewItem::of_note("null".into()));
    } else if cells.is_empty() || text::has_more_than_files(&value) {
        items.push(PreviewItem { text: text::describe(feature, &value), ..PreviewItem::default() });
    }
    Ok(items)
}

impl PreviewItem {
    fn of_note(note: String) -> Self {
        Self { note, ..Self::default() }
    }

    /// It fails with the error itself if that says nothing about the data.
    fn of_error(error: Error) -> Result<Self> {
        Ok(Self { error: Some(finding_or_raise(error)?), ..Self::default() })
    }

    fn of_file(
        feature: &FeatureType,
        cell: &Cell,
        times: Option<Range<f64>>,
        context: &Context,
        options: &PreviewOptions,
    ) -> Result<Self> {
        let file = cell.open(context)?;
        let feature = feature.or_detected(&file, context)?;
        if let Some(video) = feature.downcast::<Video>() {
            let mut reader = VideoReader::from_blob(file, &video.reader_options(context))?;
            if let Some(times) = times {
                reader = reader.between(&times)?;
            }
            Self::of_video(&reader, options.frames_per_cell(), options.height())
        } else if let Some(audio) = feature.downcast::<Audio>() {
            waveform::item_of_sound(&mut audio.open_file(file, context)?, options.height())
        } else if feature.downcast::<Image>().is_some() {
            Self::of_image(&file, options.height(), context)
        } else if feature.downcast::<Array>().is_some()
            || feature.downcast::<Parameters>().is_some()
        {
            Self::of_arrays(file, &feature, context)
        } else {
            Ok(Self::of_note(format_size(file.len())))
        }
    }

    fn of_image(file: &Blob, height: u32, context: &Context) -> Result<Self> {
        let (pixels, facts) = image::thumbnail(file, height, context.limits())?;
        let thumbnails = vec![Thumbnail { pixels, caption: String::new() }];
        Ok(Self { thumbnails, ..Self::of_note(format!("{facts}, {}", format_size(file.len()))) })
    }

    fn of_arrays(file: Blob, feature: &FeatureType, context: &Context) -> Result<Self> {
        let size = format_size(file.len());
        let arrays = ArrayFile::from_blob(file, context)?.describe()?.arrays;
        let mut lines = Vec::new();
        if let [only] = &arrays[..]
            && feature.downcast::<Array>().is_some()
        {
            lines.push(only.info.to_string());
        } else {
            for array in arrays.iter().take(MAX_ARRAYS) {
                lines.push(format!("{}: {}", array.name, array.info));
            }
        }
        let note = if arrays.len() > 1 { format!("{} arrays, {size}", arrays.len()) } else { size };
        Ok(Self { text: lines.join("\n"), ..Self::of_note(note) })
    }

    /// Thumbnails of `frames` frames that are spread over the video.
    pub(super) fn of_video(reader: &VideoReader, frames: usize, height: u32) -> Result<Self> {
        let len = reader.len()?;
        let metadata = reader.metadata()?;
        let indices: Vec<_> = spread(len, frames.clamp(1, len)).collect();
        let [strict, ..] = reader.switches();
        let as_played =
            VideoOptions::new().with_strict(strict).with_tone_map(true).with_square_pixels(true);
        let size = thumbnail_size(&reader.with_options(&as_played)?.metadata()?, height);
        let batch = reader.with_options(&as_played.with_size(size))?.get_batch(&indices)?;
        let times = reader.timestamps()?;

        let mut thumbnails = Vec::new();
        for (frame, index) in batch.outer_iter().zip(indices) {
            let caption = format!("#{index}, {:.2} s", times[index]);
            thumbnails.push(Thumbnail { pixels: frame.to_owned(), caption });
        }
        let note = format!(
            "{}×{}, {len} frames, {:.1} s, {}, {}",
            metadata.width,
            metadata.height,
            reader.duration()?,
            metadata.codec,
            format_size(reader.blob().len()),
        );
        Ok(Self { thumbnails, ..Self::of_note(note) })
    }
}

/// A size in the shape of the video.
fn thumbnail_size(video: &VideoMetadata, max_height: u32) -> Size {
    let aspect_ratio = f64::from(video.width) / f64::from(video.height);
    let height = f64::from(max_height) * (MAX_ASPECT_RATIO / aspect_ratio).min(1.0);
    let side = |pixels: f64| (pixels.round() as u32).max(1);
    Size { width: side(height * aspect_ratio), height: side(height) }
}
