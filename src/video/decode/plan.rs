//! Planning a batch from the index alone, before any packet is read.
//!
//! Wanted frames that share an entry are decoded in one pass, so they form one [`GopRead`]. The plan
//! also says whether the GOPs are decoded side by side, and how each pass ends. A decoder holds
//! pictures back to reorder them, and there are two ways to get the last ones out: see [`Ending`].

use crate::video::index::Track;

/// Packets that a decoder may need past the last wanted one before it gives that picture out.
const DEFAULT_DELAY: usize = 3;
/// Packets fetched past the last wanted one, to cover the decoder's delay.
const SHORT_READ_AHEAD: usize = 2 * DEFAULT_DELAY;
/// Packets fetched past the last wanted one for a caller that reads in order.
const SEQUENTIAL_READ_AHEAD: usize = 64;

/// What is likely to be asked of a reader next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccessPattern {
    /// Nothing.
    Once,
    /// Any frame of the video.
    Random,
    /// The frames that follow this batch.
    Sequential,
}

/// The wanted frames of one GOP.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct GopRead {
    /// The packet at which decoding begins.
    pub(super) entry: usize,
    /// The packet of each wanted frame, in display order. There is at least one.
    pub(super) packets: Vec<usize>,
    /// The last of those packets in decoding order. No wanted picture depends on a later one.
    pub(super) last_packet: usize,
}

impl GopRead {
    /// The reads of the packets that are not and that are `chosen`, each with their indices here.
    /// Either may be empty.
    pub(super) fn partition(&self, chosen: impl Fn(usize) -> bool) -> [(Self, Vec<usize>); 2] {
        let empty =
            |_| (Self { packets: Vec::new(), last_packet: self.entry, ..*self }, Vec::new());
        let mut parts: [(Self, Vec<usize>); 2] = std::array::from_fn(empty);
        for (index, &packet) in self.packets.iter().enumerate() {
            let (read, indices) = &mut parts[usize::from(chosen(packet))];
            read.packets.push(packet);
            read.last_packet = read.last_packet.max(packet);
            indices.push(index);
        }
        parts
    }

    /// The end of the packets that have to be fetched: to decode them, or to read their headers.
    pub(super) fn end(&self, track: &Track) -> usize {
        track.witnesses_end(self.packets[self.packets.len() - 1], self.last_packet)
    }
}

/// How to get the last wanted pictures of a GOP out of the decoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    /// Tell it that the stream has ended. That costs nothing, but it must restart at an entry.
    Drain,
    /// Send it the packets that follow. That costs their decoding, but it can continue from there.
    Continue {
        /// How many packets past the last wanted one are fetched along with it.
        read_ahead: usize,
    },
}

/// A frame whose packet is missing from the file.
#[derive(Debug)]
pub(super) struct LostFrame(pub(super) usize);

/// Groups sorted, wanted frames by the entry that they need.
pub(super) fn group_by_gop(
    track: &Track,
    frames: impl Iterator<Item = usize>,
) -> Result<Vec<GopRead>, LostFrame> {
    let mut gops: Vec<GopRead> = Vec::new();
    for frame in frames {
        let packet = track.packet_of(frame).ok_or(LostFrame(frame))?;
        let entry = track.entry_for(packet);
        match gops.last_mut() {
            Some(gop) if gop.entry == entry => {
                gop.packets.push(packet);
                gop.last_packet = gop.last_packet.max(packet);
            }
            _ => gops.push(GopRead { entry, packets: vec![packet], last_packet: packet }),
        }
    }
    Ok(gops)
}

/// Whether each GOP gets a thread. If not, they go in turn to one decoder that has all the threads.
pub(super) fn decodes_side_by_side(gops: usize, access: AccessPattern, threads: usize) -> bool {
    if threads == 1 || gops == 1 {
        return false;
    }
    // Only decoding in turn lets the next batch continue, so a reader in order needs many GOPs to gain.
    access != AccessPattern::Sequential || gops >= 2 * threads
}

/// How to end a GOP that is decoded in turn. `next` is the GOP that follows it in this batch.
pub(super) fn ending(
    track: &Track,
    gop: &GopRead,
    next: Option<&GopRead>,
    access: AccessPattern,
    threads: usize,
) -> Ending {
    let continues = match (next, access) {
        // Frame threads would run dry at every drain, so they also continue into an adjacent GOP.
        (Some(next), _) if threads > 1 => next.entry <= gop.last_packet + 1,
        // The two overlap where this GOP ends with the leading pictures of an open one.
        (Some(next), _) => next.entry <= gop.last_packet,
        (None, AccessPattern::Once) => false,
        (None, AccessPattern::Random) => pays_to_continue(track, gop),
        (None, AccessPattern::Sequential) => {
            return Ending::Continue { read_ahead: SEQUENTIAL_READ_AHEAD };
        }
    };
    if continues { Ending::Continue { read_ahead: SHORT_READ_AHEAD } } else { Ending::Drain }
}

