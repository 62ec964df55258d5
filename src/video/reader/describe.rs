//! The metadata of an open video.
//!
//! Containers may omit or misstate the size, the pixel format and the colour tags, so these come from
//! the first decoded picture. It is decoded on first need, and what it shows is kept.

use super::VideoReader;
use crate::base::{Error, Result};
use crate::media::{Container, Size};
use crate::video::VideoMetadata;
use crate::video::convert::Orientation;
use crate::video::index::{FirstPicture, Track, first_picture};

impl VideoReader {
    /// Facts about the video. The first call decodes one picture, for those that only it can tell.
    pub fn metadata(&self) -> Result<VideoMetadata> {
        let Container { name, stream, streams, .. } = &*self.container;
        let orientation = Orientation::of(stream);
        let first = self.first_picture()?;
        let size = self.shown_size(first.size)?;
        let tags = first.description.clone();
        let sample_aspect_ratio = stream.sample_aspect_ratio.or(tags.sample_aspect_ratio);
        Ok(VideoMetadata {
            width: size.width,
            height: size.height,
            frame_rate: self.frame_rate()?,
            duration: self.duration()?,
            start_time: self.clock().seconds(self.pts_range()?.start),
            codec: self.codec(),
            container: name.clone(),
            pixel_format: tags.pixel_format,
            rotation: orientation.rotation(),
            mirrored: orientation.is_mirrored(),
            sample_aspect_ratio: sample_aspect_ratio.unwrap_or(1.0),
            interlaced: tags.interlaced,
            color_matrix: tags.matrix,
            full_range: tags.full_range,
            color_transfer: tags.transfer,
            color_primaries: tags.primaries,
            stream: stream.index,
            streams: streams.clone(),
        })
    }

    /// FFmpeg's name for the stream's codec.
    pub(in crate::video) fn codec(&self) -> String {
        self.container.stream.parameters.codec_name()
    }

    /// The shown size of the first frame: the container's word, until that picture has been decoded.
    pub(crate) fn source_size(&self) -> Result<Size> {
        let stored = match self.container.stream.parameters.size() {
            Some(stated) if self.findings.first_picture.get().is_none() => stated,
            _ => self.first_picture()?.size,
        };
        self.shown_size(stored)
    }

    /// What the first picture of the whole stream shows, even for a segment.
    pub(in crate::video) fn first_picture(&self) -> Result<&FirstPicture> {
        if let Some(first) = self.findings.first_picture.get() {
            return Ok(first);
        }
        let first = self.decode_first_picture().map_err(|error| self.locate_error(error))?;
        Ok(self.findings.first_picture.get_or_init(|| first))
    }

    fn decode_first_picture(&self) -> Result<FirstPicture> {
        let container = &self.container;
        let in_head = self.with_windows(|windows| {
            first_picture(container, &windows.head.packets, windows.head.start())
        });
        if let Some(first) = in_head? {
            return Ok(first);
        }
        let track = self.track()?;
        match first_picture_of(container, track) {
            Err(error) if track.is_refuted_by(&error) => {
                let rebuilt =
                    self.findings.rebuilt_index(container, self.options.context.cancel())?;
                first_picture_of(container, &rebuilt)
            }
            first => first,
        }
    }
}

fn first_picture_of(container: &Container, track: &Track) -> Result<FirstPicture> {
    // FFmpeg 6's MPEG-4 decoder never recovers from a damaged first packet, so a new one is tried.
    for start in [track.start(), track.entry_after(track.start())] {
        if let Some(first) = first_picture(container, &track.packets, start)? {
            return Ok(first);
        }
    }
    Err(Error::corrupt("no picture of the video can be decoded"))
}
