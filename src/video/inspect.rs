//! Checks of a whole video, for those who build and verify datasets.
//!
//! [`check`] is quick, since it only builds the index. [`decode_all`] decodes every frame, and converts
//! none.

use bytes::Bytes;

use super::index::Track;
use super::open::{open_video, open_video_as};
use super::{Corrections, VideoOptions, VideoReader, VideoSummary};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{Container, IndexSource, OpenMode};
use crate::storage::Context;

/// Frames that are asked for at once.
const FRAMES_PER_STEP: usize = 64;

/// Opens and indexes a video, which shows a wrong or cut file but not damage inside a picture.
pub(crate) fn check(blob: &Blob, lenient: bool, context: &Context) -> Result<VideoSummary> {
    let options = VideoOptions::new().with_context(context.clone()).with_strict(!lenient);
    let mut reader = VideoReader::from_blob(blob.clone().with_stored_index(None), &options)?;
    reader.scan_if_misled()?;
    let (container, track) = reader.parts()?;
    Ok(VideoSummary { index: track.to_stored(container)?, ..summarize(&reader)? })
}

/// The index for a dataset to keep beside a video, if it needs one. No index that it has is believed.
pub(crate) fn index_to_store(
    blob: &Blob,
    stream: Option<usize>,
    context: &Context,
) -> Result<Option<Bytes>> {
    if Container::is_small_file(blob) {
        return Ok(None);
    }
    if blob.stored_index().is_none() && !Container::shows_format(blob)? {
        return Ok(None);
    }
    let (container, source) = open_video(blob.clone().with_stored_index(None), stream, context)?;
    track_to_store(&container, source)?.to_stored(&container)
}

fn track_to_store(container: &Container, source: IndexSource) -> Result<Track> {
    let track = Track::build(container, source)?;
    Ok(track.scan_if_misleading(container)?.unwrap_or(track))
}

/// Fails if a dataset keeps an index for a video that is not the one which a scan gives.
pub(crate) fn check_stored_index(blob: &Blob, options: &VideoOptions) -> Result<()> {
    if blob.stored_index().is_none() {
        return Ok(());
    }
    let open = |blob| open_video_as(blob, OpenMode::Detect, options);
    Track::check_stored(&open(blob.clone())?.0, || {
        let (container, source) = open(blob.clone().with_stored_index(None))?;
        track_to_store(&container, source)
    })
}

/// What the index tells of a video or a segment.
pub(crate) fn summarize(reader: &VideoReader) -> Result<VideoSummary> {
    let frames = reader.len()?;
    let size = reader.source_size()?;
    let needs = match reader.needed_corrections() {
        // Damage inside a picture is not for this check to find.
        Err(error) if error.is_about_the_data() => Corrections::default(),
        needs => needs?,
    };
    let lenient = reader.options().lenient && reader.is_flawed()?;
    Ok(VideoSummary {
        needs: Corrections { lenient, ..needs },
        frames,
        duration: reader.duration()?,
        width: size.width,
        height: size.height,
        codec: reader.codec(),
        index: None,
    })
}

/// Decodes every frame, and fails at the first that is damaged. It also fails if a reader that goes
/// straight to a frame would get another one, or other pixels.
pub(crate) fn decode_all(mut reader: VideoReader) -> Result<()> {
    reader.audit()?;
    let stated = reader.len()?;
    let mut done = 0;
    // The length is asked for each time, since decoding may rebuild the index.
    while done < reader.len()? {
        let end = reader.len()?.min(done + FRAMES_PER_STEP);
        reader.decode_only(done..end)?;
        done = end;
    }
    // A lenient reader has not failed at them.
    if let frames @ [first, ..] = &reader.damaged()?[..] {
        let why = format!("{} frames are damaged, from frame {first} on", frames.len());
        return Err(reader.blob().locate_error(Error::corrupt(why)));
    }
    if done != stated {
        return Err(reader.blob().locate_error(Error::corrupt(format!(
            "the video seems to have {stated} frames until it is decoded, and then has {done}, so \
             a reader would number them wrongly; encode it again"
        ))));
    }
    Ok(())
}
