//! The part of each picture that a container says to show.
//!
//! MP4 calls it the clean aperture, and Matroska a pixel crop. No decoder applies it, and FFmpeg
//! reports it only from version 7.1 on, so `mp4` and `matroska` read it themselves. It holds only for
//! pictures of the size that the container states. One that repeats a crop which the decoder has
//! made already therefore does nothing.

use super::ffmpeg::{Picture, Stream};
use super::planes::{PicturePlanes, Plane, Planes};
use super::sample::Sample;
use super::size::Size;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Aperture {
    /// The size of the pictures that it is cut from.
    pub(crate) stored: Size,
    pub(crate) left: u32,
    pub(crate) top: u32,
    pub(crate) size: Size,
}

impl Aperture {
    /// `None` if it would show nothing, all, or more than there is.
    pub(super) fn new(stored: Size, [left, top]: [u32; 2], size: Size) -> Option<Self> {
        let fits = left.checked_add(size.width)? <= stored.width
            && top.checked_add(size.height)? <= stored.height;
        (fits && size.pixels() > 0 && size != stored).then_some(Self { stored, left, top, size })
    }

    /// Cuts by moving each plane's start. Only a plane whose samples the edge would split is copied,
    /// into `scratch`, with one sample for each pixel.
    fn cut<'a, T: Sample>(&self, planes: &mut Planes<'a, T>, scratch: &'a mut Vec<u16>) {
        let [left, top, width, height] =
            [self.left, self.top, self.size.width, self.size.height].map(|pixels| pixels as usize);
        let is_split = |plane: &Plane<T>| {
            !left.is_multiple_of(1 << plane.shift.0) || !top.is_multiple_of(1 << plane.shift.1)
        };
        let copies = planes.planes.iter().filter(|plane| is_split(plane)).count();
        scratch.resize(copies * width * height, 0);
        let mut spare: &mut [T] = bytemuck::cast_slice_mut(scratch);
        for plane in &mut planes.planes {
            let (across, down) = plane.shift;
            if is_split(plane) {
                let data;
                (data, spare) = spare.split_at_mut(width * height);
                for (y, out) in (top..).zip(data.chunks_exact_mut(width)) {
                    let row = plane.row(y);
                    for (x, out) in (left..).zip(out) {
                        *out = row[x >> across];
                    }
                }
                *plane = Plane { data, stride: width, width, height, shift: (0, 0), ..*plane };
            } else {
                let (width, height) = (width.div_ceil(1 << across), height.div_ceil(1 << down));
                let rest = &plane.data[(top >> down) * plane.stride + (left >> across)..];
                let data = &rest[..rest.len().min(height * plane.stride)];
                *plane = Plane { data, width, height, ..*plane };
            }
        }
    }
}

/// What a container says of a track that it crops.
#[derive(Clone, Copy)]
pub(super) struct TrackCrop {
    pub(super) aperture: Aperture,
    /// Set where it follows from a display size. That is the size of the cropped picture, which
    /// FFmpeg may take for that of the whole.
    pub(super) sample_aspect_ratio: Option<f64>,
}

impl TrackCrop {
    /// `display` is a width and a height in any unit.
    pub(super) fn new(aperture: Aperture, display: Option<[u32; 2]>) -> Self {
        let Size { width, height } = aperture.size;
        let ratio = display.map(|[across, down]| {
            f64::from(across) * f64::from(height) / (f64::from(down) * f64::from(width))
        });
        Self { aperture, sample_aspect_ratio: ratio.filter(|ratio| ratio.is_normal()) }
    }

    pub(super) fn apply_to(self, stream: &mut Stream) {
        stream.aperture = Some(self.aperture);
        stream.sample_aspect_ratio = self.sample_aspect_ratio.or(stream.sample_aspect_ratio);
    }
}

/// Memory for those planes of a picture that cannot be lent as they are.
#[derive(Default)]
pub(crate) struct PlaneScratch {
    unpacked: Vec<u16>,
    spread: Vec<u16>,
}

impl Picture {
    /// The planes of the part that is shown.
    pub(crate) fn pixels_within<'a>(
        &'a self,
        aperture: Option<Aperture>,
        scratch: &'a mut PlaneScratch,
    ) -> PicturePlanes<'a> {
        let mut pixels = self.pixels(&mut scratch.unpacked);
        if let Some(aperture) = aperture.filter(|aperture| aperture.stored == self.size()) {
            match &mut pixels {
                PicturePlanes::Narrow(planes) => aperture.cut(planes, &mut scratch.spread),
                PicturePlanes::Wide(planes) => aperture.cut(planes, &mut scratch.spread),
            }
        }
        pixels
    }
}
