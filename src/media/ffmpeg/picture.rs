//! A decoded picture, lent out as plain planes.

use std::ffi::c_int;

use ffmpeg_next::{ffi, frame};

use super::{keep_known_colors, ratio, text};
use crate::base::{Error, Result};
use crate::media::planes::{ColorMatrix, ColorModel, PicturePlanes, Plane, Planes};
use crate::media::sample::Sample;
use crate::media::size::Size;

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
}

pub(crate) struct Picture {
    frame: frame::Video,
    layout: &'static ffi::AVPixFmtDescriptor,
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
        // SAFETY: the formats below `NB` are numbered without gaps, and their descriptors are static.
        let layout = unsafe {
            let number = (*frame.as_ptr()).format;
            let known = (0..ffi::AVPixelFormat::AV_PIX_FMT_NB as c_int).contains(&number);
            known.then(|| {
                ffi::av_pix_fmt_desc_get(std::mem::transmute::<c_int, ffi::AVPixelFormat>(number))
                    .as_ref()
            })
        };
        let unusable = (ffi::AV_PIX_FMT_FLAG_HWACCEL
            | ffi::AV_PIX_FMT_FLAG_BAYER
            | ffi::AV_PIX_FMT_FLAG_FLOAT) as u64;
        match layout
            .flatten()
            .filter(|layout| layout.flags & unusable == 0 && layout.comp[0].depth <= 16)
        {
            Some(layout) if frame.width() > 0 && frame.height() > 0 => Ok(Self { frame, layout }),
            _ => Err(Error::unsupported("the video's pixel format is not supported")),
        }
    }

    fn raw(&self) -> &ffi::AVFrame {
        // SAFETY: the frame is owned and alive.
        unsafe { &*self.frame.as_ptr() }
    }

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
            unsafe { std::ffi::CStr::from_ptr(self.layout.name) }.to_bytes().starts_with(b"yuvj");
        ColorModel::Yuv {
            matrix,
            full_range: jpeg_format
                || self.raw().color_range == ffi::AVColorRange::AVCOL_RANGE_JPEG,
        }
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

    /// Describes the planes, which `data` supplies by component and size, each with its stride.
    fn planes<'a, T>(
        &self,
        mut data: impl FnMut(usize, usize, usize) -> Option<(&'a [T], usize)>,
    ) -> Option<Planes<'a, T>> {
        let model = self.model();
        let plane = |component: usize| {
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
            let (data, stride) = data(component, width, height)?;
            Some(Plane { data, stride, width, height, shift, depth })
        };
        Some(Planes { model, planes: (0..model.planes()).map(plane).collect::<Option<_>>()? })
    }

    fn lend<T: Sample>(&self) -> Option<Planes<'_, T>> {
        let foreign_order =
            size_of::<T>() > 1 && self.has(ffi::AV_PIX_FMT_FLAG_BE) != cfg!(target_endian = "big");
        if foreign_order
            || self.has(ffi::AV_PIX_FMT_FLAG_PAL)
            || self.has(ffi::AV_PIX_FMT_FLAG_BITSTREAM)
        {
            return None;
        }
        self.planes(|component, width, height| {
            let place = self.layout.comp[component];
            let alone =
                place.step as usize == size_of::<T>() && place.offset == 0 && place.shift == 0;
            let start = self.raw().data[place.plane as usize].cast::<T>();
            let bytes = usize::try_from(self.raw().linesize[place.plane as usize]).ok()?;
            let stride = bytes / size_of::<T>();
            let usable =
                alone && place.depth >= 8 && start.is_aligned() && stride * size_of::<T>() == bytes;
            let padded = self.holds(start.cast(), height * bytes);
            let len = if padded { height * stride } else { (height - 1) * stride + width };
            // SAFETY: the plane has `height` rows of `width` samples, `stride` apart, while the frame lives.
            (usable && stride >= width)
                .then(|| (unsafe { std::slice::from_raw_parts(start, len) }, stride))
        })
    }

    /// Whether these bytes lie within one of the frame's buffers.
    fn holds(&self, start: *const u8, len: usize) -> bool {
        // SAFETY: each buffer is null or owned by the frame.
        let mut buffers = self.raw().buf.iter().filter_map(|buffer| unsafe { buffer.as_ref() });
        buffers.any(|buffer| {
            start.addr().checked_sub(buffer.data.addr()).is_some_and(|at| at + len <= buffer.size)
        })
    }

    fn unpack<'a>(&self, scratch: &'a mut Vec<u16>) -> Planes<'a, u16> {
        scratch.resize(self.size().pixels() as usize * self.model().planes(), 0);
        let mut rest = scratch.as_mut_slice();
        let planes = self.planes(|component, width, height| {
            let plane = rest.split_off_mut(..width * height)?;
            for (y, row) in plane.chunks_exact_mut(width).enumerate() {
                self.unpack_row(component, y, row);
            }
            Some((&*plane, width))
        });
        planes.expect("no plane is larger than the picture")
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
