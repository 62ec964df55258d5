//! Putting the index of a finished MP4 before its media, so that one read opens it.

use std::io::Write;

use super::boxes::Movie;
use crate::base::{Cancel, Limits, Result};
use crate::blob::Blob;

/// Copies an MP4 that ends with its index. The order stays if an offset would outgrow its field.
pub(crate) fn move_index_first(file: &Blob, out: &mut impl Write) -> Result<()> {
    let movie = Movie::read(file, &file.head(4096)?, &Limits::default())?;
    let parts = match (movie.media_start, shifted_index(&movie)) {
        (Some(media), Some(index)) => {
            vec![file.slice(0..media)?, index.into(), file.slice(media..movie.place.start)?]
        }
        _ => vec![file.clone()],
    };
    parts.iter().try_for_each(|part| part.copy_to(out, &Cancel::new()))
}

fn shifted_index(movie: &Movie) -> Option<Vec<u8>> {
    let mut index = movie.moov.to_vec();
    let shift = u32::try_from(index.len()).ok()?;
    for node in
        movie.tracks().filter_map(|track| track.sample_table()).flat_map(|table| table.children())
    {
        let fields = index[node.body].get_mut(8..).unwrap_or_default();
        match &node.kind {
            b"stco" => {
                for field in fields.as_chunks_mut().0 {
                    *field = u32::from_be_bytes(*field).checked_add(shift)?.to_be_bytes();
                }
            }
            b"co64" => {
                for field in fields.as_chunks_mut().0 {
                    *field = u64::from_be_bytes(*field).checked_add(shift.into())?.to_be_bytes();
                }
            }
            _ => {}
        }
    }
    Some(index)
}
