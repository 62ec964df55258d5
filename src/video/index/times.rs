//! From the times that scanned packets carry, or lack, to one time for each frame.
//!
//! The order of the frames is settled elsewhere. Here they get the stream's times in rising order:
//! the presentation times if every frame has one, else the decoding times, else a count at the frame
//! rate. A gap in the times near a loss is filled with lost frames, so that those after it keep
//! their numbers. A step is the ticks from one frame or packet to the next.

use super::scanner::ScannedPacket;
use super::{LOST, Timeline};
use crate::media::Clock;

/// MPEG clocks count in 33 bits.
const WRAP: i64 = 1 << 33;
/// A longer step is a cut in the clock, as FFmpeg's own tools have it.
const MAX_STEP_SECONDS: f64 = 10.0;
/// Reordering puts no time this many steps back.
const MAX_STEPS_BACK: i64 = 32;
/// How many packets after a skip of the continuity counter a gap in time is taken for a loss.
const SKIP_REACH: usize = 3;
/// How many packets from a loss a gap in time is still put down to it.
const LOSS_REACH: usize = 20;
/// Keeps the sums of damaged times from overflowing.
const MAX_SHIFT: i64 = 1 << 60;
/// Bounds the frames that a damaged time can make up.
const MAX_LOST_FRAMES: usize = 1 << 20;

pub(super) struct FrameTimer {
    clock: Clock,
    /// One frame at the stated rate, for where the packets say nothing.
    nominal_step: i64,
}

/// Where a clock that is being mended stands after a packet.
#[derive(Clone, Copy)]
struct ClockState {
    stored_dts: i64,
    mended_dts: i64,
    /// The latest mended PTS so far.
    latest_pts: i64,
}

impl FrameTimer {
    pub(super) fn new(clock: Clock, frame_rate: f64) -> Self {
        Self { clock, nominal_step: clock.ticks(1.0 / frame_rate).clamp(1, 1 << 34) }
    }

    /// The median of the steps forward.
    fn median_step(&self, ticks: &[i64]) -> i64 {
        let mut steps: Vec<i64> = steps_of(ticks).filter(|step| *step > 0).collect();
        match steps.len() {
            0 => self.nominal_step,
            count => *steps.select_nth_unstable((count - 1) / 2).1,
        }
    }

    /// Keeps the times rising where the clock wraps, or starts over because streams were joined.
    /// A gap in them where the continuity counter skipped too is marked as a loss.
    pub(super) fn mend_jumps(&self, packets: &mut [ScannedPacket]) {
        let stored: Vec<i64> =
            packets.iter().filter_map(|packet| packet.dts.or(packet.pts)).collect();
        let step = self.median_step(&stored).min(WRAP);
        let max_step = self.clock.ticks(MAX_STEP_SECONDS).max(4 * step);
        let mut state = None;
        let mut since_skip = usize::MAX;
        for packet in packets {
            since_skip = if packet.near_skip { 0 } else { since_skip.saturating_add(1) };
            let Some(pts) = packet.pts else { continue };
            let dts = packet.dts.unwrap_or(pts);
            let before =
                state.unwrap_or(ClockState { stored_dts: dts, mended_dts: dts, latest_pts: dts });
            let delay = unwrapped(pts - dts);
            let advance = unwrapped(dts - before.stored_dts);

            let is_cut = advance.abs() > max_step
                || advance < -MAX_STEPS_BACK * step
                || (advance < 0 && packet.info.is_entry());
            let mended_dts = if is_cut {
                // The packet is shown one step after all that came before.
                before.latest_pts + step - delay
            } else {
                packet.after_loss |= since_skip <= SKIP_REACH && advance > step + step / 2;
                before.mended_dts + advance
            };
            let mended_pts = mended_dts + delay;
            packet.dts = Some(mended_dts);
            packet.pts = Some(mended_pts);
            let latest_pts = before.latest_pts.max(mended_pts);
            state = Some(ClockState { stored_dts: dts, mended_dts, latest_pts });
        }
    }

