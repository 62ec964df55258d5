//! The features that reelset itself decodes, one entry each.
//!
//! An entry holds all that the layers above need to know of a feature without naming its type: its
//! name in a schema, the extensions and the signature of its files, and a check of a whole file. A
//! new feature implements [`Feature`] in a file of its own, and adds an entry to [`BUILTINS`].

use std::cell::OnceCell;

use super::array::{self, ArrayContent};
use super::file::{FileFeature, parse};
use super::json::Options;
use super::{Array, Audio, Feature, FeatureType, Image, Parameters, Video};
use crate::audio::{AUDIO_EXTENSIONS, looks_like_audio};
use crate::base::{ErrorKind, Result};
use crate::blob::{Blob, extension};
use crate::format::image::is_still_image;
use crate::media::looks_like_video;
use crate::storage::Context;
use crate::video::{check_stored_index, decode_all};

/// What is known of one built-in feature.
pub(crate) struct Builtin {
    /// The type's name in a schema.
    pub(crate) name: &'static str,
    /// In lower case, without the first dot.
    pub(crate) extensions: &'static [&'static str],
    /// Whether `datasets` knows the name.
    pub(super) is_native: bool,
    pub(super) parse: fn(&Options) -> Result<FileFeature>,
    default: fn() -> FeatureType,
    has_signature: fn(&FileProbe) -> Result<bool>,
    /// Decodes all of a file, and gives `false` if this build has no decoder for it.
    check: fn(&FileFeature, &Blob, &Context) -> Result<bool>,
}

/// In the order in which signatures are tried. Images come before videos, since a still picture may
/// lie in a video container. Sound comes last, since a frame of MP3 has the shortest signature.
pub(crate) const BUILTINS: [&Builtin; 5] = [&IMAGE, &VIDEO, &ARRAY, &PARAMETERS, &AUDIO];

pub(crate) const IMAGE: Builtin = Builtin {
    name: Image::NAME,
    extensions: &["png", "jpg", "jpeg", "webp", "tif", "tiff", "bmp"],
    is_native: true,
    parse: parse::<Image>,
    default: || Image::new().into(),
    has_signature: |probe| Ok(is_still_image(probe.head)),
    check: open_whole::<Image>,
};

pub(crate) const VIDEO: Builtin = Builtin {
    name: Video::NAME,
    extensions: &[
        "264", "265", "3g2", "3gp", "asf", "avi", "f4v", "flv", "gif", "h264", "h265", "hevc",
        "ivf", "m2ts", "m2v", "m4v", "mjpeg", "mjpg", "mkv", "mov", "mp4", "mpeg", "mpg", "mts",
        "mxf", "nut", "obu", "ogv", "qt", "ts", "vob", "webm", "wmv", "y4m",
    ],
    is_native: true,
    parse: parse::<Video>,
    default: || Video::new().into(),
    has_signature: |probe| Ok(looks_like_video(probe.head)),
    check: decode_every_frame,
};

pub(crate) const AUDIO: Builtin = Builtin {
    name: Audio::NAME,
    extensions: AUDIO_EXTENSIONS,
    is_native: true,
    parse: parse::<Audio>,
    default: || Audio::new().into(),
    has_signature: |probe| Ok(looks_like_audio(probe.head)),
    check: decode_every_sample,
};

pub(crate) const ARRAY: Builtin = Builtin {
    name: Array::NAME,
    extensions: &["npy", "npz", "msgpack", ZIPPED_ZARR],
    is_native: false,
    parse: parse::<Array>,
    default: || Array::new().into(),
    has_signature: |probe| Ok(probe.arrays()? == Some(ArrayContent::One)),
    check: open_whole::<Array>,
};

pub(crate) const PARAMETERS: Builtin = Builtin {
    name: Parameters::NAME,
    extensions: &["safetensors"],
    is_native: false,
    parse: parse::<Parameters>,
    default: || Parameters::new().into(),
    has_signature: |probe| Ok(probe.arrays()? == Some(ArrayContent::Named)),
    check: read_every_parameter,
};

const ZIPPED_ZARR: &str = "zarr.zip";

/// Enough for a signature, and for what follows the largest palette of a GIF.
const HEAD_BYTES: u64 = 4096;

