//! The display order that the headers of packets prove.
//!
//! There are two witnesses: the presentation times in the container, and the order counts in the
//! bitstream. Either may be missing, and either may be wrong, since a muxer can make up times and a
//! loss can upset the counts. [`order_by_pts`] and [`order_by_bitstream`] hear each alone, and
//! [`reconcile`] decides between them. If neither will do, the stream has to be decoded.

use std::fmt;
use std::sync::Arc;

use super::scanner::{Scan, ScannedPacket};
use crate::video::bitstream::RandomAccess;

/// Packets by their part in showing the stream.
pub(super) struct DisplayOrder {
    /// Those with a picture, in display order.
    pub(super) pictures: Vec<u32>,
    /// Those of `pictures` that are shown.
    pub(super) frames: Arc<Vec<u32>>,
    /// Those where decoding may begin, in decoding order.
    pub(super) entries: Arc<Vec<u32>>,
}

/// How much proof an order needs.
#[derive(Clone, Copy)]
pub(super) enum Proof {
    /// The better of the two witnesses is believed.
    EitherWitness,
    /// The times and the bitstream must agree.
    BothWitnesses,
}

/// Why the headers prove no order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unproven {
    AllDamaged,
    NoEntry,
    KeyBeforeEntry,
    Irregular,
    NoWitness,
    Contradiction,
    /// An order was believed, until the pictures came out in another.
    Refuted,
}

impl fmt::Display for Unproven {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AllDamaged => "none of its packets has headers that can be read",
            Self::NoEntry => "no header shows a key frame, or those of its codec are not parsed",
            Self::KeyBeforeEntry => "the headers do not confirm its first key frame",
            Self::Irregular => "some of its packets may not hold exactly one picture",
            Self::NoWitness => "neither its timestamps nor its headers give the display order",
            Self::Contradiction => "its timestamps and its headers give different display orders",
            Self::Refuted => "its pictures contradicted its index",
        })
    }
}

pub(super) fn prove_order(scan: &Scan, proof: Proof) -> Result<DisplayOrder, Unproven> {
    let packets = &scan.packets;
    let start = first_entry(packets)?;
    if packets[start..].iter().any(|packet| packet.info.irregular) {
        return Err(Unproven::Irregular);
    }
    let mut in_decoding_order = Vec::new();
    let mut entries = Vec::new();
    for (number, packet) in packets.iter().enumerate().skip(start) {
        if !packet.info.hidden {
            in_decoding_order.push(number as u32);
        }
        if is_entry(packet) {
            entries.push(number as u32);
        }
    }

    let by_pts = order_by_pts(packets, &in_decoding_order);
    let by_bitstream = order_by_bitstream(scan, &in_decoding_order);
    if let Some(order) = &by_pts
        && !order.is_sorted()
        && scan.may_reorder
        && !has_damage(&packets[start..])
        && contradicts_counts(packets, order, &entries)
    {
        return Err(Unproven::Contradiction);
    }
    let pictures = match proof {
        Proof::EitherWitness => reconcile(scan, start, by_pts, by_bitstream),
        Proof::BothWitnesses if by_pts == by_bitstream => by_pts,
        Proof::BothWitnesses => None,
    };
    let pictures = pictures.ok_or(Unproven::NoWitness)?;
    let frames = shown_pictures(packets, start, &pictures);
    Ok(DisplayOrder { pictures, frames: Arc::new(frames), entries: Arc::new(entries) })
}

/// A damaged key frame still counts, so that the frames after it keep their numbers.
fn is_entry(packet: &ScannedPacket) -> bool {
    packet.info.is_entry() || (packet.is_key && packet.info.damaged)
}

fn first_entry(packets: &[ScannedPacket]) -> Result<usize, Unproven> {
    if packets.iter().all(|packet| packet.info.damaged) {
        return Err(Unproven::AllDamaged);
    }
    let start = packets.iter().position(is_entry).ok_or(Unproven::NoEntry)?;
    // A player would begin at the earlier one, and only a decoder can tell what it shows.
    if packets[..start].iter().any(|packet| packet.is_key && !packet.info.pictureless) {
        return Err(Unproven::KeyBeforeEntry);
    }
    Ok(start)
}

/// `pictures` by their presentation times, if each has its own and no two GOPs overlap.
fn order_by_pts(packets: &[ScannedPacket], pictures: &[u32]) -> Option<Vec<u32>> {
    let mut times = Vec::with_capacity(pictures.len());
    let mut gop_starts = Vec::new();
    for (index, &number) in pictures.iter().enumerate() {
        let packet = &packets[number as usize];
        times.push(packet.pts?);
        if is_entry(packet) {
            gop_starts.push(index);
        }
    }
    if !gops_keep_apart(&times, gop_starts) {
        return None;
    }
    sorted_by_distinct_keys(pictures, &times)
}

