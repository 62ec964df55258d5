//! How the stored pictures are shown: cropped, stretched to square pixels, and then turned.
//!
//! The container states the crop. The orientation and the shape of a pixel may come from it or from
//! the bitstream, and the container wins. What the stream's start says holds for the whole video, so
//! a frame never depends on which others were read.

use super::VideoReader;
use crate::base::Result;
use crate::media::{Codec, Decoder, HdrTransfer, Size, StatedTags};
use crate::video::Corrections;
use crate::video::bitstream::{display_matrix, inspector};
use crate::video::convert::Orientation;
use crate::video::index::Track;

/// Scaling to even sides leaves many a video with pixels that are not square by less than this.
const UNNOTICED_STRETCH: f64 = 0.01;
/// Broadcasters tag HLG as SDR BT.2020 for old receivers, and give the truth in an SEI message.
const BT2020_10: u32 = 14;

impl VideoReader {
    /// Gives the stream the bitstream's orientation, unless the container has stated one.
    pub(super) fn adopt_bitstream_orientation(&self) -> Result<()> {
        let stream = &self.container.stream;
        let codec = stream.parameters.codec();
        if let Some(matrix) = self.with_first_headers(|headers| display_matrix(codec, headers))? {
            stream.matrix.get_or_init(|| matrix);
        }
        Ok(())
    }

    fn with_first_headers<T>(&self, read: impl Fn(&[u8]) -> T) -> Result<T> {
        let of = |track: &Track| read(track.packets.extras(track.start(), true).headers);
        match self.with_windows(|windows| Ok(Some(of(&windows.head))))? {
            Some(outcome) => Ok(outcome),
            None => Ok(of(self.track()?)),
        }
    }

    /// The size at which a picture of the size `stored` is shown.
    pub(super) fn shown_size(&self, stored: Size) -> Result<Size> {
        let stream = &self.container.stream;
        let mut size = match stream.aperture {
            Some(aperture) if aperture.stored == stored => aperture.size,
            _ => stored,
        };
        if self.options.square_pixels {
            let width = f64::from(size.width) * self.sample_aspect_ratio()?;
            size.width = (width.round() as u32).max(1);
        }
        Ok(Orientation::of(stream).apply(size))
    }

    fn sample_aspect_ratio(&self) -> Result<f64> {
        match self.container.stream.sample_aspect_ratio {
            Some(ratio) => Ok(ratio),
            None => Ok(self.tags()?.sample_aspect_ratio.unwrap_or(1.0)),
        }
    }

    /// The options without which the frames look wrong.
    pub(in crate::video) fn needed_corrections(&self) -> Result<Corrections> {
        Ok(Corrections {
            lenient: false,
            tone_map: self.tags()?.transfer_characteristics.and_then(HdrTransfer::of).is_some(),
            square_pixels: (self.sample_aspect_ratio()? - 1.0).abs() >= UNNOTICED_STRETCH,
        })
    }

    /// The tags of the first picture. In the common codecs it need not be decoded for that.
    fn tags(&self) -> Result<StatedTags> {
        if let Some(tags) = self.findings.tags.get() {
            return Ok(*tags);
        }
        let tags = match self.tags_in_headers().map_err(|error| self.locate_error(error))? {
            Some(tags) if tags.transfer_characteristics != Some(BT2020_10) => tags,
            _ => self.first_picture()?.description.tags(),
        };
        Ok(*self.findings.tags.get_or_init(|| tags))
    }

    fn tags_in_headers(&self) -> Result<Option<StatedTags>> {
        let parameters = &self.container.stream.parameters;
        let own = match parameters.codec() {
            Codec::H264 => self.with_first_headers(|headers| {
                let mut inspector = inspector(Codec::H264, parameters.extradata());
                inspector.inspect(headers);
                inspector.tags()
            })?,
            Codec::Hevc => Decoder::open(parameters, 1, &self.container.limits)?.tags(),
            // Their bitstreams state neither.
            Codec::Vp8 | Codec::Vp9 => Some(StatedTags::default()),
            _ => None,
        };
        Ok(own.map(|own| StatedTags {
            transfer_characteristics: own.transfer_characteristics.or(Some(parameters.transfer())),
            ..own
        }))
    }
}
