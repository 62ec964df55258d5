//! A decoded picture, lent out as plain planes.
//!
//! FFmpeg's descriptor of the pixel format says where each component lies. A component that has a
//! plane to itself, in whole native samples, is lent as it is. Packed, paletted and byte-swapped
//! formats are unpacked to 16 bits a sample first.

use std::ffi::{CStr, c_int};

use ffmpeg_next::{ffi, frame};

use super::{keep_known_colors, ratio, text};
use crate::base::{Error, Result};
use crate::media::planes::{ColorMatrix, ColorModel, PicturePlanes, Plane, Planes};
use crate::media::sample::Sample;
use crate::media::size::Size;
use crate::media::tags::{Hdr, StatedTags};

/// A picture's tags, by FFmpeg's names.
#[derive(Clone, Debug, Default)]
pub(crate) struct PictureDescription {
    pub(crate) pixel_format: String,
    pub(crate) matrix: Option<String>,
    pub(crate) transfer: Option<String>,
    pub(crate) primaries: Option<String>,
    pub(crate) full_range: bool,
    pub(crate) interlaced: bool,
    pub(crate) sample_aspect_ratio: Option<f64>,
    /// The number of `transfer`.
    transfer_characteristics: u32,
}

impl PictureDescription {
    pub(crate) fn tags(&self) -> StatedTags {
        StatedTags {
            sample_aspect_ratio: self.sample_aspect_ratio,
            transfer_characteristics: Some(self.transfer_characteristics),
        }
    }
}

pub(crate) struct Picture {
    frame: frame::Video,
    /// How its pixel format lays out the components.
    layout: &'static ffi::AVPixFmtDescriptor,
}

// SAFETY: the frame is owned, and the descriptor is a static that nothing writes.
unsafe impl Send for Picture {}

/// The descriptor of a pixel format whose components are integers of up to 16 bits in memory.
fn supported_format(number: c_int) -> Option<&'static ffi::AVPixFmtDescriptor> {
    if !(0..ffi::AVPixelFormat::AV_PIX_FMT_NB as c_int).contains(&number) {
        return None;
    }
    // SAFETY: the formats below `NB` are numbered without gaps, and their descriptors are static.
    let layout = unsafe {
        ffi::av_pix_fmt_desc_get(std::mem::transmute::<c_int, ffi::AVPixelFormat>(number)).as_ref()
    }?;
    let unusable = (ffi::AV_PIX_FMT_FLAG_HWACCEL
        | ffi::AV_PIX_FMT_FLAG_BAYER
        | ffi::AV_PIX_FMT_FLAG_FLOAT) as u64;
    if layout.flags & unusable == 0 && layout.comp[0].depth <= 16 { Some(layout) } else { None }
}

impl Picture {
    pub(super) fn new(mut frame: frame::Video) -> Result<Self> {
        // SAFETY: the frame is owned and alive.
        unsafe {
            let raw = frame.as_mut_ptr();
            keep_known_colors(
                &raw mut (*raw).colorspace,
                &raw mut (*raw).color_trc,
                &raw mut (*raw).color_primaries,
            );
        }
        // SAFETY: the frame is owned and alive.
        let format = unsafe { (*frame.as_ptr()).format };
        match supported_format(format) {
            Some(layout) if frame.width() > 0 && frame.height() > 0 => Ok(Self { frame, layout }),
            _ => Err(Error::unsupported("the video's pixel format is not supported")),
        }
    }

    fn raw(&self) -> &ffi::AVFrame {
        // SAFETY: the frame is owned and alive.
        unsafe { &*self.frame.as_ptr() }
    }

    /// Whether the pixel format has a flag.
    fn has(&self, flag: c_int) -> bool {
        self.layout.flags & flag as u64 != 0
    }

    /// The tag of the packet that it came from.
    pub(crate) fn tag(&self) -> i64 {
        self.raw().pts
    }

    pub(crate) fn size(&self) -> Size {
        Size { width: self.frame.width(), height: self.frame.height() }
    }

    pub(crate) fn is_key(&self) -> bool {
        self.frame.is_key()
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.raw().flags & ffi::AV_FRAME_FLAG_CORRUPT != 0 || self.raw().decode_error_flags != 0
    }

