//! Pooled memory for decoders' pictures, so that a new decoder does not fault in fresh pages.
//!
//! The three planes of an 8-bit 4:2:0 picture lie in one [`FrameBuffer`]. FFmpeg counts the
//! references to it, and drops it through `release`.

use std::ffi::{c_int, c_void};

use ffmpeg_next::ffi;

use super::UNSPECIFIED;
use crate::media::pool::FrameBuffer;

/// Rows and planes are aligned for the widest vectors, which may also read this far past the end.
const ALIGNMENT: usize = 64;

#[derive(Clone, Copy)]
struct PlaneLayout {
    stride: usize,
    bytes: usize,
}

fn plane_layouts(width: usize, height: usize) -> [PlaneLayout; 3] {
    let layout = |stride, rows| PlaneLayout { stride, bytes: stride * rows + ALIGNMENT };
    // The rows of the chroma planes are half as long, and must be aligned too.
    let stride = width.next_multiple_of(2 * ALIGNMENT);
    let chroma = layout(stride / 2, height.div_ceil(2));
    [layout(stride, height), chroma, chroma]
}

/// Keeps a new picture's colour tags as they are now.
///
/// From version 6.1 on, FFmpeg fills in unspecified tags as a picture leaves the decoder, which may
/// have read the headers of another recording by then. `Picture` takes this number for unspecified.
///
/// # Safety
/// The frame is alive, and nothing else uses it.
unsafe fn pin_colors(frame: *mut ffi::AVFrame) {
    const UNNAMED: u32 = 255;
    // SAFETY: by the caller's promise. C's enums are 32 bits wide, and are handled as numbers.
    unsafe {
        let tags: [*mut u32; 3] = [
            (&raw mut (*frame).colorspace).cast(),
            (&raw mut (*frame).color_trc).cast(),
            (&raw mut (*frame).color_primaries).cast(),
        ];
        for tag in tags {
            if *tag == UNSPECIFIED {
                *tag = UNNAMED;
            }
        }
        if (*frame).color_range == ffi::AVColorRange::AVCOL_RANGE_UNSPECIFIED {
            (*frame).color_range = ffi::AVColorRange::AVCOL_RANGE_MPEG;
        }
    }
}

/// A `get_buffer2` that leaves the memory to FFmpeg.
pub(super) unsafe extern "C" fn get_unpooled_buffer(
    context: *mut ffi::AVCodecContext,
    frame: *mut ffi::AVFrame,
    flags: c_int,
) -> c_int {
    // SAFETY: libavcodec passes a live context, and a frame that nothing else uses yet.
    unsafe {
        pin_colors(frame);
        ffi::avcodec_default_get_buffer2(context, frame, flags)
    }
}

/// A `get_buffer2` that leaves all but the commonest layout to FFmpeg.
pub(super) unsafe extern "C" fn get_buffer(
    context: *mut ffi::AVCodecContext,
    frame: *mut ffi::AVFrame,
    flags: c_int,
) -> c_int {
    let pooled = [ffi::AVPixelFormat::AV_PIX_FMT_YUV420P, ffi::AVPixelFormat::AV_PIX_FMT_YUVJ420P];
    // SAFETY: libavcodec passes a live context and a frame with its size and format set. The planes lie
    // within the buffer, which the frame's reference owns until `release`.
    unsafe {
        if !pooled.iter().any(|format| *format as c_int == (*frame).format) {
            return get_unpooled_buffer(context, frame, flags);
        }
        pin_colors(frame);
        let (mut width, mut height) = ((*frame).width, (*frame).height);
        let mut alignments = [0; 8];
        ffi::avcodec_align_dimensions2(context, &mut width, &mut height, alignments.as_mut_ptr());
        let planes = plane_layouts(width as usize, height as usize);
        let Ok(buffer) = FrameBuffer::new(planes.iter().map(|plane| plane.bytes).sum()) else {
            return ffi::AVERROR(ffmpeg_next::error::ENOMEM);
        };
        let owner = Box::into_raw(Box::new(buffer));
        let memory = (*owner).samples_mut::<u8>();
        let len = memory.len();
        let mut start = memory.as_mut_ptr();
        (*frame).buf[0] = ffi::av_buffer_create(start, len, Some(release), owner.cast(), 0);
        if (*frame).buf[0].is_null() {
            release(owner.cast(), start);
            return ffi::AVERROR(ffmpeg_next::error::ENOMEM);
        }
        for (index, plane) in planes.into_iter().enumerate() {
            (*frame).data[index] = start;
            (*frame).linesize[index] = plane.stride as c_int;
            start = start.add(plane.bytes);
        }
        (*frame).extended_data = (*frame).data.as_mut_ptr();
    }
    0
}

unsafe extern "C" fn release(owner: *mut c_void, _start: *mut u8) {
    // SAFETY: `owner` came from `Box::into_raw` in `get_buffer`, and is released once.
    drop(unsafe { Box::from_raw(owner.cast::<FrameBuffer>()) });
}