/// Whether continuing is expected to save a random read more packets than it costs now.
///
/// That read lands later in this GOP with probability `remaining / packets`. If it does,
/// it is spared those that are `decoded` already. The cost is the decoder's delay.
fn pays_to_continue(track: &Track, gop: &GopRead) -> bool {
    let remaining = track.entry_after(gop.last_packet) - gop.last_packet;
    let decoded = gop.last_packet - gop.entry;
    remaining * decoded > DEFAULT_DELAY * track.packets.len()
}

#[cfg(test)]
mod tests {
    use ndarray::Array4;

    use super::AccessPattern::{Once, Random, Sequential};
    use super::*;
    use crate::blob::Blob;
    use crate::storage::Context;
    use crate::video::open::open_video;
    use crate::video::{EncodeOptions, encode_frames};

    const SHORT: Ending = Ending::Continue { read_ahead: SHORT_READ_AHEAD };

    fn track_of(blob: Blob) -> Track {
        let (container, source) = open_video(blob, None, &Context::default()).unwrap();
        Track::build(&container, source).unwrap()
    }

    /// Three closed GOPs of 24 frames with B-frames. By ffprobe, packets 0 to 8 hold the frames
    /// 0, 4, 2, 1, 3, 8, 6, 5 and 7, and packets 23 to 27 hold 23, 24, 28, 26 and 25.
    fn three_gops() -> Track {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/data/clips/pattern/bars.mp4");
        track_of(Blob::from_file(path).unwrap())
    }

    /// One GOP of 100 frames, none of them reordered.
    fn one_gop() -> Track {
        let options = EncodeOptions::new().with_lossless(true).with_key_frame_interval(100);
        let frames = Array4::<u8>::zeros((100, 16, 16, 1));
        track_of(encode_frames(frames.view(), &options).unwrap().into())
    }

    fn gops(track: &Track, frames: &[usize]) -> Vec<GopRead> {
        group_by_gop(track, frames.iter().copied()).unwrap()
    }

    /// How the first GOP of these frames ends.
    fn first_ending(
        track: &Track,
        frames: &[usize],
        access: AccessPattern,
        threads: usize,
    ) -> Ending {
        let gops = gops(track, frames);
        ending(track, &gops[0], gops.get(1), access, threads)
    }

    #[test]
    fn frames_are_grouped_by_their_key_frame() {
        let track = three_gops();
        assert_eq!(
            gops(&track, &[0, 23, 24, 25, 48]),
            [
                GopRead { entry: 0, packets: vec![0, 23], last_packet: 23 },
                GopRead { entry: 24, packets: vec![24, 27], last_packet: 27 },
                GopRead { entry: 48, packets: vec![48], last_packet: 48 },
            ]
        );
        assert_eq!(
            gops(&track, &[28]),
            [GopRead { entry: 24, packets: vec![25], last_packet: 25 }]
        );
        assert_eq!(gops(&track, &[]), []);
    }

    #[test]
    fn packets_keep_display_order_and_the_last_is_the_last_decoded() {
        assert_eq!(
            gops(&three_gops(), &[1, 2, 3, 4]),
            [GopRead { entry: 0, packets: vec![3, 2, 4, 1], last_packet: 4 }]
        );
    }

    #[test]
    fn a_gop_is_drained_unless_the_next_overlaps_it_or_adjoins_it_on_several_threads() {
        let track = three_gops();
        for access in [Once, Random, Sequential] {
            assert_eq!(first_ending(&track, &[23, 24], access, 1), Ending::Drain);
            assert_eq!(first_ending(&track, &[23, 24], access, 2), SHORT);
            assert_eq!(first_ending(&track, &[21, 24], access, 2), Ending::Drain);
            assert_eq!(first_ending(&track, &[23, 48], access, 2), Ending::Drain);
        }
        // A leading picture follows the next entry in decoding order.
        let leading = GopRead { entry: 0, packets: vec![25], last_packet: 25 };
        let open = GopRead { entry: 24, packets: vec![24], last_packet: 24 };
        assert_eq!(ending(&track, &leading, Some(&open), Once, 1), SHORT);
    }

    #[test]
    fn the_last_gop_ends_by_what_is_likely_to_be_asked_next() {
        let track = one_gop();
        assert_eq!(first_ending(&track, &[50], Once, 1), Ending::Drain);
        assert_eq!(
            first_ending(&track, &[50], Sequential, 1),
            Ending::Continue { read_ahead: SEQUENTIAL_READ_AHEAD }
        );
        // Near its start a GOP has little to save, and near its end little chance of a hit.
        for (frame, expected) in [(3, Ending::Drain), (4, SHORT), (96, SHORT), (97, Ending::Drain)]
        {
            assert_eq!(first_ending(&track, &[frame], Random, 1), expected, "frame {frame}");
        }
        assert_eq!(first_ending(&three_gops(), &[12], Random, 1), Ending::Drain);
    }

    #[test]
    fn gops_share_the_threads_unless_a_reader_in_order_has_few() {
        assert!(!decodes_side_by_side(9, Random, 1));
        assert!(!decodes_side_by_side(1, Random, 4));
        assert!(decodes_side_by_side(2, Random, 4));
        assert!(decodes_side_by_side(2, Once, 4));
        assert!(!decodes_side_by_side(7, Sequential, 4));
        assert!(decodes_side_by_side(8, Sequential, 4));
    }
}
