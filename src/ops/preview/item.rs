//! What is shown of one file or value.

use ndarray::{Array3, Axis};

use crate::base::{Error, Result, format_size};
use crate::feature::{Array, Cell, FeatureType, Image, Parameters, Video};
use crate::format::{ArrayFile, image};
use crate::media::Size;
use crate::storage::Context;
use crate::video::{VideoOptions, VideoReader, spread};

/// How many arrays of one file are listed.
const MAX_ARRAYS: usize = 8;

#[derive(Clone, Debug, Default)]
pub(super) struct Item {
    /// RGB thumbnails, each with its caption.
    pub(super) pictures: Vec<(Array3<u8>, String)>,
    /// The dataset's own words.
    pub(super) text: String,
    pub(super) name: String,
    /// Our words about it.
    pub(super) note: String,
    pub(super) error: Option<Error>,
}

impl Item {
    pub(super) fn note(note: String) -> Self {
        Self { note, ..Self::default() }
    }

    pub(super) fn failed(error: Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    pub(super) fn file(
        feature: &FeatureType,
        cell: &Cell,
        context: &Context,
        frames: usize,
        height: u32,
    ) -> Result<Self> {
        let file = cell.open(context)?;
        let feature = feature.or_detected(&file, context)?;
        let size = format_size(file.len());
        if let Some(video) = feature.downcast::<Video>() {
            Self::video(
                &VideoReader::from_blob(file, &video.reader_options(context))?,
                frames,
                height,
            )
        } else if feature.downcast::<Image>().is_some() {
            let (picture, facts) = image::thumbnail(&file, height, context.limits())?;
            Ok(Self {
                pictures: vec![(picture, String::new())],
                ..Self::note(format!("{facts}, {size}"))
            })
        } else if feature.downcast::<Array>().is_some()
            || feature.downcast::<Parameters>().is_some()
        {
            let arrays = ArrayFile::from_blob(file, context)?.describe()?.arrays;
            let lines = arrays.iter().take(MAX_ARRAYS).map(|array| match arrays.len() {
                1 if feature.downcast::<Array>().is_some() => array.info.to_string(),
                _ => format!("{}: {}", array.name, array.info),
            });
            let text = lines.collect::<Vec<_>>().join("\n");
            let count = (arrays.len() > 1).then(|| format!("{} arrays, ", arrays.len()));
            Ok(Self { text, ..Self::note(count.unwrap_or_default() + &size) })
        } else {
            Ok(Self::note(size))
        }
    }

    pub(super) fn video(reader: &VideoReader, frames: usize, height: u32) -> Result<Self> {
        let (len, facts) = (reader.len()?, reader.metadata()?);
        let shape = f64::from(facts.width) * facts.sample_aspect_ratio / f64::from(facts.height);
        let fitted = f64::from(height) * (2.0 / shape).min(1.0);
        let side = |pixels: f64| (pixels.round() as u32).max(1);
        let size = Size { width: side(fitted * shape), height: side(fitted) };

        let indices: Vec<_> = spread(len, frames.clamp(1, len)).collect();
        let batch =
            reader.with_options(&VideoOptions::new().with_size(size))?.get_batch(&indices)?;
        let times = reader.timestamps()?;
        let captions = indices.iter().map(|index| format!("#{index}, {:.2} s", times[*index]));
        let pictures =
            batch.axis_iter(Axis(0)).map(|frame| frame.to_owned()).zip(captions).collect();
        let note = format!(
            "{}×{}, {len} frames, {:.1} s, {}, {}",
            facts.width,
            facts.height,
            reader.duration()?,
            facts.codec,
            format_size(reader.blob().len()),
        );
        Ok(Self { pictures, ..Self::note(note) })
    }
}