    /// The same for a container whose clock should never jump, but starts over where a recording
    /// was appended to another. That one is shown from one step after the last frame before it.
    pub(super) fn mend_restarts(&self, packets: &mut [ScannedPacket]) {
        let time_of = |packet: &ScannedPacket| packet.pts.or(packet.dts);
        let mut shift = 0;
        // The stored times of the recording so far, in decoding order, and the latest of them.
        let mut times: Vec<i64> = Vec::new();
        let mut latest = i64::MIN;
        let mut previous_dts = None;
        for number in 0..packets.len() {
            let packet = packets[number];
            if let Some(time) = time_of(&packet)
                && !packet.is_discarded
            {
                // The times of cuts that a muxer has joined overlap a little, and are left alone.
                let goes_back = (packet.is_key || packet.info.is_entry())
                    && time < latest
                    && (time <= times[0]
                        || packet.dts.is_some_and(|dts| Some(dts) < previous_dts)
                        || (latest - time) / MAX_STEPS_BACK > self.nominal_step);
                if goes_back || (packet.after_join && time <= latest) {
                    let leading = packets[number + 1..].iter().take_while(|next| !next.is_key);
                    let leading = leading.take(MAX_STEPS_BACK as usize).filter_map(time_of);
                    let first = leading.fold(time, i64::min);
                    times.sort_unstable();
                    shift = (shift + latest - first + self.median_step(&times)).min(MAX_SHIFT);
                    times.clear();
                    latest = i64::MIN;
                }
                times.push(time);
                latest = latest.max(time);
                previous_dts = packet.dts;
            }
            packets[number].pts = packet.pts.map(|pts| pts + shift);
            packets[number].dts = packet.dts.map(|dts| dts + shift);
        }
    }

    /// Times `frames`, which lists at least one of `packets`, and puts those that were lost back in.
    /// `lost_until` is the stream's length in seconds, if its end is lost.
    pub(super) fn assign(
        &self,
        packets: &[ScannedPacket],
        frames: &mut Vec<u32>,
        lost_until: Option<f64>,
    ) -> Timeline {
        let mut ticks = self.stated_or_counted(packets, frames);
        ticks.sort_unstable();
        let step = self.median_step(&ticks);
        let last = frames.len() - 1;
        let mut end = ticks[last] + packets[frames[last] as usize].duration.unwrap_or(step);

        let mut losses: Vec<usize> =
            (0..packets.len()).filter(|packet| packets[*packet].after_loss).collect();
        if let Some(seconds) = lost_until {
            end = end.max(self.clock.ticks(seconds));
            losses.push(packets.len());
        }
        if !losses.is_empty() {
            let step = mean_step(&ticks, step);
            restore_lost_frames(frames, &mut ticks, end, step, &losses);
        }
        Timeline::new(ticks, end, self.clock)
    }

    /// One tick for each frame, not yet sorted.
    fn stated_or_counted(&self, packets: &[ScannedPacket], frames: &[u32]) -> Vec<i64> {
        let shown = frames.iter().map(|packet| &packets[*packet as usize]);
        if let Some(ticks) = shown.clone().map(|packet| packet.pts).collect() {
            return ticks;
        }
        if let Some(ticks) = shown.clone().map(|packet| packet.dts).collect() {
            return ticks;
        }
        self.count_on(shown)
    }

    /// Counts on from the frames that have a PTS, for those that have none.
    fn count_on<'a>(&self, shown: impl Iterator<Item = &'a ScannedPacket> + Clone) -> Vec<i64> {
        // The number and the PTS of each frame that has one.
        let mut known = Vec::new();
        for (frame, packet) in (0i64..).zip(shown.clone()) {
            if let Some(pts) = packet.pts {
                known.push((frame, pts));
            }
        }
        let mut steps = Vec::new();
        for [(frame, pts), (next_frame, next_pts)] in known.array_windows() {
            steps.push((next_pts - pts) / (next_frame - frame));
        }
        steps.sort_unstable();
        let step = match steps.get(steps.len() / 2) {
            Some(&median @ 1..WRAP) => median,
            _ => self.nominal_step,
        };

        let mut next = match known.first() {
            Some((frame, pts)) => pts - frame * step,
            None => 0,
        };
        let mut ticks = Vec::new();
        for packet in shown {
            let tick = packet.pts.unwrap_or(next);
            let duration = if known.is_empty() { packet.duration.unwrap_or(step) } else { step };
            ticks.push(tick);
            next = tick + duration;
        }
        ticks
    }
}

