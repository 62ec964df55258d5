//! Hearing the headers of packets on an index that was made without them.
//!
//! A sparse read decodes too few pictures to notice that they come in another order than the tables
//! state. But the headers of every fetched packet are read anyway, and they tell as much.

use std::collections::VecDeque;

use crate::video::bitstream::PacketInfo;
use crate::video::decode::retry::Fault;
use crate::video::index::{Reach, Track};

/// How many earlier pictures each one is compared with.
const REMEMBERED: usize = 32;

#[derive(Default)]
pub(super) struct Witness {
    /// The order count and the rank of the latest pictures of this GOP.
    recent: VecDeque<(i64, u32)>,
    /// Whether the latest key packet carried the codec's headers.
    key_has_headers: bool,
}

impl Witness {
    /// Takes the packets of a session in turn.
    pub(super) fn hear(
        &mut self,
        track: &Track,
        packet: usize,
        info: &PacketInfo,
    ) -> Result<(), Fault> {
        if track.unread.is_none() {
            return Ok(());
        }
        if info.pictureless {
            return Err(Fault::FalseTables);
        }
        let is_key = track.packets.is_key(packet);
        if is_key {
            self.key_has_headers = info.has_headers;
        }
        // Where key packets carry headers, a change between two of them ends at the second.
        if info.new_headers && info.has_headers && (is_key || !self.key_has_headers) {
            track.doubt_headers(if is_key { Reach::Keys } else { Reach::All });
        }

        // Counts start over where cuts were joined, and mean little across damage.
        let is_unsound = info.damaged || info.after_loss || info.irregular;
        if is_key || is_unsound {
            self.recent.clear();
        }
        let (Some(count), false) = (info.order, is_unsound) else { return Ok(()) };
        let rank = track.rank(packet);
        for &(other_count, other_rank) in &self.recent {
            if count != other_count && (count < other_count) != (rank < other_rank) {
                return Err(Fault::FalseTables);
            }
        }
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back((count, rank));
        Ok(())
    }
}
