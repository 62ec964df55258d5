//! What to try when the decoding of a GOP fails.
//!
//! The fast way trusts the packets' headers and the index, and either may be wrong in a file that
//! plays well. So a [`Fault`] does not prove damage until the slower ways of [`Retry`] have failed
//! too. Each [`Attempt`] decodes the GOP afresh.

use std::fmt;

use crate::base::Error;

/// Why an attempt failed.
pub(super) enum Fault {
    /// No other way of decoding can help: a read failed, a limit was passed, or the user cancelled.
    Fatal(Error),
    /// Decoding cannot begin where the index says that it can.
    FalseEntry,
    /// The stream is damaged at a packet that a wanted picture may depend on.
    Damage { packet: usize, why: String },
    /// A picture is missing or out of order, with no sign of damage.
    Mismatch,
    /// The headers of the packets belie the tables that the index was made from.
    FalseTables,
    /// A search has found other headers for the entry than the session began with.
    OtherHeaders,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fatal(error) => error.fmt(f),
            Self::FalseEntry => f.write_str("decoding cannot begin at a key frame of the index"),
            Self::Damage { packet, why } => write!(f, "at packet {packet}, {why}"),
            Self::Mismatch => f.write_str("a picture is missing or out of order"),
            Self::FalseTables => f.write_str("its packets are not what the sample tables say"),
            Self::OtherHeaders => f.write_str("the codec's headers have changed before it"),
        }
    }
}

/// The ways to decode a GOP, from the fastest to the most careful.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Retry {
    /// Leaves out the packets that no wanted picture needs, and may use several threads.
    Fast,
    /// Sends every packet, without the side messages that a strict decoder may reject. It uses one
    /// thread, so that damage is reported at the packet that has it.
    AllPackets,
    /// As `AllPackets`, but from the key frame before, in case the GOP refers to pictures there.
    EarlierKeyFrame,
}

impl Retry {
    fn next(self) -> Option<Self> {
        match self {
            Self::Fast => Some(Self::AllPackets),
            Self::AllPackets => Some(Self::EarlierKeyFrame),
            Self::EarlierKeyFrame => None,
        }
    }
}

/// Where a session begins, and how it decodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Attempt {
    pub(super) retry: Retry,
    pub(super) entry: usize,
    pub(super) threads: usize,
}

impl Attempt {
    pub(super) fn first(entry: usize, threads: usize) -> Self {
        Self { retry: Retry::Fast, entry, threads }
    }

    /// What to try after this attempt met `fault`, if anything is left.
    ///
    /// `earlier_entry` is the entry before this attempt's. `began_clean` says that nothing before
    /// this attempt's entry can matter.
    pub(super) fn after(
        self,
        fault: &Fault,
        earlier_entry: Option<usize>,
        began_clean: bool,
    ) -> Option<Self> {
        match (fault, earlier_entry) {
            (Fault::Fatal(_) | Fault::FalseTables, _) => return None,
            // Each search is made once, so this does not go on.
            (Fault::OtherHeaders, _) => return Some(self),
            // Only the starting point was wrong, so this repeats until an entry is a true one.
            (Fault::FalseEntry, Some(entry)) => return Some(Self { entry, ..self }),
            _ => {}
        }
        let retry = self.retry.next()?;
        let entry = match retry {
            Retry::Fast | Retry::AllPackets => self.entry,
            Retry::EarlierKeyFrame if began_clean => return None,
            Retry::EarlierKeyFrame => earlier_entry?,
        };
        Some(Self { retry, entry, threads: 1 })
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from packet {}", self.entry)?;
        if self.retry != Retry::Fast {
            f.write_str(", with every packet and on one thread")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Retry::{AllPackets, EarlierKeyFrame, Fast};
    use super::*;

    /// The retry, entry and threads of each attempt, if all meet `fault`. Every tenth packet is an
    /// entry, and the first attempt has four threads.
    fn ladder(entry: usize, fault: &Fault, began_clean: bool) -> Vec<(Retry, usize, usize)> {
        let mut attempts = Vec::new();
        let mut next = Some(Attempt::first(entry, 4));
        while let Some(attempt) = next {
            attempts.push((attempt.retry, attempt.entry, attempt.threads));
            assert!(attempts.len() < 10, "the ladder does not end: {attempts:?}");
            next = attempt.after(fault, attempt.entry.checked_sub(10), began_clean);
        }
        attempts
    }

    fn damage_and_mismatch() -> [Fault; 2] {
        [Fault::Damage { packet: 33, why: "a packet is missing".into() }, Fault::Mismatch]
    }

    #[test]
    fn an_open_gop_is_retried_with_all_packets_and_then_from_one_key_frame_earlier() {
        for fault in damage_and_mismatch() {
            assert_eq!(
                ladder(30, &fault, false),
                [(Fast, 30, 4), (AllPackets, 30, 1), (EarlierKeyFrame, 20, 1)]
            );
        }
    }

    #[test]
    fn no_earlier_key_frame_is_tried_for_a_closed_gop_or_the_first() {
        for fault in damage_and_mismatch() {
            assert_eq!(ladder(30, &fault, true), [(Fast, 30, 4), (AllPackets, 30, 1)]);
            assert_eq!(ladder(0, &fault, false), [(Fast, 0, 4), (AllPackets, 0, 1)]);
        }
    }

    #[test]
    fn false_entries_lead_back_to_the_first_before_decoding_slows_down() {
        for began_clean in [false, true] {
            assert_eq!(
                ladder(20, &Fault::FalseEntry, began_clean),
                [(Fast, 20, 4), (Fast, 10, 4), (Fast, 0, 4), (AllPackets, 0, 1)]
            );
        }
        let last = Attempt { retry: EarlierKeyFrame, entry: 20, threads: 1 };
        let next = last.after(&Fault::FalseEntry, Some(10), false);
        assert_eq!(next, Some(Attempt { entry: 10, ..last }));
    }

    #[test]
    fn a_fatal_fault_is_not_retried() {
        let fault = Fault::Fatal(Error::invalid("the frame is too large"));
        assert_eq!(ladder(30, &fault, false), [(Fast, 30, 4)]);
    }
}
