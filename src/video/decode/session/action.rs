//! Which packets the decoder has to see.
//!
//! Most of the speed of a sparse read comes from not decoding pictures that nothing refers to. A
//! packet is left out only if its own headers prove that no wanted picture depends on it. These
//! rules are pure functions of those headers and of the packet's [`Demand`].

use crate::video::bitstream::PacketInfo;

/// What to do with a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Decode it, and expect its picture.
    Send,
    /// Send only its first `needed_bytes`, which later packets rely on. It gives no picture.
    HeadersOnly,
    /// Leave it out.
    Skip,
}

/// Whether the wanted pictures can depend on a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// They can, or nothing proves that they cannot.
    Needed,
    /// They cannot, so even damage to it does them no harm.
    Unneeded,
}

/// What the read in progress asks of one packet.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    /// The session begins at it.
    pub(super) is_entry: bool,
    /// Its picture is one of those asked for.
    pub(super) is_wanted: bool,
    /// It is shown after the wanted pictures, and the session is kept for a read that may want it.
    pub(super) may_be_wanted_next: bool,
    /// It must not be left out, whatever its headers say.
    pub(super) must_send: bool,
    /// The highest temporal layer among the pictures that may yet be asked for.
    pub(super) needed_layer: u8,
}

pub(super) fn role(info: &PacketInfo, demand: Demand) -> Role {
    // The headers of a damaged packet prove nothing.
    if demand.is_entry || demand.is_wanted || info.damaged {
        return Role::Needed;
    }
    // A picture refers only to its own and lower layers, and only higher ones refer to a disposable one.
    let is_above = info.layer > demand.needed_layer;
    let is_disposable = info.layer == demand.needed_layer && info.disposable;
    if is_above || is_disposable { Role::Unneeded } else { Role::Needed }
}

pub(super) fn action(info: &PacketInfo, demand: Demand) -> Action {
    if role(info, demand) == Role::Needed || demand.may_be_wanted_next || demand.must_send {
        Action::Send
    } else if info.needed_bytes > 0 {
        Action::HeadersOnly
    } else {
        Action::Skip
    }
}

#[cfg(test)]
mod tests {
    use super::Action::{HeadersOnly, Send, Skip};
    use super::Role::{Needed, Unneeded};
    use super::*;

    #[test]
    fn a_packet_is_left_out_only_when_its_headers_prove_that_nothing_wanted_needs_it() {
        let reference = PacketInfo::default();
        let disposable = PacketInfo { disposable: true, ..reference };
        let upper = PacketInfo { layer: 1, ..reference };
        let with_headers = |info| PacketInfo { needed_bytes: 20, ..info };
        let damaged = |info| PacketInfo { damaged: true, ..info };

        let unwanted = Demand::default();
        let wanted = Demand { is_wanted: true, ..unwanted };
        let entry = Demand { is_entry: true, ..unwanted };
        let wanted_next = Demand { may_be_wanted_next: true, ..unwanted };
        let forced = Demand { must_send: true, ..unwanted };
        let below_wanted = Demand { needed_layer: 1, ..unwanted };

        let table = [
            (reference, unwanted, Needed, Send),
            (with_headers(reference), unwanted, Needed, Send),
            (disposable, unwanted, Unneeded, Skip),
            (with_headers(disposable), unwanted, Unneeded, HeadersOnly),
            (damaged(disposable), unwanted, Needed, Send),
            (disposable, wanted, Needed, Send),
            (disposable, entry, Needed, Send),
            (disposable, wanted_next, Unneeded, Send),
            (disposable, forced, Unneeded, Send),
            (with_headers(disposable), forced, Unneeded, Send),
            // Temporal layers.
            (upper, unwanted, Unneeded, Skip),
            (with_headers(upper), unwanted, Unneeded, HeadersOnly),
            (damaged(upper), unwanted, Needed, Send),
            (upper, wanted, Needed, Send),
            (upper, below_wanted, Needed, Send),
            (PacketInfo { disposable: true, ..upper }, below_wanted, Unneeded, Skip),
            (disposable, below_wanted, Needed, Send),
        ];
        for (info, demand, expected_role, expected_action) in table {
            assert_eq!(
                (role(&info, demand), action(&info, demand)),
                (expected_role, expected_action),
                "{info:?} with {demand:?}"
            );
        }
    }
}
