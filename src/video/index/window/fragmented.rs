//! Windows of a fragmented MP4.
//!
//! Its index gives a guess at the fragments that hold a time. If their packets turn out to begin too
//! late or to end too soon, the guess is widened.

use std::ops::Range;

use super::read::{Window, WindowReader};
use crate::base::Result;
use crate::media::{Clock, Container, FragmentIndex, Fragments};

/// How many entries of the index are added on each side of the guess, in turn.
const REACHES: [usize; 5] = [0, 1, 4, 16, 64];

pub(super) struct FragmentSeeker {
    index: FragmentIndex,
    /// The seconds by which the index's times are later than those of the frames.
    index_delay: f64,
    /// Where the stream's first packet lies, and its PTS in the head.
    first_packet: (Option<u64>, i64),
}

impl FragmentSeeker {
    /// It comes with the window of the first frame. `None` if the file has no index.
    pub(super) fn open(
        container: &Container,
        fragments: &Fragments,
    ) -> Result<Option<(Self, Window)>> {
        let clock = Clock::new(container.stream.time_base);
        let Some(index) = fragments.index(container.stream.id, clock.denominator)? else {
            return Ok(None);
        };
        for reach in REACHES {
            let Some(view) = fragments.view(&index, 0..reach + 1)? else { break };
            let mut demuxer = container.demuxer_of(&view.blob.read_sparsely())?;
            let head = WindowReader::new(container, &[]).head(&mut demuxer)?;
            let Some(head) = head.filter(|head| !head.ran_out) else { continue };
            let Some(first_pts) = head.track.packets.pts(0) else { break };
            let mut index_delay = 0.0;
            if !fragments.has_packets_before() {
                index_delay = index.first_seconds() - clock.seconds(head.track.timeline.pts(0));
            }
            let first_packet = (head.track.packets.offset(0), first_pts);
            return Ok(Some((Self { index, index_delay, first_packet }, head)));
        }
        Ok(None)
    }

    pub(super) fn around(
        &self,
        mut reader: WindowReader,
        ticks: &Range<i64>,
    ) -> Result<Option<Window>> {
        let container = reader.container;
        let Some(fragments) = &container.fragments else { return Ok(None) };
        let clock = Clock::new(container.stream.time_base);
        let entry_at = |ticks| self.index.entry_at(clock.seconds(ticks) + self.index_delay);
        let (first, last) = (entry_at(ticks.start), entry_at(ticks.end));
        for reach in REACHES {
            // The frame after the wanted ones may be in the next fragment.
            let entries = first.saturating_sub(reach)..self.index.len().min(last + reach + 2);
            let Some(view) = fragments.view(&self.index, entries)? else { break };
            let mut demuxer = container.demuxer_of(&view.blob.read_sparsely())?;

            // FFmpeg delays all times by the most negative composition offset that it has seen.
            let (offset, first_pts) = self.first_packet;
            let packet = demuxer.read()?.filter(|packet| packet.offset() == offset);
            let Some(pts) = packet.and_then(|packet| packet.pts()) else { break };
            (reader.delay, reader.whole_from) = (pts - first_pts, view.whole_from);

            if let Some(window) = reader.around(&mut demuxer, ticks)?
                && (view.reaches_end || !window.ran_out)
            {
                return Ok(Some(window));
            }
        }
        Ok(None)
    }
}