    fn model(&self) -> ColorModel {
        use ffi::AVColorSpace::*;
        if self.has(ffi::AV_PIX_FMT_FLAG_RGB) || self.has(ffi::AV_PIX_FMT_FLAG_PAL) {
            return ColorModel::Rgb;
        }
        if self.layout.nb_components < 3 {
            return ColorModel::Gray;
        }
        let matrix = match self.raw().colorspace {
            AVCOL_SPC_BT709 => ColorMatrix::Bt709,
            AVCOL_SPC_FCC => ColorMatrix::Fcc,
            AVCOL_SPC_SMPTE240M => ColorMatrix::Smpte240,
            AVCOL_SPC_YCGCO => ColorMatrix::YCgCo,
            AVCOL_SPC_BT2020_NCL | AVCOL_SPC_BT2020_CL => ColorMatrix::Bt2020,
            _ => ColorMatrix::Bt601,
        };
        // SAFETY: a descriptor's name is a C string.
        let jpeg_format =
            unsafe { CStr::from_ptr(self.layout.name) }.to_bytes().starts_with(b"yuvj");
        ColorModel::Yuv {
            matrix,
            full_range: jpeg_format
                || self.raw().color_range == ffi::AVColorRange::AVCOL_RANGE_JPEG,
        }
    }

    fn hdr(&self) -> Option<Hdr> {
        Hdr::of(self.raw().color_trc as u32, self.raw().color_primaries as u32)
    }

    pub(crate) fn describe(&self) -> PictureDescription {
        let raw = self.raw();
        // SAFETY: each name is null or static.
        let tag =
            |name| unsafe { text(name) }.filter(|name| name != "unknown" && name != "reserved");
        // SAFETY: these only look a name up.
        let [matrix, transfer, primaries] = unsafe {
            [
                ffi::av_color_space_name(raw.colorspace),
                ffi::av_color_transfer_name(raw.color_trc),
                ffi::av_color_primaries_name(raw.color_primaries),
            ]
        };
        PictureDescription {
            pixel_format: tag(self.layout.name).unwrap_or_default(),
            matrix: tag(matrix),
            transfer: tag(transfer),
            primaries: tag(primaries),
            full_range: !matches!(self.model(), ColorModel::Yuv { full_range: false, .. }),
            interlaced: self.frame.is_interlaced(),
            sample_aspect_ratio: ratio(raw.sample_aspect_ratio),
            transfer_characteristics: raw.color_trc as u32,
        }
    }

    /// The colour planes in the order Y, U, V or R, G, B. Other layouts are unpacked into `scratch`.
    pub(crate) fn pixels<'a>(&'a self, scratch: &'a mut Vec<u16>) -> PicturePlanes<'a> {
        let lent = match self.layout.comp[0].depth {
            8 => self.lend().map(PicturePlanes::Narrow),
            _ => self.lend().map(PicturePlanes::Wide),
        };
        lent.unwrap_or_else(|| PicturePlanes::Wide(self.unpack(scratch)))
    }

    /// A hash of the samples.
    pub(crate) fn fingerprint(&self) -> u64 {
        match self.pixels(&mut Vec::new()) {
            PicturePlanes::Narrow(planes) => planes.fingerprint(),
            PicturePlanes::Wide(planes) => planes.fingerprint(),
        }
    }

    /// The shape of a component's plane, with no samples yet.
    fn empty_plane<'a, T>(&self, component: usize) -> Plane<'a, T> {
        let shift = match component {
            0 => (0, 0),
            _ => (self.layout.log2_chroma_w.into(), self.layout.log2_chroma_h.into()),
        };
        let width = self.frame.width().div_ceil(1 << shift.0) as usize;
        let height = self.frame.height().div_ceil(1 << shift.1) as usize;
        let depth = if self.has(ffi::AV_PIX_FMT_FLAG_PAL) {
            8
        } else {
            self.layout.comp[component].depth as u32
        };
        Plane { data: &[], stride: width, width, height, shift, depth }
    }

