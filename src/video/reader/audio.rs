//! The sound of a video, on the clock of its frames.
//!
//! A stream of sound is indexed once for all the readers of one container. Each call then lays a
//! window on it, from the reader's first frame to the end of its last.

use std::sync::Arc;

use super::VideoReader;
use crate::audio::{AudioOptions, AudioReader, AudioTrack};
use crate::base::{ForkMutex, Result};
use crate::media::{StreamKind, unwrapped_seconds};
use crate::storage::Context;
use crate::video::index::Track;

/// Sound is stored within this long of its pictures.
const MAX_LEAD_SECONDS: f64 = 2.0;

/// The streams of sound that have been indexed, by the `stream` option that chose each.
#[derive(Default)]
pub(super) struct SoundTracks(ForkMutex<Vec<(Option<usize>, Arc<AudioTrack>)>>);

impl VideoReader {
    /// The sound that is heard during these frames, or `None` if the file has no sound.
    ///
    /// Its sample 0 lies at frame 0, and it lasts as long as the frames do. It is silent wherever
    /// the track has nothing. Unless `options` have a context, it has the video's.
    pub fn audio(&self, options: &AudioOptions) -> Result<Option<AudioReader>> {
        options.check()?;
        if !self.container.streams.iter().any(|stream| stream.is(StreamKind::Audio)) {
            return Ok(None);
        }
        let context = options.context.as_ref().unwrap_or(&self.options.context);
        let track = self.sound_track(options.stream, context)?;
        let (clock, ticks) = (self.clock(), self.pts_range()?);
        let (start, duration) =
            (clock.seconds(ticks.start), clock.seconds(ticks.end - ticks.start));
        Ok(Some(AudioReader::during(track, start, duration, options, context)))
    }

    fn sound_track(&self, stream: Option<usize>, context: &Context) -> Result<Arc<AudioTrack>> {
        let mut known = self.findings.sound.0.lock_or_cancel(context.cancel())?;
        if let Some((_, track)) = known.iter().find(|(chosen_by, _)| *chosen_by == stream) {
            return Ok(track.clone());
        }
        let mut track = AudioTrack::open(self.blob(), stream, context)?;
        if track.clock_may_jump() {
            let anchors = Anchors::of(self.track()?);
            track.follow(|offset, stored| anchors.mend(offset, stored));
        }
        let track = Arc::new(track);
        known.push((stream, track.clone()));
        Ok(track)
    }
}

/// A key frame, with its time as it is stored and as the index has mended it.
struct Anchor {
    offset: u64,
    stored: f64,
    mended: f64,
}

impl Anchor {
    /// The mended time of a stored one, if the clock has not been cut in between.
    fn mend(&self, stored: f64) -> f64 {
        self.mended + unwrapped_seconds(stored - self.stored)
    }
}

/// The key frames of a stream whose clock may wrap, or start over where files were joined.
struct Anchors(Vec<Anchor>);

impl Anchors {
    fn of(track: &Track) -> Self {
        let seconds = |ticks| track.timeline.clock.seconds(ticks);
        let mut anchors = Vec::new();
        for frame in 0..track.len() {
            if let Some(packet) = track.packet_of(frame)
                && track.is_key_frame(frame)
                && let Some(offset) = track.packets.offset(packet)
                && let Some(pts) = track.packets.pts(packet)
            {
                let mended = seconds(track.timeline.pts(frame));
                anchors.push(Anchor { offset, stored: seconds(pts), mended });
            }
        }
        Self(anchors)
    }

    /// Times sound by the key frame before it in the file. If that puts it far from its neighbours,
    /// it is from beyond a cut that the pictures have yet to make, and goes by the next key frame.
    fn mend(&self, offset: u64, stored: f64) -> f64 {
        let next = self.0.partition_point(|anchor| anchor.offset <= offset);
        match (self.0[..next].last(), self.0.get(next)) {
            (Some(before), Some(after)) => {
                let near = before.mended - MAX_LEAD_SECONDS..after.mended + MAX_LEAD_SECONDS;
                let seconds = before.mend(stored);
                if near.contains(&seconds) { seconds } else { after.mend(stored) }
            }
            (Some(only), None) | (None, Some(only)) => only.mend(stored),
            (None, None) => stored,
        }
    }
}
