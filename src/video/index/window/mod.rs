//! Small indexes around one time, so that a long file is read by time without a scan.
//!
//! A window is a [`Track`] of the packets from the key frame that a seek finds until a little after
//! the wanted time. Its frames have their true times but not their true numbers. It is made only if
//! the times and the bitstream agree on the order and nothing is damaged. Otherwise there is none,
//! and the caller scans the whole file. So it is too if a window's key frame lacks the headers that
//! another one has carried, since they may have changed on the way.
//!
//! FFmpeg seeks by the cues of a Matroska file and by the index of an AVI. For a fragmented MP4,
//! `fragmented` shows it just the fragments around the time. `read` then makes the window.

mod fragmented;
mod read;

use std::ops::Range;

use self::fragmented::FragmentSeeker;
use self::read::{Window, WindowReader};
use super::Track;
use crate::base::Result;
use crate::media::{Container, Demuxer};

/// A file up to this size is scanned at once.
const EAGER_SCAN_BYTES: u64 = 1 << 20;

pub(in crate::video) struct WindowIndex {
    seeker: Seeker,
    /// The beginning of the stream, from which times count.
    pub(in crate::video) head: Track,
    /// Whether any window so far has had a packet that carries the codec's headers.
    has_seen_headers: bool,
}

enum Seeker {
    Demuxer(Demuxer),
    Fragments(FragmentSeeker),
}

impl WindowIndex {
    /// Times this close together are served by one window.
    pub(in crate::video) const SHARED_SECONDS: f64 = 2.0;

    /// Whether a file is read through windows until a frame number is needed.
    pub(in crate::video) fn suits(container: &Container) -> bool {
        let has_index = container.name == "avi" || container.fragments.is_some();
        // A local file of these kinds is scanned on opening, which shows at once if it is cut short.
        container.blob.len() > EAGER_SCAN_BYTES
            && container.cut_at.is_none()
            && (container.name == "matroska" || (has_index && container.blob.is_remote()))
    }

    /// `None` if the stream's beginning gives cause for a full scan. `demuxer` is at its first packet.
    pub(in crate::video) fn open(
        container: &Container,
        demuxer: Option<Demuxer>,
    ) -> Result<Option<Self>> {
        let opened = match &container.fragments {
            Some(fragments) => FragmentSeeker::open(container, fragments)?
                .map(|(seeker, head)| (Seeker::Fragments(seeker), head)),
            None => {
                let mut demuxer = match demuxer {
                    Some(demuxer) if !container.blob.is_remote() => demuxer,
                    _ => container.sparse_demuxer()?,
                };
                let head = WindowReader::new(container, &[]).head(&mut demuxer)?;
                head.map(|head| (Seeker::Demuxer(demuxer), head))
            }
        };
        let Some((seeker, Window { track: head, has_headers, .. })) = opened else {
            return Ok(None);
        };
        // A palette may change anywhere, and only a scan would see it.
        if !head.packets.state.palettes.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self { seeker, head, has_seen_headers: has_headers }))
    }

    /// An index that is complete from the key frame before `ticks` to the first frame after them.
    pub(in crate::video) fn around(
        &mut self,
        container: &Container,
        ticks: Range<i64>,
    ) -> Result<Option<Track>> {
        let headers = self.head.packets.extras(self.head.start(), true).headers;
        let mut reader = WindowReader::new(container, headers);
        reader.needs_headers = self.has_seen_headers;
        let window = match &mut self.seeker {
            Seeker::Demuxer(demuxer) => reader.around(demuxer, &ticks)?,
            Seeker::Fragments(seeker) => seeker.around(reader, &ticks)?,
        };
        let Some(window) = window else { return Ok(None) };
        self.has_seen_headers |= window.has_headers;
        Ok(Some(window.track))
    }

    /// The ticks at which the first frame begins and the last one ends.
    pub(in crate::video) fn extent(&mut self, container: &Container) -> Result<Option<Range<i64>>> {
        let tail = self.tail(container)?;
        Ok(tail.map(|tail| self.head.timeline.pts(0)..tail.timeline.pts(tail.len())))
    }

    /// The number of frames a second, or `None` if only a scan can tell it.
    ///
    /// An AVI may state a multiple of it, and a fragmented MP4 states only that of its first fragment.
    /// So for these it has to be borne out by the last GOP.
    pub(in crate::video) fn frame_rate(&mut self, container: &Container) -> Result<Option<f64>> {
        let stated = container.stream.frame_rate;
        if container.name == "matroska" {
            return Ok(stated);
        }
        let Some(tail) = self.tail(container)? else { return Ok(None) };
        let ticks = Vec::from_iter((0..tail.len()).map(|frame| tail.timeline.pts(frame)));
        let steps = Vec::from_iter(ticks.array_windows().map(|[tick, next]| next - tick));
        let clock = tail.timeline.clock;
        // Times are rounded to ticks, which changes a step by less than one.
        let fits = |rate: &f64| {
            let is_near =
                |step: &i64| (clock.seconds(*step) - 1.0 / rate).abs() < 0.99 * clock.seconds(1);
            steps.iter().all(is_near)
        };
        let found =
            steps.first().filter(|step| **step > 0 && steps.iter().all(|other| other == *step));
        let found = found.map(|step| 1.0 / clock.seconds(*step));
        Ok(stated.filter(fits).or(found.filter(|_| container.name == "avi")))
    }

    /// The window of the last frame.
    fn tail(&mut self, container: &Container) -> Result<Option<Track>> {
        const AFTER_ALL: i64 = 1 << 60;
        self.around(container, AFTER_ALL..AFTER_ALL)
    }
}
