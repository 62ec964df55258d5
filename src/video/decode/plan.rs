//! Which packets a batch needs, and what to leave the decoder ready for.

use crate::video::index::Track;

/// Packets that a decoder may need past the last wanted one before it gives that picture out.
const DEFAULT_DELAY: usize = 3;

/// What is likely to be asked of a reader next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccessPattern {
    Once,
    Random,
    Sequential,
}

/// Wanted frames that share the packet at which decoding begins.
pub(super) struct GopRead {
    pub(super) entry: usize,
    /// Their packets, in display order.
    pub(super) packets: Vec<usize>,
    /// The last of those in decoding order.
    pub(super) last: usize,
}

/// How to get the last pictures of a run out of the decoder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// At no cost, but the next run has to begin at an entry.
    Drain,
    /// By sending the packets that follow, fetching this many ahead.
    KeepPlace { ahead: usize },
}

/// Groups frames that are in order. The error is a frame whose packet was lost.
pub(super) fn runs(
    track: &Track,
    frames: impl Iterator<Item = usize>,
) -> Result<Vec<GopRead>, usize> {
    let mut runs: Vec<GopRead> = Vec::new();
    for frame in frames {
        let packet = track.packet_of(frame).ok_or(frame)?;
        let entry = track.entry_for(packet);
        match runs.last_mut().filter(|run| run.entry == entry) {
            Some(run) => {
                run.packets.push(packet);
                run.last = run.last.max(packet);
            }
            None => runs.push(GopRead { entry, packets: vec![packet], last: packet }),
        }
    }
    Ok(runs)
}

pub(super) fn ending(
    track: &Track,
    runs: &[GopRead],
    place: usize,
    access: AccessPattern,
    threads: usize,
) -> Ending {
    let run = &runs[place];
    let keeps = match (runs.get(place + 1), access) {
        // Frame threads would run dry at every GOP.
        (Some(next), _) => next.entry <= run.last + usize::from(threads > 1),
        (None, AccessPattern::Once) => false,
        (None, AccessPattern::Sequential) => return Ending::KeepPlace { ahead: 64 },
        // The chance that the next frame lies later in this GOP, times the packets that it would save.
        (None, AccessPattern::Random) => {
            (track.entry_after(run.last) - run.last) * (run.last - run.entry)
                > DEFAULT_DELAY * track.packets.len()
        }
    };
    if keeps { Ending::KeepPlace { ahead: 2 * DEFAULT_DELAY } } else { Ending::Drain }
}
