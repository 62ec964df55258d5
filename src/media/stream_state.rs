//! What a decoder would have gathered on its way to a packet.
//!
//! Codec headers and palettes stay in force until others replace them. A decoder that begins in
//! mid-stream has missed them, so each change is noted by the number of its packet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use super::ffmpeg::PacketExtras;

/// The codec's headers, from each packet at which they change.
pub(crate) type HeaderChanges = BTreeMap<usize, Vec<u8>>;

#[derive(Default)]
pub(crate) struct StreamState {
    pub(crate) headers: HeaderChanges,
    /// What later and ever wider searches of the packets have found in place of `headers`.
    pub(crate) found_later: Box<[OnceLock<HeaderChanges>; 2]>,
    /// Where the container changes the headers, so that no packet carries them.
    pub(crate) outside_headers: BTreeSet<usize>,
    pub(crate) palettes: BTreeMap<usize, Vec<u8>>,
}

impl StreamState {
    /// All the changes that are known by now.
    pub(crate) fn headers_in_force(&self) -> &HeaderChanges {
        self.found_later.iter().rev().find_map(OnceLock::get).unwrap_or(&self.headers)
    }

    /// All that is in force at a packet, for a decoder that begins there.
    pub(super) fn at_start(&self, packet: usize, is_key: bool) -> PacketExtras<'_> {
        PacketExtras {
            headers: latest(self.headers_in_force(), packet).unwrap_or_default(),
            palette: latest(&self.palettes, packet),
            is_key,
        }
    }

    /// What changes at a packet and is not in its bytes, for a decoder that had the one before.
    pub(super) fn changes(&self, packet: usize, is_key: bool) -> PacketExtras<'_> {
        let mut headers: &[u8] = &[];
        if self.outside_headers.contains(&packet) {
            headers = latest(&self.headers, packet).unwrap_or_default();
        }
        PacketExtras { headers, palette: self.palettes.get(&packet).map(Vec::as_slice), is_key }
    }
}

fn latest(changes: &BTreeMap<usize, Vec<u8>>, packet: usize) -> Option<&[u8]> {
    let (_, bytes) = changes.range(..=packet).next_back()?;
    Some(bytes)
}
