//! Where decoded frames go.
//!
//! Clips ask for frames in any order and with repeats, and their outputs have one slot for each.
//! Decoding wants them sorted and distinct, so each distinct frame carries all of its slots along.

use crate::video::convert::Slot;

/// A wanted frame, and each slot of the output that it fills.
pub(in crate::video) struct Target<'a> {
    pub(super) frame: usize,
    /// Empty if the frame is decoded only to see that it can be.
    pub(super) slots: Vec<Slot<'a>>,
}

impl<'a> Target<'a> {
    /// Sorts by frame, and merges repeats.
    pub(in crate::video) fn sorted(mut wanted: Vec<(usize, Option<Slot<'a>>)>) -> Vec<Self> {
        wanted.sort_by_key(|(frame, _)| *frame);
        let mut targets = Vec::with_capacity(wanted.len());
        for (frame, slot) in wanted {
            Self::append(&mut targets, frame, slot);
        }
        targets
    }

    /// Adds a frame that is no earlier than those in `targets`.
    pub(in crate::video) fn append(targets: &mut Vec<Self>, frame: usize, slot: Option<Slot<'a>>) {
        match targets.last_mut() {
            Some(last) if last.frame == frame => last.slots.extend(slot),
            _ => targets.push(Self { frame, slots: Vec::from_iter(slot) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::media::Size;
    use crate::video::{OutputSpec, PixelFormat};

    /// Each target's frame, with its number of slots.
    fn outline(targets: &[Target]) -> Vec<(usize, usize)> {
        targets.iter().map(|target| (target.frame, target.slots.len())).collect()
    }

    #[test]
    fn frames_are_sorted_and_merged_but_fill_the_output_in_the_order_asked() {
        let mut out = [0; 10];
        let spec = OutputSpec::whole(Size { width: 2, height: 1 }, PixelFormat::Gray8);
        let slots = spec.slots(&mut out).into_iter().map(Some);
        let targets = Target::sorted([9, 4, 9, 30, 9].into_iter().zip(slots).collect());
        assert_eq!(outline(&targets), [(4, 1), (9, 3), (30, 1)]);
        for target in targets {
            for slot in target.slots {
                slot.parts[0].fill(target.frame as u8);
            }
        }
        assert_eq!(out, [9, 9, 4, 4, 9, 9, 30, 30, 9, 9]);
    }

    #[test]
    fn an_empty_output_gives_targets_with_no_slots() {
        let targets = Target::sorted(vec![(2, None), (1, None), (2, None)]);
        assert_eq!(outline(&targets), [(1, 0), (2, 0)]);
    }
}
