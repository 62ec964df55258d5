//! A video on its container's own terms, for the bindings that stand in for other readers.

use super::VideoReader;
use crate::base::{Error, Result};
use crate::video::open::open_for_copying;

/// A reader's frames on the container's clock.
#[derive(Clone, Debug)]
pub struct ContainerClock {
    /// The PTS of each frame, and then the tick at which the last one ends.
    pub boundaries: Vec<i64>,
    /// Seconds in a tick, as a fraction.
    pub time_base: (u32, u32),
    /// The index of the stream.
    pub stream: usize,
    /// FFmpeg's name for the container.
    pub container: String,
}

impl VideoReader {
    /// No picture is decoded for it.
    #[doc(hidden)]
    pub fn container_clock(&self) -> Result<ContainerClock> {
        Ok(ContainerClock {
            boundaries: self.frame_boundaries()?,
            time_base: self.container.stream.time_base,
            stream: self.container.stream.index,
            container: self.container.name.clone(),
        })
    }

    /// What FFmpeg says of the whole stream, as JSON. It opens the file again, and probes it.
    #[doc(hidden)]
    pub fn header_json(&self) -> Result<String> {
        let header = open_for_copying(self.blob())
            .and_then(|demuxer| demuxer.header(self.container.stream.index))
            .map_err(|error| self.locate_error(error))?;
        serde_json::to_string(&header).map_err(|error| Error::invalid(error.to_string()))
    }
}
