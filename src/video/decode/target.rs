//! Where decoded frames go.
//!
//! A caller asks for frames in any order and with repeats, and its output has one slot for each.
//! Decoding wants them sorted and distinct, so each distinct frame carries all of its slots along.

/// A wanted frame, and each slot of the output that it fills.
pub(in crate::video) struct Target<'a> {
    pub(super) frame: usize,
    /// Empty if the frame is decoded only to see that it can be.
    pub(super) slots: Vec<&'a mut [u8]>,
}

impl<'a> Target<'a> {
    /// Pairs each frame with the next `frame_bytes` of `out`, sorts by frame, and merges repeats.
    pub(in crate::video) fn sorted(
        frames: impl Iterator<Item = usize>,
        out: &'a mut [u8],
        frame_bytes: usize,
    ) -> Vec<Self> {
        let mut slots = out.chunks_mut(frame_bytes);
        let mut wanted: Vec<_> = frames.map(|frame| (frame, slots.next())).collect();
        wanted.sort_by_key(|(frame, _)| *frame);
        let mut targets = Vec::with_capacity(wanted.len());
        for (frame, slot) in wanted {
            Self::append(&mut targets, frame, slot);
        }
        targets
    }

    /// Adds a frame that is no earlier than those in `targets`.
    pub(in crate::video) fn append(
        targets: &mut Vec<Self>,
        frame: usize,
        slot: Option<&'a mut [u8]>,
    ) {
        match targets.last_mut() {
            Some(last) if last.frame == frame => last.slots.extend(slot),
            _ => targets.push(Self { frame, slots: Vec::from_iter(slot) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each target's frame, with its number of slots.
    fn outline(targets: &[Target]) -> Vec<(usize, usize)> {
        targets.iter().map(|target| (target.frame, target.slots.len())).collect()
    }

    #[test]
    fn frames_are_sorted_and_merged_but_fill_the_output_in_the_order_asked() {
        let mut out = [0; 10];
        let targets = Target::sorted([9, 4, 9, 30, 9].into_iter(), &mut out, 2);
        assert_eq!(outline(&targets), [(4, 1), (9, 3), (30, 1)]);
        for target in targets {
            for slot in target.slots {
                slot.fill(target.frame as u8);
            }
        }
        assert_eq!(out, [9, 9, 4, 4, 9, 9, 30, 30, 9, 9]);
    }

    #[test]
    fn an_empty_output_gives_targets_with_no_slots() {
        let targets = Target::sorted([2, 1, 2].into_iter(), &mut [], 2);
        assert_eq!(outline(&targets), [(1, 0), (2, 0)]);
    }
}