fn steps_of(ticks: &[i64]) -> impl Iterator<Item = i64> {
    ticks.windows(2).map(|pair| pair[1] - pair[0])
}

/// The shortest way between two readings of a clock that wraps, given their difference.
fn unwrapped(difference: i64) -> i64 {
    (difference + WRAP / 2).rem_euclid(WRAP) - WRAP / 2
}

/// The mean of the steps that are no gaps. Rounded ticks make the `median` too coarse to count a
/// long gap with.
fn mean_step(ticks: &[i64], median: i64) -> f64 {
    let regular: Vec<i64> = steps_of(ticks).filter(|step| step / 3 * 2 < median).collect();
    let mean = regular.iter().sum::<i64>() as f64 / regular.len() as f64;
    mean.max(median as f64 / 2.0)
}

/// Fills each gap near a loss with as many lost frames as fit, evenly spaced. `losses` lists the
/// packets that follow one, in rising order.
fn restore_lost_frames(
    frames: &mut Vec<u32>,
    ticks: &mut Vec<i64>,
    end: i64,
    step: f64,
    losses: &[usize],
) {
    let found_frames = std::mem::take(frames);
    let found_ticks = std::mem::take(ticks);
    for (index, (&packet, &tick)) in found_frames.iter().zip(&found_ticks).enumerate() {
        let gap = found_ticks.get(index + 1).unwrap_or(&end) - tick;
        let mut slots = 1;
        if is_near_loss(packet as usize, losses) {
            let lost_so_far = frames.len() - index;
            let fitting = (gap as f64 / step).round() as usize;
            slots = fitting.min(MAX_LOST_FRAMES.saturating_sub(lost_so_far)).max(1) as i64;
        }
        for slot in 0..slots {
            frames.push(if slot == 0 { packet } else { LOST });
            ticks.push(tick + gap / slots * slot);
        }
    }
}

fn is_near_loss(packet: usize, losses: &[usize]) -> bool {
    let too_early = losses.partition_point(|loss| loss + LOSS_REACH < packet);
    too_early < losses.len() && losses[too_early] <= packet + LOSS_REACH
}

#[cfg(test)]
mod tests {
    use super::{Clock, FrameTimer, LOST, ScannedPacket, WRAP};
    use crate::video::bitstream::RandomAccess;

    /// Milliseconds, at 25 frames a second.
    fn timer() -> FrameTimer {
        FrameTimer::new(Clock::new((1, 1000)), 25.0)
    }

    fn with_pts(times: &[i64]) -> Vec<ScannedPacket> {
        times.iter().map(|pts| ScannedPacket { pts: Some(*pts), ..Default::default() }).collect()
    }

    /// The frames of packets that are shown in turn, and their ticks with that of the end.
    fn assign(packets: &[ScannedPacket], lost_until: Option<f64>) -> (Vec<u32>, Vec<i64>) {
        let mut frames = (0..packets.len() as u32).collect();
        let timeline = timer().assign(packets, &mut frames, lost_until);
        let ticks = (0..=frames.len()).map(|frame| timeline.pts(frame)).collect();
        (frames, ticks)
    }

    fn mended(mut packets: Vec<ScannedPacket>) -> Vec<i64> {
        timer().mend_jumps(&mut packets);
        packets.iter().map(|packet| packet.pts.unwrap()).collect()
    }

    #[test]
    fn frames_take_the_times_in_rising_order_and_the_last_its_own_duration() {
        let mut packets = with_pts(&[0, 30, 10, 20]);
        assert_eq!(assign(&packets, None).1, [0, 10, 20, 30, 40]);
        packets[3].duration = Some(3);
        assert_eq!(assign(&packets, None).1, [0, 10, 20, 30, 33]);
    }

