//! Runs of pictures as the decoder gives them, for a caller that makes no frames of them.
//!
//! They are decoded and checked as a batch's are. But a fault only ends the run: no error says what
//! is damaged, and no index is rebuilt.

use std::ops::Range;
use std::sync::Arc;

use super::plan::{self, AccessPattern};
use super::retry::{Attempt, Fault};
use super::session::{PacketSource, Session};
use super::worker::decode_with_retries;
use crate::base::Result;
use crate::media::{Container, Picture, Preloaded};
use crate::video::index::Track;

/// A decoder that continues from one run to the next where it can.
#[derive(Default)]
pub(in crate::video) struct PictureReader {
    session: Option<Session>,
    preloaded: Preloaded,
}

impl PictureReader {
    /// Fetches what these sorted frames need, in place of what was fetched before.
    pub(in crate::video) fn preload(
        &mut self,
        container: &Container,
        track: &Track,
        frames: &[usize],
    ) -> Result<()> {
        self.preloaded.clear();
        self.preloaded = super::preload(container, track, frames)?;
        Ok(())
    }

    /// Gives `take` each frame's picture once, in order. Returns false if it had to stop short,
    /// because the stream is damaged or refutes its index.
    pub(in crate::video) fn read(
        &mut self,
        container: &Arc<Container>,
        track: &Arc<Track>,
        frames: Range<usize>,
        take: &mut dyn FnMut(&Picture) -> Result<()>,
    ) -> Result<bool> {
        let Ok(gops) = plan::group_by_gop(track, frames) else { return Ok(false) };
        let cancel = &container.cancel;
        let source =
            PacketSource { container, track, preloaded: &self.preloaded, cancel, stop: cancel };
        for (index, gop) in gops.iter().enumerate() {
            let ending =
                plan::ending(track, gop, gops.get(index + 1), AccessPattern::Sequential, 1);
            // A second attempt brings the pictures again that had passed the checks of the first.
            let mut taken = 0;
            let mut deliver = |number: usize, picture: &Picture| {
                if number < taken {
                    return Ok(());
                }
                taken += 1;
                take(picture)
            };
            let first = Attempt::first(gop.entry, 1);
            match decode_with_retries(&mut self.session, &source, gop, first, ending, &mut deliver)
            {
                Ok(()) => {}
                Err(Fault::Fatal(error)) => return Err(error),
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }
}