/// `pictures` by the order in their headers, if each has its own.
fn order_by_bitstream(scan: &Scan, pictures: &[u32]) -> Option<Vec<u32>> {
    if !scan.may_reorder {
        return Some(pictures.to_vec());
    }
    let mut keys = Vec::with_capacity(pictures.len());
    for &number in pictures {
        keys.push(scan.packets[number as usize].info.order?);
    }
    sorted_by_distinct_keys(pictures, &keys)
}

/// The order to believe, for the packets from `start` on.
fn reconcile(
    scan: &Scan,
    start: usize,
    by_pts: Option<Vec<u32>>,
    by_bitstream: Option<Vec<u32>>,
) -> Option<Vec<u32>> {
    // Such a decoder gives pictures out as they come, whatever their times.
    if !scan.may_reorder {
        return by_bitstream;
    }
    if has_damage(&scan.packets[start..]) {
        return by_pts;
    }
    match by_pts {
        Some(order) if !order.is_sorted() => Some(order),
        // Times that run in decoding order may have been made up by a muxer.
        _ => by_bitstream,
    }
}

/// Order counts build on each other, so they mean little after damage.
fn has_damage(packets: &[ScannedPacket]) -> bool {
    packets.iter().any(|packet| packet.info.damaged || packet.info.after_loss || packet.after_loss)
}

/// Whether the order counts fall anywhere within a GOP of `order`. Between GOPs they say nothing,
/// since cuts may have been joined there.
fn contradicts_counts(packets: &[ScannedPacket], order: &[u32], entries: &[u32]) -> bool {
    let gop = |number: u32| entries.partition_point(|entry| *entry <= number);
    order.array_windows().any(|&[earlier, later]| {
        let counts = [earlier, later].map(|number| packets[number as usize].info.order);
        matches!(counts, [Some(first), Some(second)] if first > second)
            && gop(earlier) == gop(later)
    })
}

/// Drops the pictures that an edit list hides, and those that need a GOP from before `start`.
fn shown_pictures(packets: &[ScannedPacket], start: usize, pictures: &[u32]) -> Vec<u32> {
    let mut leading = 0;
    if packets[start].info.entry == RandomAccess::Open {
        leading = pictures.iter().position(|number| *number as usize == start).unwrap_or(0);
    }
    let mut frames = Vec::with_capacity(pictures.len());
    for (index, &number) in pictures.iter().enumerate() {
        let packet = &packets[number as usize];
        let is_decodable = index >= leading || packet.info.decodable_leading;
        if is_decodable && !packet.is_discarded {
            frames.push(number);
        }
    }
    frames
}

/// `None` if two pictures have the same key.
fn sorted_by_distinct_keys(pictures: &[u32], keys: &[i64]) -> Option<Vec<u32>> {
    let mut keyed: Vec<(i64, u32)> = keys.iter().copied().zip(pictures.iter().copied()).collect();
    keyed.sort_unstable();
    if keyed.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return None;
    }
    Some(keyed.into_iter().map(|(_, number)| number).collect())
}

