//! Pooled memory for decoders' pictures, so that a new decoder does not fault in fresh pages.

use std::ffi::{c_int, c_void};

use ffmpeg_next::ffi;

use crate::media::pool::FrameBuffer;

/// Rows and planes are aligned for the widest vectors, which may also read this far past the end.
const ALIGNMENT: usize = 64;

/// A `get_buffer2` that leaves all but the commonest layout to FFmpeg.
pub(super) unsafe extern "C" fn get_buffer(
    context: *mut ffi::AVCodecContext,
    frame: *mut ffi::AVFrame,
    flags: c_int,
) -> c_int {
    let usual = [ffi::AVPixelFormat::AV_PIX_FMT_YUV420P, ffi::AVPixelFormat::AV_PIX_FMT_YUVJ420P];
    // SAFETY: libavcodec passes a live context and a frame with its size and format set. The planes lie
    // within the buffer, which the frame's reference owns until `release`.
    unsafe {
        let (mut width, mut height, mut alignments) = ((*frame).width, (*frame).height, [0; 8]);
        if !usual.iter().any(|format| *format as c_int == (*frame).format) {
            return ffi::avcodec_default_get_buffer2(context, frame, flags);
        }
        ffi::avcodec_align_dimensions2(context, &mut width, &mut height, alignments.as_mut_ptr());
        let stride = (width as usize).next_multiple_of(2 * ALIGNMENT);
        let planes = [(stride, height as usize), (stride / 2, (height as usize).div_ceil(2))];
        let planes = [planes[0], planes[1], planes[1]]
            .map(|(stride, rows)| (stride, stride * rows + ALIGNMENT));
        let Ok(buffer) = FrameBuffer::new(planes.iter().map(|(_, bytes)| bytes).sum()) else {
            return ffi::AVERROR(ffmpeg_next::error::ENOMEM);
        };
        let owner = Box::into_raw(Box::new(buffer));
        let memory = (*owner).samples_mut();
        let (mut start, len) = (memory.as_mut_ptr(), memory.len());
        (*frame).buf[0] = ffi::av_buffer_create(start, len, Some(release), owner.cast(), 0);
        if (*frame).buf[0].is_null() {
            release(owner.cast(), start);
            return ffi::AVERROR(ffmpeg_next::error::ENOMEM);
        }
        for (plane, (stride, bytes)) in planes.into_iter().enumerate() {
            ((*frame).data[plane], (*frame).linesize[plane]) = (start, stride as c_int);
            start = start.add(bytes);
        }
        (*frame).extended_data = (*frame).data.as_mut_ptr();
    }
    0
}

unsafe extern "C" fn release(owner: *mut c_void, _start: *mut u8) {
    // SAFETY: `owner` came from `Box::into_raw` in `get_buffer`, and is released once.
    drop(unsafe { Box::from_raw(owner.cast::<FrameBuffer>()) });
}
