//! What it takes to make one frame of a picture: which planes, resized how, and coloured how.

use super::rows::Coloring;
use super::taps::ResizeAxis;
use super::tone::ToneMap;
use super::{Crop, Orientation, OutputSpec};
use crate::media::{ColorModel, Plane, Planes, Sample, Size};

/// The steps for one spec, all in the picture's stored orientation.
pub(super) struct Steps<'a, T> {
    /// The planes that the format needs.
    pub(super) planes: &'a [Plane<'a, T>],
    /// How each of them is resized across and down, unless they are used as they are.
    pub(super) axes: Option<Vec<[ResizeAxis; 2]>>,
    pub(super) coloring: Coloring,
}

impl<'a, T: Sample> Steps<'a, T> {
    pub(super) fn new(source: &'a Planes<T>, orientation: Orientation, spec: &OutputSpec) -> Self {
        let hdr = source.hdr.filter(|_| spec.tone_map);
        // Grey needs only the luma of YUV.
        let needs_all =
            spec.format.channels() > 1 || hdr.is_some() || source.model == ColorModel::Rgb;
        let planes = if needs_all { &source.planes[..] } else { &source.planes[..1] };
        let size = orientation.apply(spec.inner.unwrap_or(spec.size));
        let mut crop = orientation.undo(spec.crop);
        // The first plane is never subsampled, so it has the picture's size.
        let Plane { width, height, .. } = planes[0];
        let is_resized =
            crop != Crop::WHOLE || (width, height) != (size.width as usize, size.height as usize);

        // Only the resizer of 8-bit planes can reach past the part that it is given.
        let mut offsets = [0; 2];
        if let Some(anchor) = spec.anchor.map(|anchor| orientation.undo(anchor))
            && size_of::<T>() == 1
            && let Some(near) = offsets_from(anchor, crop, size)
        {
            (crop, offsets) = (anchor, near);
        }
        let axes_of = |plane: &Plane<T>| {
            let (across, down) = ([crop.left, crop.width], [crop.top, crop.height]);
            [
                ResizeAxis::new(across, width, plane.shift.0, size.width, spec).moved(offsets[0]),
                ResizeAxis::new(down, height, plane.shift.1, size.height, spec).moved(offsets[1]),
            ]
        };
        let axes = if is_resized { Some(planes.iter().map(axes_of).collect()) } else { None };
        let coloring = match hdr {
            Some(hdr) => Coloring::ToneMapped(ToneMap::new(source, hdr, spec.format)),
            None => Coloring::new(source, spec.format, is_resized),
        };
        Self { planes, axes, coloring }
    }
}

/// The output pixels from an anchor to a crop, across and down, if the two overlap.
fn offsets_from(anchor: Crop, crop: Crop, size: Size) -> Option<[isize; 2]> {
    let across = (crop.left - anchor.left) / anchor.width;
    let down = (crop.top - anchor.top) / anchor.height;
    if across.abs() >= 1.0 || down.abs() >= 1.0 {
        return None;
    }
    let pixels = |share: f64, side: u32| (share * f64::from(side)).round() as isize;
    Some([pixels(across, size.width), pixels(down, size.height)])
}
