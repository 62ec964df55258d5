//! From the times that scanned packets carry, or lack, to one time for each frame.

use super::order::Scanned;
use super::{LOST, Timeline};
use crate::media::Clock;

/// MPEG clocks count in 33 bits.
const WRAP: i64 = 1 << 33;
/// A longer step is a cut in the clock, as FFmpeg's own tools have it.
const LONGEST_STEP_SECONDS: f64 = 10.0;
/// How many packets from a loss a gap in time is still put down to it.
const LOSS_REACH: usize = 20;
/// Bounds the frames that a damaged time can make up.
const MAX_LOST_FRAMES: usize = 1 << 20;

pub(super) struct Times {
    clock: Clock,
    /// One frame at the stated rate, for where the packets say nothing.
    nominal_step: i64,
}

impl Times {
    pub(super) fn new(clock: Clock, frame_rate: f64) -> Self {
        Self { clock, nominal_step: clock.ticks(1.0 / frame_rate).clamp(1, 1 << 34) }
    }

    /// The median of the steps forward.
    fn usual_step(&self, ticks: &[i64]) -> i64 {
        let mut steps: Vec<i64> =
            ticks.windows(2).map(|pair| pair[1] - pair[0]).filter(|step| *step > 0).collect();
        match steps.len() {
            0 => self.nominal_step,
            count => *steps.select_nth_unstable((count - 1) / 2).1,
        }
    }

    /// Makes a clock that wraps, or starts over where streams were joined, run on.
    /// A gap in it where the packet counter skipped too is a loss.
    pub(super) fn mend_jumps(&self, scanned: &mut [Scanned]) {
        let decoding: Vec<i64> =
            scanned.iter().filter_map(|packet| packet.dts.or(packet.pts)).collect();
        let step = self.usual_step(&decoding).min(WRAP);
        let longest = self.clock.ticks(LONGEST_STEP_SECONDS).max(4 * step);
        let nearest = |ticks: i64| (ticks + WRAP / 2).rem_euclid(WRAP) - WRAP / 2;
        // The last decoding time, as stored and as mended, and the latest time shown.
        let mut state: Option<(i64, i64, i64)> = None;
        let mut since_skip = usize::MAX;
        for packet in scanned {
            since_skip = if packet.near_skip { 0 } else { since_skip.saturating_add(1) };
            let Some(pts) = packet.pts else { continue };
            let stored = packet.dts.unwrap_or(pts);
            let delay = nearest(pts - stored);
            let (before, mended_before, latest) = state.unwrap_or((stored, stored, stored));
            let advance = nearest(stored - before);
            let runs_on = advance.abs() <= longest && (advance >= 0 || !packet.traits.is_entry());
            packet.after_loss |= runs_on && since_skip <= 3 && advance > step + step / 2;
            let mended = if runs_on { mended_before + advance } else { latest + step - delay };
            (packet.dts, packet.pts) = (Some(mended), Some(mended + delay));
            state = Some((stored, mended, latest.max(mended + delay)));
        }
    }

    /// Times the frames. Those lost to damage are put back in, so that the rest keep their numbers.
    pub(super) fn assign(
        &self,
        scanned: &[Scanned],
        frames: &mut Vec<u32>,
        lost_until: Option<f64>,
    ) -> Timeline {
        let shown = || frames.iter().map(|packet| &scanned[*packet as usize]);
        let all = |time: fn(&Scanned) -> Option<i64>| shown().map(time).collect::<Option<Vec<_>>>();
        let mut ticks = all(|packet| packet.pts)
            .or_else(|| all(|packet| packet.dts))
            .unwrap_or_else(|| self.fill(shown()));
        ticks.sort_unstable();
        let step = self.usual_step(&ticks);
        let last_duration = shown().next_back().and_then(|packet| packet.duration).unwrap_or(step);
        let mut end = ticks[ticks.len() - 1] + last_duration;

        let losses: Vec<usize> =
            (0..scanned.len()).filter(|packet| scanned[*packet].after_loss).collect();
        if losses.is_empty() && lost_until.is_none() {
            return Timeline::new(ticks, end, self.clock);
        }
        // Rounded ticks make the median too coarse to count a long gap with.
        let regular: Vec<i64> = ticks
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .filter(|gap| gap / 3 * 2 < step)
            .collect();
        let step =
            (regular.iter().sum::<i64>() as f64 / regular.len() as f64).max(step as f64 / 2.0);
        end = lost_until.map_or(end, |seconds| end.max(self.clock.ticks(seconds)));
        let (found, found_ticks) = (std::mem::take(frames), std::mem::take(&mut ticks));
        for (place, (&packet, &tick)) in found.iter().zip(&found_ticks).enumerate() {
            let nearest = losses.partition_point(|loss| loss + LOSS_REACH < packet as usize);
            let near_loss =
                losses.get(nearest).is_some_and(|loss| *loss <= packet as usize + LOSS_REACH);
            let near_lost_end =
                lost_until.is_some() && packet as usize + LOSS_REACH >= scanned.len();
            let gap = found_ticks.get(place + 1).unwrap_or(&end) - tick;
            let slots =
                if near_loss || near_lost_end { (gap as f64 / step).round() as usize } else { 1 };
            let slots = slots.min(MAX_LOST_FRAMES.saturating_sub(frames.len() - place)).max(1);
            frames.extend((0..slots).map(|slot| if slot == 0 { packet } else { LOST }));
            ticks.extend((0..slots as i64).map(|slot| tick + gap / slots as i64 * slot));
        }
        Timeline::new(ticks, end, self.clock)
    }

    /// Counts on from the frames that have a time, for those that have none.
    fn fill<'a>(&self, shown: impl Iterator<Item = &'a Scanned> + Clone) -> Vec<i64> {
        let known: Vec<(i64, i64)> =
            shown.clone().zip(0..).filter_map(|(p, place)| Some((place, p.pts?))).collect();
        let mut steps: Vec<i64> = known
            .windows(2)
            .map(|pair| (pair[1].1 - pair[0].1) / (pair[1].0 - pair[0].0))
            .collect();
        steps.sort_unstable();
        let step = steps
            .get(steps.len() / 2)
            .copied()
            .filter(|step| (1..WRAP).contains(step))
            .unwrap_or(self.nominal_step);
        let mut next = known.first().map_or(0, |(place, pts)| pts - place * step);
        let time = |packet: &Scanned| {
            let tick = packet.pts.unwrap_or(next);
            next = tick + packet.duration.filter(|_| known.is_empty()).unwrap_or(step);
            tick
        };
        shown.map(time).collect()
    }
}
