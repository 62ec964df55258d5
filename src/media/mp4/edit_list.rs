//! A track's edit list (8.6.6), which says what part of its media is shown, and when.
//!
//! Muxers write one edit to hide a codec's delay or a cut, perhaps after an empty edit for a late
//! start. Those two forms are read here. Any other list is left to FFmpeg's demuxer.

use std::ops::Range;

use super::boxes::{Mp4Box, join_words};
use super::movie::Movie;

/// The `media_time` of an empty edit, which is a pause.
pub(super) const EMPTY_EDIT: i64 = -1;
/// A `media_rate_integer` of 1 and a `media_rate_fraction` of 0.
pub(super) const NORMAL_RATE: u32 = 1 << 16;
/// Times stay below this, which leaves room for their sums.
const TICKS_LIMIT: i64 = 1 << 60;

pub(super) struct Edit {
    /// In the movie's timescale.
    pub(super) segment_duration: u64,
    /// In the track's timescale.
    pub(super) media_time: i64,
    pub(super) media_rate: u32,
}

/// What an edit list does to a track's times, in the track's timescale.
pub(super) struct EditEffect {
    /// What to add to each composition time.
    pub(super) shift: i64,
    /// The sums that are shown.
    pub(super) shown: Range<i64>,
}

impl EditEffect {
    const NONE: Self = Self { shift: 0, shown: i64::MIN..i64::MAX };

    /// `None` if the list is of another form, or is malformed.
    pub(super) fn read(movie: &Movie, track: &Mp4Box, timescale: u32) -> Option<Self> {
        let Some(elst) = track.child(b"edts").and_then(|edts| edts.child(b"elst")) else {
            return Some(Self::NONE);
        };
        let edits = read_edits(&elst)?;
        let (pause, edit) = match &edits[..] {
            [] => return Some(Self::NONE),
            [edit] => (0, edit),
            [empty, edit] if empty.media_time == EMPTY_EDIT => (empty.segment_duration, edit),
            _ => return None,
        };
        if edit.media_rate != NORMAL_RATE || !(0..TICKS_LIMIT).contains(&edit.media_time) {
            return None;
        }
        let movie_timescale = movie.root().child(b"mvhd")?.field_after_dates()?;
        let pause = rescale(pause, movie_timescale, timescale)?;
        let duration = rescale(edit.segment_duration, movie_timescale, timescale)?;
        if duration == 0 {
            return None;
        }
        Some(Self { shift: pause - edit.media_time, shown: pause..pause + duration })
    }
}

pub(super) fn read_edits(elst: &Mp4Box) -> Option<Vec<Edit>> {
    let mut edits = Vec::new();
    if elst.has_wide_times() {
        for [duration_high, duration_low, time_high, time_low, media_rate] in elst.entries()? {
            edits.push(Edit {
                segment_duration: join_words(duration_high, duration_low),
                media_time: join_words(time_high, time_low) as i64,
                media_rate,
            });
        }
    } else {
        for [segment_duration, media_time, media_rate] in elst.entries()? {
            edits.push(Edit {
                segment_duration: segment_duration.into(),
                media_time: (media_time as i32).into(),
                media_rate,
            });
        }
    }
    Some(edits)
}

/// A duration in another timescale, to the nearest tick.
fn rescale(ticks: u64, from: u32, to: u32) -> Option<i64> {
    let from = u128::from(from);
    let rounded = (u128::from(ticks) * u128::from(to) + from / 2).checked_div(from)?;
    if rounded < TICKS_LIMIT as u128 { Some(rounded as i64) } else { None }
}
