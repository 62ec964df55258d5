//! From a decoded picture to the planes of a proxy's, which are 8-bit 4:2:0 over the limited range.
//!
//! YUV and grey planes are resized one by one, each as a grey picture, and then moved to that range
//! and depth. Only RGB, YUV of a matrix that is not written, and HDR that is mapped to SDR go by
//! way of RGB.

use crate::base::Result;
use crate::media::{ColorMatrix, ColorModel, PicturePlanes, Plane, Planes, Size};
use crate::video::convert::{Converter, Orientation, round};
use crate::video::writer::{StoredFormat, YuvEncoding, pack};
use crate::video::{Crop, Interpolation, OutputSpec, PixelFormat};

/// The sample of a chroma plane that stands for no colour.
const NEUTRAL: u8 = 128;

/// The matrix for a proxy's GOP that begins with this picture.
pub(super) fn matrix_for(picture: &PicturePlanes) -> ColorMatrix {
    let is_written = |matrix| ColorMatrix::NAMES.iter().any(|(written, _)| *written == matrix);
    match model_of(picture) {
        ColorModel::Yuv { matrix, .. } if is_written(matrix) => matrix,
        _ => ColorMatrix::Bt601,
    }
}

fn model_of(picture: &PicturePlanes) -> ColorModel {
    match picture {
        PicturePlanes::Narrow(planes) => planes.model,
        PicturePlanes::Wide(planes) => planes.model,
    }
}

fn is_hdr(picture: &PicturePlanes) -> bool {
    match picture {
        PicturePlanes::Narrow(planes) => planes.hdr.is_some(),
        PicturePlanes::Wide(planes) => planes.hdr.is_some(),
    }
}

pub(super) struct Shrinker {
    tone_map: bool,
    converter: Converter,
    resized: Vec<u16>,
}

impl Shrinker {
    pub(super) fn new(tone_map: bool) -> Self {
        Self { tone_map, converter: Converter::default(), resized: Vec::new() }
    }

    /// Fills three planes, each with its stride, for a picture of `size`, whose sides are even.
    pub(super) fn shrink(
        &mut self,
        picture: &PicturePlanes,
        size: Size,
        matrix: ColorMatrix,
        out: &mut [(&mut [u8], usize)],
    ) -> Result<()> {
        let tone_map = self.tone_map && is_hdr(picture);
        let full_range = match model_of(picture) {
            ColorModel::Yuv { matrix: own, full_range } if own == matrix && !tone_map => full_range,
            ColorModel::Gray if !tone_map => true,
            _ => {
                let spec =
                    OutputSpec { tone_map, ..bicubic(size, PixelFormat::Rgb48, Crop::WHOLE) };
                let yuv = YuvEncoding { matrix, full_range: false };
                pack(self.convert(picture, &spec)?, size, StoredFormat::Yuv420, yuv, out);
                return Ok(());
            }
        };
        for (index, (data, stride)) in out.iter_mut().enumerate() {
            let lone = match picture {
                PicturePlanes::Narrow(planes) => {
                    LonePlane::of(planes, index, PicturePlanes::Narrow)
                }
                PicturePlanes::Wide(planes) => LonePlane::of(planes, index, PicturePlanes::Wide),
            };
            let Some(LonePlane { picture, crop, depth }) = lone else {
                data.fill(NEUTRAL);
                continue;
            };
            let size = if index == 0 {
                size
            } else {
                Size { width: size.width / 2, height: size.height / 2 }
            };
            let resized = self.convert(&picture, &bicubic(size, PixelFormat::Gray16, crop))?;
            let (gain, offset) = levels(index == 0, depth, full_range);
            for (row, out) in
                resized.chunks_exact(size.width as usize).zip(data.chunks_mut(*stride))
            {
                for (out, sample) in out.iter_mut().zip(row) {
                    *out = round(f32::from(*sample) * gain + offset, 255.0);
                }
            }
        }
        Ok(())
    }

    /// `spec` asks for 16-bit samples.
    fn convert(&mut self, picture: &PicturePlanes, spec: &OutputSpec) -> Result<&[u16]> {
        let len = spec.frame_bytes() as usize / size_of::<u16>();
        self.resized.resize(len.max(self.resized.len()), 0);
        let out = &mut self.resized[..len];
        for mut slot in spec.slots(bytemuck::cast_slice_mut(out)) {
            self.converter.convert(picture, Orientation::default(), &mut slot)?;
        }
        Ok(out)
    }
}

/// Bicubic, since a proxy is resized once more when it is read, and two triangle filters blur.
fn bicubic(size: Size, format: PixelFormat, crop: Crop) -> OutputSpec {
    OutputSpec { crop, interpolation: Interpolation::Bicubic, ..OutputSpec::whole(size, format) }
}

/// One plane as a grey picture.
struct LonePlane<'a> {
    picture: PicturePlanes<'a>,
    /// The part that the picture covers. At an odd side, the last chroma samples reach past it.
    crop: Crop,
    depth: u32,
}

impl<'a> LonePlane<'a> {
    fn of<T>(
        planes: &Planes<'a, T>,
        index: usize,
        picture: fn(Planes<'a, T>) -> PicturePlanes<'a>,
    ) -> Option<Self> {
        let (luma, plane) = (&planes.planes[0], planes.planes.get(index)?);
        let crop = Crop {
            width: luma.width as f64 / (plane.width << plane.shift.0) as f64,
            height: luma.height as f64 / (plane.height << plane.shift.1) as f64,
            ..Crop::WHOLE
        };
        let planes = vec![Plane { shift: (0, 0), ..*plane }];
        let picture = picture(Planes { model: ColorModel::Gray, hdr: None, planes });
        Some(Self { picture, crop, depth: plane.depth })
    }
}

/// The gain and the offset from 16-bit grey, made of a plane of `depth` bits, to the proxy's samples.
fn levels(is_luma: bool, depth: u32, full_range: bool) -> (f32, f32) {
    let (steps, white) = ((1u32 << depth) as f32, f32::from(u16::MAX));
    let max = steps - 1.0;
    match (full_range, is_luma) {
        (false, _) => (max / white * 256.0 / steps, 0.0),
        (true, true) => (219.0 / white, 16.0),
        (true, false) => (224.0 / white, f32::from(NEUTRAL) - 224.0 * steps / 2.0 / max),
    }
}
