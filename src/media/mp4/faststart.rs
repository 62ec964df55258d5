//! Putting the index of a finished MP4 before its media, so that one read opens it.
//!
//! A muxer can write `moov` only at the end. Moving it to the front pushes all media data back by
//! its size, so that size is added to every chunk offset (8.7.5).

use std::io::Write;

use super::boxes::ENTRIES_OFFSET;
use super::movie::Movie;
use crate::base::{Cancel, Limits, Result};
use crate::blob::Blob;

/// Copies a video that was just written as an MP4, and so ends with its index. The order stays if an
/// offset would outgrow its field.
pub(crate) fn move_index_first(file: &Blob, out: &mut impl Write) -> Result<()> {
    let movie = Movie::read(file, &file.head(4096)?, "video", &Limits::default())?;
    let cancel = Cancel::new();
    let (Some(mdat_offset), Some(moov)) = (movie.mdat_offset, shifted_moov(&movie)) else {
        return file.copy_to(out, &cancel);
    };
    file.slice(0..mdat_offset)?.copy_to(out, &cancel)?;
    Blob::from(moov).copy_to(out, &cancel)?;
    file.slice(mdat_offset..movie.moov_offset)?.copy_to(out, &cancel)
}

/// The `moov` box with its own size added to each chunk offset.
fn shifted_moov(movie: &Movie) -> Option<Vec<u8>> {
    let mut moov = movie.moov.to_vec();
    let shift = u32::try_from(moov.len()).ok()?;
    for track in movie.tracks() {
        let Some(stbl) = track.sample_table() else { continue };
        for table in stbl.children() {
            let entries = moov[table.body].get_mut(ENTRIES_OFFSET..).unwrap_or_default();
            match &table.box_type {
                b"stco" => {
                    for field in entries.as_chunks_mut().0 {
                        *field = u32::from_be_bytes(*field).checked_add(shift)?.to_be_bytes();
                    }
                }
                b"co64" => {
                    for field in entries.as_chunks_mut().0 {
                        *field =
                            u64::from_be_bytes(*field).checked_add(shift.into())?.to_be_bytes();
                    }
                }
                _ => {}
            }
        }
    }
    Some(moov)
}
