//! What FFmpeg does not tell of a Matroska file (RFC 9559): the crop of a video track.
//!
//! An element is an id, a size and a body, which may hold more elements. `Tracks` is nearly always
//! among the file's first bytes. An editor that adds a crop may move it behind the clusters, and the
//! `SeekHead` then says where it is. Whatever is malformed counts as no crop.

use bytes::Bytes;

use super::aperture::{Aperture, TrackCrop};
use super::ffmpeg::Stream;
use super::refusal::take_ebml_size;
use super::size::Size;
use super::stream_info::StreamInfo;
use super::stream_kind::StreamKind;
use crate::base::{Result, big_endian};
use crate::blob::Blob;

const SEGMENT: u64 = 0x1853_8067;
const SEEK_HEAD: u64 = 0x114D_9B74;
const SEEK_ID: u64 = 0x53AB;
const SEEK_POSITION: u64 = 0x53AC;
const CLUSTER: u64 = 0x1F43_B675;
const TRACKS: u64 = 0x1654_AE6B;
const VIDEO: u64 = 0xE0;
const PIXEL_WIDTH: u64 = 0xB0;
const PIXEL_HEIGHT: u64 = 0xBA;
/// `PixelCropLeft`, `PixelCropTop`, `PixelCropRight` and `PixelCropBottom`.
const PIXEL_CROP: [u64; 4] = [0x54CC, 0x54BB, 0x54DD, 0x54AA];
const DISPLAY_WIDTH: u64 = 0x54B0;
const DISPLAY_HEIGHT: u64 = 0x54BA;
const DISPLAY_UNIT: u64 = 0x54B2;
const UNKNOWN_UNIT: u64 = 4;

/// An id of four bytes and a size of eight.
const MAX_HEADER_BYTES: u64 = 12;
/// Bounds on the elements that are looked at for `Tracks`, and on the size of one that is read.
const MAX_ELEMENTS: usize = 32;
const MAX_ELEMENT_BYTES: u64 = 1 << 20;

/// Gives one of the file's `streams` its track's crop, if that has one. `head` is the start of `file`.
pub(super) fn apply_pixel_crop(
    file: &Blob,
    head: &Bytes,
    streams: &[StreamInfo],
    stream: &mut Stream,
) -> Result<()> {
    let mut videos = streams.iter().filter(|info| info.is(StreamKind::Video));
    let Some(rank) = videos.position(|info| info.index == stream.index) else { return Ok(()) };
    let tracks = read_tracks(file, head)?.unwrap_or_default();
    let video = children(&tracks).filter_map(|(_, entry)| child(entry, VIDEO)).nth(rank);
    if let Some(crop) = video.and_then(crop_of) {
        crop.apply_to(stream);
    }
    Ok(())
}

fn crop_of(video: &[u8]) -> Option<TrackCrop> {
    let pixels = |id| u32::try_from(big_endian(child(video, id)?)).ok();
    let stored = Size { width: pixels(PIXEL_WIDTH)?, height: pixels(PIXEL_HEIGHT)? };
    let [left, top, right, bottom] = PIXEL_CROP.map(|id| pixels(id).unwrap_or(0));
    let width = stored.width.checked_sub(left)?.checked_sub(right)?;
    let height = stored.height.checked_sub(top)?.checked_sub(bottom)?;
    let aperture = Aperture::new(stored, [left, top], Size { width, height })?;

    let display =
        [pixels(DISPLAY_WIDTH).unwrap_or(width), pixels(DISPLAY_HEIGHT).unwrap_or(height)];
    let is_known = child(video, DISPLAY_UNIT).map(big_endian) != Some(UNKNOWN_UNIT);
    Some(TrackCrop::new(aperture, is_known.then_some(display)))
}

/// The body of `Tracks`.
fn read_tracks(file: &Blob, head: &Bytes) -> Result<Option<Bytes>> {
    let read = |start: u64, len: u64| {
        let end = file.len().min(start + len);
        if end <= head.len() as u64 {
            Ok(head.slice(start as usize..end as usize))
        } else {
            file.read(start..end)
        }
    };
    let (mut offset, mut segment_start, mut listed_offset) = (0, 0, None);
    for _ in 0..MAX_ELEMENTS {
        if offset >= file.len() {
            break;
        }
        let header = read(offset, MAX_HEADER_BYTES)?;
        let mut rest = &header[..];
        let Some(id) = take_id(&mut rest) else { break };
        // A file that was written live leaves the sizes of its segment and its clusters unknown.
        let size = take_ebml_size(&mut rest).unwrap_or(0);
        let body = offset + (header.len() - rest.len()) as u64;
        offset = body + size;
        match id {
            SEGMENT => (offset, segment_start) = (body, body),
            TRACKS if size <= MAX_ELEMENT_BYTES => return read(body, size).map(Some),
            SEEK_HEAD if size <= MAX_ELEMENT_BYTES => {
                listed_offset = listed_offset.or(position_of_tracks(&read(body, size)?));
            }
            CLUSTER => match listed_offset.take() {
                Some(position) => offset = segment_start.saturating_add(position),
                None => break,
            },
            _ => {}
        }
    }
    Ok(None)
}

fn position_of_tracks(seek_head: &[u8]) -> Option<u64> {
    let (_, seek) = children(seek_head)
        .find(|(_, seek)| child(seek, SEEK_ID).map(big_endian) == Some(TRACKS))?;
    child(seek, SEEK_POSITION).map(big_endian)
}

/// The id and the body of each element in a body.
fn children(mut rest: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let id = take_id(&mut rest)?;
        let size = usize::try_from(take_ebml_size(&mut rest)?).ok()?;
        Some((id, rest.split_off(..size)?))
    })
}

fn child(parent: &[u8], id: u64) -> Option<&[u8]> {
    children(parent).find(|(own, _)| *own == id).map(|(_, body)| body)
}

/// An id's leading zeros give its width, and are part of it.
fn take_id(rest: &mut &[u8]) -> Option<u64> {
    let width = rest.first()?.leading_zeros() as usize + 1;
    rest.split_off(..width).map(big_endian)
}
