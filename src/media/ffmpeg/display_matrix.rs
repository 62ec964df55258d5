//! A stream's display matrix, wherever the version of FFmpeg keeps it.
//!
//! FFmpeg 6.1 moved a stream's side data to its codec parameters. The bindings look there only from
//! version 8 on, and the versions between fill the old place only when they probe a file.

use ffmpeg_next::{Stream, codec, ffi};

use super::avcodec_major;

/// The major versions of libavcodec in FFmpeg 6 and 7.
const BETWEEN_PLACES: [u32; 2] = [60, 61];

/// The top left four of its nine numbers.
pub(super) fn display_matrix(stream: &Stream) -> Option<[i32; 4]> {
    // SAFETY: each item points into the live stream.
    let listed = stream.side_data().find_map(|item| unsafe { matrix_in(&*item.as_ptr()) });
    if listed.is_some() || !BETWEEN_PLACES.contains(&avcodec_major()) {
        return listed;
    }
    // FFmpeg 5's parameters lack the field, so it is read from a context, which has it in all versions.
    let context = codec::Context::from_parameters(stream.parameters()).ok()?;
    // SAFETY: the context is alive, and owns this many items.
    unsafe {
        let raw = &*context.as_ptr();
        (0..raw.nb_coded_side_data as usize).find_map(|at| matrix_in(&*raw.coded_side_data.add(at)))
    }
}

/// # Safety
/// The item's data is alive.
unsafe fn matrix_in(item: &ffi::AVPacketSideData) -> Option<[i32; 4]> {
    let is_matrix = item.type_ == ffi::AVPacketSideDataType::AV_PKT_DATA_DISPLAYMATRIX;
    if !is_matrix || item.size < size_of::<[i32; 9]>() {
        return None;
    }
    // SAFETY: by the caller's promise, and its size has been checked.
    let numbers = unsafe { item.data.cast::<[i32; 9]>().read_unaligned() };
    Some([0, 1, 3, 4].map(|index| numbers[index]))
}
