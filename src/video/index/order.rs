//! The display order that the headers of packets prove.

use super::gops_keep_apart;
use crate::base::{Limit, Result};
use crate::media::{Container, Packet, StreamState};
use crate::video::bitstream::{Inspector, PacketInfo, RandomAccess, inspector};

/// What the container and the bitstream say about one packet.
pub(super) struct Scanned {
    pub(super) pts: Option<i64>,
    pub(super) dts: Option<i64>,
    pub(super) duration: Option<i64>,
    pub(super) key: bool,
    pub(super) discarded: bool,
    pub(super) after_loss: bool,
    pub(super) near_skip: bool,
    pub(super) traits: PacketInfo,
}

pub(super) struct Scan {
    pub(super) scanned: Vec<Scanned>,
    pub(super) notes: StreamState,
    inspector: Box<dyn Inspector>,
    may_reorder: bool,
    /// All the headers are noted again at each change to one.
    header_bytes: u64,
}

impl Scan {
    /// `headers` are those in force before the first packet, beyond the container's own.
    pub(super) fn new(container: &Container, headers: &[u8]) -> Self {
        let parameters = &container.stream.parameters;
        let mut inspector = inspector(parameters.codec(), parameters.extradata());
        inspector.inspect(headers);
        let notes =
            StreamState { headers: [(0, inspector.headers())].into(), ..StreamState::default() };
        Self { scanned: Vec::new(), notes, inspector, may_reorder: false, header_bytes: 0 }
    }

    pub(super) fn push(&mut self, packet: &Packet, container: &Container) -> Result<()> {
        container.cancel.check()?;
        let number = self.scanned.len();
        let extradata = packet.new_extradata();
        if let Some(extradata) = &extradata {
            self.inspector.configure(extradata);
            self.notes.outside_headers.insert(number);
        }
        let mut traits = self.inspector.inspect(packet.data());
        if traits.new_headers || extradata.is_some() {
            let headers = self.inspector.headers();
            self.header_bytes += headers.len() as u64;
            container.limits.check(
                Limit::HeaderBytes,
                self.header_bytes,
                "the size of the stream's headers",
            )?;
            self.notes.headers.insert(number, headers);
        }
        self.notes.palettes.extend(packet.palette().map(|palette| (number, palette)));
        // What a loss has garbled says nothing about the form of the stream.
        if packet.after_loss || self.scanned.iter().rev().take(3).any(|earlier| earlier.after_loss)
        {
            traits.damaged |= std::mem::take(&mut traits.irregular);
        }
        self.notes.keys.push(packet.is_key());
        self.may_reorder |= self.inspector.may_reorder();
        self.scanned.push(Scanned {
            pts: packet.pts(),
            dts: packet.dts(),
            duration: packet.duration(),
            key: packet.is_key(),
            discarded: packet.is_discarded(),
            after_loss: packet.after_loss,
            near_skip: packet.near_skip,
            traits,
        });
        container.limits.check(Limit::VideoFrames, number as u64 + 1, "the number of frames so far")
    }

    /// The order that the headers prove. With `by_times_only`, only if the container's times agree.
    pub(super) fn order(&self, by_times_only: bool) -> Option<Order> {
        let all = &self.scanned;
        // A damaged key frame still counts, so that the frames after it keep their numbers.
        let is_entry =
            |packet: &Scanned| packet.traits.is_entry() || (packet.key && packet.traits.damaged);
        let start =
            all.iter().position(is_entry).filter(|_| !all.iter().all(|p| p.traits.damaged))?;
        if all[..start].iter().any(|packet| packet.key)
            || all[start..].iter().any(|p| p.traits.irregular)
        {
            return None;
        }
        let numbers = start as u32..all.len() as u32;
        let pictures: Vec<u32> =
            numbers.clone().filter(|packet| !all[*packet as usize].traits.hidden).collect();
        let sorted_by = |key: fn(&Scanned) -> Option<i64>| {
            let keyed = pictures.iter().map(|packet| Some((key(&all[*packet as usize])?, *packet)));
            let mut keyed = keyed.collect::<Option<Vec<_>>>()?;
            keyed.sort_unstable();
            let distinct = keyed.windows(2).all(|pair| pair[0].0 != pair[1].0);
            distinct.then(|| keyed.into_iter().map(|(_, packet)| packet).collect::<Vec<_>>())
        };
        let sound =
            all[start..].iter().all(|p| !(p.traits.damaged || p.traits.after_loss || p.after_loss));
        let coded =
            if self.may_reorder { sorted_by(|p| p.traits.order) } else { Some(pictures.clone()) };
        let in_turn = || pictures.iter().map(|packet| &all[*packet as usize]);
        let times: Vec<i64> = in_turn().filter_map(|packet| packet.pts).collect();
        let entries =
            in_turn().enumerate().filter_map(|(place, packet)| is_entry(packet).then_some(place));
        let stated = sorted_by(|packet| packet.pts).filter(|_| gops_keep_apart(&times, entries));
        let pictures = match (stated, coded) {
            (Some(stated), Some(coded)) if stated == coded => stated,
            _ if by_times_only => return None,
            // Times that run in decoding order, against the bitstream, were made up by a muxer.
            (Some(stated), _) if self.may_reorder && (!stated.is_sorted() || !sound) => stated,
            (_, coded) => coded.filter(|_| sound || !self.may_reorder)?,
        };
        let leading = match all[start].traits.entry {
            RandomAccess::Open => {
                pictures.iter().position(|packet| *packet as usize == start).unwrap_or(0)
            }
            _ => 0,
        };
        let shown = pictures.iter().enumerate().filter(|(place, packet)| {
            let packet = &all[**packet as usize];
            !packet.discarded && (*place >= leading || packet.traits.decodable_leading)
        });
        Some(Order {
            frames: shown.map(|(_, packet)| *packet).collect(),
            entries: numbers.filter(|packet| is_entry(&all[*packet as usize])).collect(),
            pictures,
        })
    }
}

/// Packets by their part in showing the stream.
pub(super) struct Order {
    /// Those with a picture, in display order.
    pub(super) pictures: Vec<u32>,
    /// Those of `pictures` that are shown.
    pub(super) frames: Vec<u32>,
    pub(super) entries: Vec<u32>,
}
