//! A stream's codec parameters, as an owned copy that outlives the demuxer.

use std::ptr::NonNull;

use ffmpeg_next::ffi;

use super::{check, keep_known_colors, out_of_memory, text};
use crate::base::Result;
use crate::media::codec::Codec;
use crate::media::size::Size;

/// A stream's codec and its set-up, apart from the demuxer that found them.
pub(crate) struct CodecParameters(NonNull<ffi::AVCodecParameters>);

// SAFETY: the parameters are owned, and never written once they are made.
unsafe impl Send for CodecParameters {}
// SAFETY: as above.
unsafe impl Sync for CodecParameters {}

impl CodecParameters {
    /// # Safety
    /// `source` points to live parameters.
    pub(super) unsafe fn copy(source: *const ffi::AVCodecParameters) -> Result<Self> {
        // SAFETY: the target is freshly made, and the source by the caller's promise.
        unsafe {
            let copy =
                Self(NonNull::new(ffi::avcodec_parameters_alloc()).ok_or_else(out_of_memory)?);
            let raw = copy.0.as_ptr();
            check(ffi::avcodec_parameters_copy(raw, source))?;
            keep_known_colors(
                &raw mut (*raw).color_space,
                &raw mut (*raw).color_trc,
                &raw mut (*raw).color_primaries,
            );
            Ok(copy)
        }
    }

    /// For MPEG-2 pictures of this size, whose key frames carry their own headers.
    pub(crate) fn mpeg2(size: Size) -> Result<Self> {
        // SAFETY: the parameters are freshly made, and nothing else refers to them yet.
        unsafe {
            let made =
                Self(NonNull::new(ffi::avcodec_parameters_alloc()).ok_or_else(out_of_memory)?);
            let raw = &mut *made.0.as_ptr();
            raw.codec_type = ffi::AVMediaType::AVMEDIA_TYPE_VIDEO;
            raw.codec_id = ffi::AVCodecID::AV_CODEC_ID_MPEG2VIDEO;
            raw.width = size.width as i32;
            raw.height = size.height as i32;
            Ok(made)
        }
    }

    pub(super) fn raw(&self) -> &ffi::AVCodecParameters {
        // SAFETY: owned, and alive until `drop`.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn codec(&self) -> Codec {
        use ffi::AVCodecID::*;
        match self.raw().codec_id {
            AV_CODEC_ID_H264 => Codec::H264,
            AV_CODEC_ID_HEVC => Codec::Hevc,
            AV_CODEC_ID_AV1 => Codec::Av1,
            AV_CODEC_ID_VP8 => Codec::Vp8,
            AV_CODEC_ID_VP9 => Codec::Vp9,
            AV_CODEC_ID_MPEG1VIDEO | AV_CODEC_ID_MPEG2VIDEO => Codec::Mpeg2,
            AV_CODEC_ID_MPEG4 => Codec::Mpeg4,
            AV_CODEC_ID_FFV1 => Codec::Ffv1,
            AV_CODEC_ID_GIF => Codec::Gif,
            // SAFETY: a descriptor is null or static.
            other => match unsafe { ffi::avcodec_descriptor_get(other).as_ref() } {
                Some(known) if known.props & ffi::AV_CODEC_PROP_INTRA_ONLY != 0 => Codec::Intra,
                _ => Codec::Other,
            },
        }
    }

    pub(crate) fn codec_name(&self) -> String {
        // SAFETY: every codec id has a name.
        unsafe { text(ffi::avcodec_get_name(self.raw().codec_id)) }.unwrap_or_default()
    }

    /// The container's copy of the codec's headers.
    pub(crate) fn extradata(&self) -> &[u8] {
        let raw = self.raw();
        if raw.extradata.is_null() {
            return &[];
        }
        // SAFETY: FFmpeg keeps the pointer and its size together.
        unsafe { std::slice::from_raw_parts(raw.extradata, raw.extradata_size as usize) }
    }

    /// The stored size that the container states.
    pub(crate) fn size(&self) -> Option<Size> {
        let size = Size {
            width: self.raw().width.try_into().ok()?,
            height: self.raw().height.try_into().ok()?,
        };
        if size.pixels() > 0 { Some(size) } else { None }
    }

    /// The `transfer_characteristics` that the container states.
    pub(crate) fn transfer(&self) -> u32 {
        self.raw().color_trc as u32
    }

    /// Whether a decoder that was opened for one would treat the other's packets the same.
    pub(super) fn same_as(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.raw(), other.raw());
        ours.codec_id == theirs.codec_id
            && ours.codec_tag == theirs.codec_tag
            && ours.width == theirs.width
            && ours.height == theirs.height
            && ours.color_space == theirs.color_space
            && ours.color_range == theirs.color_range
            && ours.color_trc == theirs.color_trc
            && ours.color_primaries == theirs.color_primaries
            && ours.bits_per_coded_sample == theirs.bits_per_coded_sample
            && self.extradata() == other.extradata()
    }
}

impl Drop for CodecParameters {
    fn drop(&mut self) {
        // SAFETY: owned, and not used again.
        unsafe { ffi::avcodec_parameters_free(&mut self.0.as_ptr()) }
    }
}
