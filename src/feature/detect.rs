//! Telling a file's feature by its content, for columns that declare none.

use super::{FeatureType, Image, Video};
use crate::base::Result;
use crate::blob::Blob;
use crate::format::image;
use crate::media::looks_like_video;
use crate::storage::Context;

/// Enough for a signature, and for what follows the largest palette of a GIF.
const HEAD_BYTES: u64 = 4096;

impl FeatureType {
    /// The feature that decodes this file, judged by its first bytes. An animated GIF is a video.
    pub fn detect(file: &Blob, context: &Context) -> Result<Option<Self>> {
        let head = file.head(HEAD_BYTES)?;
        Ok(if image::is_still_image(&head) {
            Some(Image::new().into())
        } else if looks_like_video(&head) {
            Some(Video::new().into())
        } else {
            super::array::detect(file, context)?
        })
    }

    /// This type if it is one of files; for a bare `struct<bytes, path>`, what the file is.
    pub(crate) fn or_detected(&self, file: &Blob, context: &Context) -> Result<Self> {
        let found = if self.as_file().is_some() { None } else { Self::detect(file, context)? };
        Ok(found.unwrap_or_else(|| self.clone()))
    }
}
