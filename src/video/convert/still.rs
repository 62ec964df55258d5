//! Frames from still images, which are finished just as a video's pictures are.

use ndarray::{ArrayView3, Axis};

use super::{Converter, Orientation, OutputSpec};
use crate::base::Result;
use crate::media::{ColorModel, PicturePlanes, Plane, Planes};

/// An image as (height, width, channels). With fewer than three channels, the first is grey.
#[derive(Clone, Copy)]
pub(crate) enum Still<'a> {
    Narrow(ArrayView3<'a, u8>),
    Wide(ArrayView3<'a, u16>),
}

/// Fills a clip with one image for each frame.
pub(crate) fn convert_stills<'a>(
    images: impl IntoIterator<Item = Still<'a>>,
    spec: &OutputSpec,
    out: &mut [u8],
) -> Result<()> {
    let mut converter = Converter::default();
    for (image, mut slot) in images.into_iter().zip(spec.slots(out)) {
        let (mut narrow, mut wide) = (Vec::new(), Vec::new());
        let picture = match image {
            Still::Narrow(image) => PicturePlanes::Narrow(planes(image, &mut narrow)),
            Still::Wide(image) => PicturePlanes::Wide(planes(image, &mut wide)),
        };
        converter.convert(&picture, Orientation::default(), &mut slot)?;
    }
    Ok(())
}

/// Copies each channel into `samples`.
fn planes<'a, T: Copy>(image: ArrayView3<T>, samples: &'a mut Vec<T>) -> Planes<'a, T> {
    let (height, width, channels) = image.dim();
    let model = if channels < 3 { ColorModel::Gray } else { ColorModel::Rgb };
    samples.reserve(height * width * model.planes());
    for channel in image.axis_iter(Axis(2)).take(model.planes()) {
        channel.rows().into_iter().for_each(|row| samples.extend(row));
    }
    let depth = 8 * size_of::<T>() as u32;
    let plane = |data| Plane { data, stride: width, width, height, shift: (0, 0), depth };
    Planes { model, hdr: None, planes: samples.chunks(height * width).map(plane).collect() }
}
