//! Checks of a whole video, for those who build and verify datasets.

use super::{VideoOptions, VideoReader, VideoSummary};
use crate::base::Result;
use crate::blob::Blob;
use crate::storage::Context;

/// Frames between looks at the cancel flag.
const STRIDE: usize = 64;

/// Opens and indexes a video, which shows a wrong or cut file but not damage inside a picture.
pub(crate) fn check(blob: &Blob, context: &Context) -> Result<VideoSummary> {
    let reader =
        VideoReader::from_blob(blob.clone(), &VideoOptions::new().with_context(context.clone()))?;
    let (frames, size) = (reader.len()?, reader.source_size()?);
    Ok(VideoSummary {
        frames,
        duration: reader.duration()?,
        width: size.width,
        height: size.height,
        codec: reader.codec(),
    })
}

pub(crate) fn decode_all(blob: &Blob, options: &VideoOptions) -> Result<()> {
    let mut reader = VideoReader::from_blob(blob.clone(), options)?;
    let mut done = 0;
    while done < reader.len()? {
        options.context.cancel().check()?;
        let end = reader.len()?.min(done + STRIDE);
        reader.decode_only(done..end)?;
        done = end;
    }
    Ok(())
}