    #[test]
    fn missing_times_come_from_the_dts_or_the_neighbours_or_the_rate() {
        let mut packets = [ScannedPacket::default(); 5];
        assert_eq!(assign(&packets, None).1, [0, 40, 80, 120, 160, 200]);
        packets[0].duration = Some(5);
        assert_eq!(assign(&packets, None).1, [0, 5, 45, 85, 125, 165]);
        (packets[1].pts, packets[3].pts) = (Some(110), Some(130));
        assert_eq!(assign(&packets, None).1, [100, 110, 120, 130, 140, 150]);
        for (packet, dts) in packets.iter_mut().zip([7, 8, 9, 10, 11]) {
            packet.dts = Some(dts);
        }
        assert_eq!(assign(&packets, None).1, [7, 8, 9, 10, 11, 12]);
    }

    #[test]
    fn a_gap_holds_lost_frames_only_near_a_loss() {
        let mut packets = with_pts(&[0, 10, 20, 50, 60]);
        assert_eq!(assign(&packets, None).0, [0, 1, 2, 3, 4]);
        packets[3].after_loss = true;
        let (frames, ticks) = assign(&packets, None);
        assert_eq!(frames, [0, 1, 2, LOST, LOST, 3, 4]);
        assert_eq!(ticks, [0, 10, 20, 30, 40, 50, 60, 70]);

        let times: Vec<i64> = [0].into_iter().chain(3..40).map(|frame| 10 * frame).collect();
        let mut packets = with_pts(&times);
        packets[30].after_loss = true;
        assert!(!assign(&packets, None).0.contains(&LOST));
    }

    #[test]
    fn a_lost_end_is_filled_up_to_the_stated_duration() {
        let (frames, ticks) = assign(&with_pts(&[0, 10, 20]), Some(0.05));
        assert_eq!(frames, [0, 1, 2, LOST, LOST]);
        assert_eq!(ticks, [0, 10, 20, 30, 40, 50]);
    }

    #[test]
    fn a_clock_that_wraps_keeps_rising() {
        let packets = with_pts(&[WRAP - 20, WRAP - 10, 0, 10]);
        assert_eq!(mended(packets), [WRAP - 20, WRAP - 10, WRAP, WRAP + 10]);
    }

    #[test]
    fn a_clock_that_leaps_or_starts_over_at_an_entry_goes_on_by_one_step() {
        assert_eq!(mended(with_pts(&[0, 10, 20, 50_000, 50_010])), [0, 10, 20, 30, 40]);
        let mut joined = with_pts(&[100, 110, 120, 100, 110]);
        assert_eq!(mended(joined.clone()), [100, 110, 120, 100, 110]);
        joined[3].info.entry = RandomAccess::Clean;
        assert_eq!(mended(joined), [100, 110, 120, 130, 140]);
    }

    #[test]
    fn a_recording_that_starts_over_follows_on_and_a_small_overlap_stays() {
        let mended = |times: &[i64], key: usize| {
            let mut packets = with_pts(times);
            packets[key].is_key = true;
            timer().mend_restarts(&mut packets);
            Vec::from_iter(packets.iter().map(|packet| packet.pts.unwrap()))
        };
        assert_eq!(mended(&[0, 20, 10, 0, 20, 10], 3), [0, 20, 10, 30, 50, 40]);
        assert_eq!(mended(&[0, 10, 30, 20, 40], 3), [0, 10, 30, 20, 40]);
        assert_eq!(mended(&[0, 0, 0, 10], 2), [0, 0, 0, 10]);
    }

    #[test]
    fn a_gap_is_a_loss_only_where_the_continuity_counter_skipped() {
        for near_skip in [false, true] {
            let mut packets = with_pts(&[0, 10, 20, 50, 60]);
            packets[2].near_skip = near_skip;
            timer().mend_jumps(&mut packets);
            let losses: Vec<bool> = packets.iter().map(|packet| packet.after_loss).collect();
            assert_eq!(losses, [false, false, false, near_skip, false]);
        }
    }
}