/// Whether each GOP is shown after all those before it, as in any one stream. Where cuts were
/// joined, times can overlap, and then they do not give the order. `gop_starts` index `times`.
pub(super) fn gops_keep_apart(times: &[i64], gop_starts: impl IntoIterator<Item = usize>) -> bool {
    let mut start = 0;
    let mut latest = None;
    for end in gop_starts.into_iter().chain([times.len()]) {
        let gop = &times[start..end];
        if gop.iter().any(|time| Some(time) <= latest) {
            return false;
        }
        latest = latest.max(gop.iter().max());
        start = end;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::{Proof, Scan, ScannedPacket, Unproven, gops_keep_apart, prove_order};
    use crate::video::bitstream::{PacketInfo, RandomAccess};

    /// The order counts of I P B B P, which are shown as the packets in `REORDERED`.
    const COUNTS: [i64; 5] = [0, 3, 1, 2, 4];
    const REORDERED: [u32; 5] = [0, 2, 3, 1, 4];
    const IN_TURN: [i64; 5] = [0, 1, 2, 3, 4];

    /// One closed GOP. An empty list leaves the packets without times, or without counts.
    fn scan(times: &[i64], counts: &[i64]) -> Scan {
        let packet = |number: usize| ScannedPacket {
            pts: times.get(number).copied(),
            is_key: number == 0,
            info: PacketInfo {
                entry: if number == 0 { RandomAccess::Clean } else { RandomAccess::No },
                order: counts.get(number).copied(),
                ..PacketInfo::default()
            },
            ..ScannedPacket::default()
        };
        Scan { packets: (0..5).map(packet).collect(), may_reorder: true }
    }

    fn frames(scan: &Scan) -> Result<Vec<u32>, Unproven> {
        Ok(prove_order(scan, Proof::EitherWitness)?.frames.to_vec())
    }

    #[test]
    fn either_witness_alone_gives_the_order() {
        assert_eq!(frames(&scan(&COUNTS, &COUNTS)).unwrap(), REORDERED);
        assert_eq!(frames(&scan(&COUNTS, &[])).unwrap(), REORDERED);
        assert_eq!(frames(&scan(&[], &COUNTS)).unwrap(), REORDERED);
        assert_eq!(frames(&scan(&[], &[])), Err(Unproven::NoWitness));
        assert_eq!(frames(&scan(&[0, 3, 1, 1, 4], &[0, 3, 3, 2, 4])), Err(Unproven::NoWitness));
    }

    #[test]
    fn times_in_decoding_order_yield_to_the_bitstream_and_other_false_ones_prove_nothing() {
        assert_eq!(frames(&scan(&IN_TURN, &COUNTS)).unwrap(), REORDERED);
        assert_eq!(frames(&scan(&IN_TURN, &[])), Err(Unproven::NoWitness));
        assert_eq!(frames(&scan(&COUNTS, &IN_TURN)), Err(Unproven::Contradiction));
    }

    #[test]
    fn a_codec_that_does_not_reorder_shows_its_packets_in_turn() {
        let scan = Scan { may_reorder: false, ..scan(&COUNTS, &[]) };
        assert_eq!(frames(&scan).unwrap(), [0, 1, 2, 3, 4]);
    }

    #[test]
    fn after_a_loss_only_the_times_are_believed() {
        let (mut timed, mut untimed) = (scan(&IN_TURN, &COUNTS), scan(&[], &COUNTS));
        timed.packets[2].after_loss = true;
        untimed.packets[2].info.after_loss = true;
        assert_eq!(frames(&timed).unwrap(), [0, 1, 2, 3, 4]);
        assert_eq!(frames(&untimed), Err(Unproven::NoWitness));
    }

    #[test]
    fn the_times_of_overlapping_gops_give_no_order() {
        let mut joined = scan(&[0, 30, 10, 20, 40], &[0, 2, 1, 3, 4]);
        joined.packets[3].info.entry = RandomAccess::Clean;
        assert_eq!(frames(&joined).unwrap(), [0, 2, 1, 3, 4]);

        assert!(gops_keep_apart(&[0, 2, 1, 4, 3], [0, 3]));
        assert!(!gops_keep_apart(&[0, 2, 1, 4, 2], [0, 3]));
    }

    #[test]
    fn both_witnesses_must_agree_if_that_is_asked() {
        let agrees = |scan: Scan| prove_order(&scan, Proof::BothWitnesses).is_ok();
        assert!(agrees(scan(&COUNTS, &COUNTS)));
        assert!(!agrees(scan(&IN_TURN, &COUNTS)));
        assert!(!agrees(scan(&COUNTS, &[])));
        assert!(!agrees(scan(&[], &[])));
    }

    #[test]
    fn a_stream_that_begins_inside_an_open_gop_shows_only_what_can_be_decoded() {
        let mut scan = scan(&COUNTS, &COUNTS);
        scan.packets[0] = ScannedPacket::default();
        scan.packets[1].info.entry = RandomAccess::Open;
        scan.packets[3].info.decodable_leading = true;
        let order = prove_order(&scan, Proof::EitherWitness).unwrap();
        assert_eq!(order.pictures, [2, 3, 1, 4]);
        assert_eq!(*order.frames, [3, 1, 4]);
        assert_eq!(*order.entries, [1]);
    }

    #[test]
    fn a_hidden_packet_is_no_picture_and_a_discarded_one_is_no_frame() {
        let mut scan = scan(&COUNTS, &COUNTS);
        scan.packets[1].info.hidden = true;
        scan.packets[2].is_discarded = true;
        let order = prove_order(&scan, Proof::EitherWitness).unwrap();
        assert_eq!(order.pictures, [0, 2, 3, 4]);
        assert_eq!(*order.frames, [0, 3, 4]);
    }

    #[test]
    fn a_damaged_key_frame_keeps_its_number_and_other_faults_prove_nothing() {
        let changed = |change: fn(&mut [ScannedPacket])| {
            let mut scan = scan(&COUNTS, &COUNTS);
            change(&mut scan.packets);
            frames(&scan)
        };
        let damaged_key = changed(|packets| {
            packets[0].info = PacketInfo { damaged: true, ..PacketInfo::default() };
        });
        assert_eq!(damaged_key.unwrap(), REORDERED);
        assert_eq!(changed(|packets| packets[3].info.irregular = true), Err(Unproven::Irregular));
        let no_entry = changed(|packets| packets[0].info.entry = RandomAccess::Unknown);
        assert_eq!(no_entry, Err(Unproven::NoEntry));
        let late_entry = changed(|packets| {
            packets[0].info.entry = RandomAccess::No;
            packets[4].info.entry = RandomAccess::Clean;
        });
        assert_eq!(late_entry, Err(Unproven::KeyBeforeEntry));
        let all_damaged = changed(|packets| {
            for packet in packets {
                packet.info.damaged = true;
            }
        });
        assert_eq!(all_damaged, Err(Unproven::AllDamaged));
    }
}
