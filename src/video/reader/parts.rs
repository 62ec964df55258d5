//! A [`VideoReader`] from its container and its index, and back, for proxies.

use std::sync::Arc;

use super::VideoReader;
use crate::base::Result;
use crate::media::Container;
use crate::video::VideoOptions;
use crate::video::index::Track;

impl VideoReader {
    pub(in crate::video) fn from_parts(
        container: Container,
        track: Track,
        options: &VideoOptions,
    ) -> Self {
        Self { track: Arc::new(track).into(), ..Self::new(Arc::new(container), options.clone()) }
    }

    pub(crate) fn options(&self) -> &VideoOptions {
        &self.options
    }

    /// The index is that of the whole stream, also for a segment.
    pub(in crate::video) fn parts(&self) -> Result<(&Arc<Container>, &Arc<Track>)> {
        Ok((&self.container, self.track()?))
    }
}