impl Builtin {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        BUILTINS.into_iter().find(|builtin| builtin.name == name)
    }

    /// The feature that a file's extension stands for.
    pub(crate) fn of_file_name(name: &str) -> Option<&'static Self> {
        let found = if name.ends_with(".zarr.zip") { ZIPPED_ZARR.into() } else { extension(name) };
        BUILTINS.into_iter().find(|builtin| builtin.extensions.contains(&found.as_str()))
    }

    /// The feature with its default options.
    pub(crate) fn feature(&self) -> FeatureType {
        (self.default)()
    }

    /// Whether a column has this feature, with whatever options.
    pub(crate) fn describes(&self, column: &FeatureType) -> bool {
        matches!(column, FeatureType::File(file) if file.name() == self.name)
    }
}

/// A file whose kind is in question.
struct FileProbe<'a> {
    file: &'a Blob,
    head: &'a [u8],
    context: &'a Context,
    /// Two features share the array formats, and the file is opened once for both.
    arrays: OnceCell<Result<Option<ArrayContent>>>,
}

impl FileProbe<'_> {
    fn arrays(&self) -> Result<Option<ArrayContent>> {
        self.arrays.get_or_init(|| array::content_of(self.file, self.context)).clone()
    }
}

impl FeatureType {
    /// The feature that decodes this file, judged by its first bytes. An animated GIF is a video.
    pub fn detect(file: &Blob, context: &Context) -> Result<Option<Self>> {
        let head = &file.head(HEAD_BYTES)?;
        let probe = FileProbe { file, head, context, arrays: OnceCell::new() };
        for builtin in BUILTINS {
            if (builtin.has_signature)(&probe)? {
                return Ok(Some(builtin.feature()));
            }
        }
        Ok(None)
    }

    /// This type if it is a feature of files. For a bare `struct<bytes, path>`, it is the feature
    /// that is detected in the file, if there is one.
    pub(crate) fn or_detected(&self, file: &Blob, context: &Context) -> Result<Self> {
        if self.as_file().is_none()
            && let Some(detected) = Self::detect(file, context)?
        {
            return Ok(detected);
        }
        Ok(self.clone())
    }

    /// Decodes all of a file of this column. Gives `false` if there is no decoder for it.
    pub(crate) fn check_file(&self, file: &Blob, context: &Context) -> Result<bool> {
        let Some(feature) = self.as_file() else { return Ok(false) };
        let Some(builtin) = Builtin::named(feature.name()) else { return Ok(false) };
        (builtin.check)(feature, file, context)
    }
}

/// The check for a feature that decodes all of a file as it opens it.
fn open_whole<F: Feature>(feature: &FileFeature, file: &Blob, context: &Context) -> Result<bool> {
    let Some(feature) = feature.downcast::<F>() else { return Ok(false) };
    feature.open_file(file.clone(), context)?;
    Ok(true)
}

fn decode_every_frame(feature: &FileFeature, file: &Blob, context: &Context) -> Result<bool> {
    match feature.downcast::<Video>() {
        Some(video) if cfg!(feature = "video") => {
            check_stored_index(file, &video.reader_options(context))?;
            decode_all(video.open_file(file.clone(), context)?)?;
            Ok(true)
        }
        _ => Ok(false),
    }
}

fn decode_every_sample(feature: &FileFeature, file: &Blob, context: &Context) -> Result<bool> {
    const SAMPLES_PER_STEP: usize = 1 << 20;
    let audio = feature.downcast::<Audio>().filter(|_| cfg!(feature = "video"));
    let Some(audio) = audio else { return Ok(false) };
    let mut reader = audio.open_file(file.clone(), context)?;
    let len = reader.len()?;
    for start in (0..len).step_by(SAMPLES_PER_STEP) {
        reader.get(start..len.min(start + SAMPLES_PER_STEP))?;
    }
    Ok(true)
}

fn read_every_parameter(feature: &FileFeature, file: &Blob, context: &Context) -> Result<bool> {
    let Some(feature) = feature.downcast::<Parameters>() else { return Ok(false) };
    // An array of an unknown type must not hide damage in a later one.
    let mut verdict = Ok(true);
    for parameter in feature.open_file(file.clone(), context)?.iter() {
        match parameter {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                verdict = verdict.and(Err(error));
            }
            Err(error) => return Err(error),
        }
    }
    verdict
}