    /// The frame's own planes, if each is an array of `T`.
    fn lend<T: Sample>(&self) -> Option<Planes<'_, T>> {
        let is_byte_swapped =
            size_of::<T>() > 1 && self.has(ffi::AV_PIX_FMT_FLAG_BE) != cfg!(target_endian = "big");
        if is_byte_swapped
            || self.has(ffi::AV_PIX_FMT_FLAG_PAL)
            || self.has(ffi::AV_PIX_FMT_FLAG_BITSTREAM)
        {
            return None;
        }
        let model = self.model();
        let mut planes = Vec::with_capacity(model.planes());
        for component in 0..model.planes() {
            planes.push(self.lend_plane(component)?);
        }
        Some(Planes { model, hdr: self.hdr(), planes })
    }

    fn lend_plane<T: Sample>(&self, component: usize) -> Option<Plane<'_, T>> {
        let plane = self.empty_plane(component);
        let stored = self.layout.comp[component];
        let has_own_plane =
            stored.step as usize == size_of::<T>() && stored.offset == 0 && stored.shift == 0;
        let start = self.raw().data[stored.plane as usize].cast::<T>();
        let row_bytes = usize::try_from(self.raw().linesize[stored.plane as usize]).ok()?;
        let stride = row_bytes / size_of::<T>();
        let is_aligned = start.is_aligned() && stride * size_of::<T>() == row_bytes;
        if !has_own_plane || stored.depth < 8 || !is_aligned || stride < plane.width {
            return None;
        }
        // The last row of a cropped picture may end with the buffer, before its padding.
        let len = if self.holds(start.cast(), plane.height * row_bytes) {
            plane.height * stride
        } else {
            (plane.height - 1) * stride + plane.width
        };
        // SAFETY: the plane has `height` rows of `width` samples, `stride` apart, while the frame lives.
        let data = unsafe { std::slice::from_raw_parts(start, len) };
        Some(Plane { data, stride, ..plane })
    }

    /// Whether these bytes lie within one of the frame's buffers.
    fn holds(&self, start: *const u8, len: usize) -> bool {
        for buffer in self.raw().buf {
            // SAFETY: each buffer is null or owned by the frame.
            let Some(buffer) = (unsafe { buffer.as_ref() }) else { continue };
            if let Some(offset) = start.addr().checked_sub(buffer.data.addr())
                && offset + len <= buffer.size
            {
                return true;
            }
        }
        false
    }

    fn unpack<'a>(&self, scratch: &'a mut Vec<u16>) -> Planes<'a, u16> {
        let model = self.model();
        scratch.resize(self.size().pixels() as usize * model.planes(), 0);
        let mut rest = scratch.as_mut_slice();
        let mut planes = Vec::with_capacity(model.planes());
        for component in 0..model.planes() {
            let plane = self.empty_plane(component);
            let data = rest
                .split_off_mut(..plane.width * plane.height)
                .expect("no plane is larger than the picture");
            for (y, row) in data.chunks_exact_mut(plane.width).enumerate() {
                self.unpack_row(component, y, row);
            }
            planes.push(Plane { data, ..plane });
        }
        Planes { model, hdr: self.hdr(), planes }
    }

    fn unpack_row(&self, component: usize, y: usize, row: &mut [u16]) {
        let has_palette = self.has(ffi::AV_PIX_FMT_FLAG_PAL);
        let raw = self.raw();
        // SAFETY: the row lies within the picture, and `row` takes one 16-bit value for each pixel.
        unsafe {
            ffi::av_read_image_line(
                row.as_mut_ptr(),
                raw.data.as_ptr() as _,
                raw.linesize.as_ptr(),
                self.layout,
                0,
                y as c_int,
                if has_palette { 0 } else { component as c_int },
                row.len() as c_int,
                0,
            );
        }
        if has_palette {
            // SAFETY: the second plane of a palette format holds 256 ARGB words.
            let palette = unsafe { raw.data[1].cast::<[u32; 256]>().read_unaligned() };
            for value in row {
                *value = (palette[usize::from(*value as u8)] >> (16 - 8 * component) & 0xFF) as u16;
            }
        }
    }
}
