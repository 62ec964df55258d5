//! An index from an MP4's sample tables, if nothing casts doubt on them.
//!
//! The tables take each packet for one frame, and its time for its turn. That can be false, so they
//! are checked in three steps: by themselves, against the headers of the first few packets, and by a
//! `survey` of the others. At any [`Doubt`] the packets are scanned instead, which costs time but
//! never a wrong frame.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::order::{DisplayOrder, gops_keep_apart};
use super::{Timeline, Track, survey};
use crate::base::{Error, Result};
use crate::blob::Blob;
use crate::media::{Clock, Codec, Container, PacketTable, SampleTables, video_cut_short};
use crate::video::bitstream::{
    Inspector, MAX_PLACEHOLDER_BYTES, PacketInfo, RandomAccess, inspector,
};

/// Enough of a packet for its headers and an encoder's banner.
const HEAD_BYTES: u64 = 2048;
/// Packets looked at to see whether a file without composition times should have had them.
const ORDER_CHECK_PACKETS: usize = 16;

/// A reason not to believe the sample tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    RepeatedTime,
    OtherTimeBase,
    StartsWithoutKeyFrame,
    OverlappingGops,
    UncheckedCodec,
    TinyPacket,
    NotOnePicture,
    NoPicture,
    FalseFirstKeyFrame,
    ShowsLeadingPictures,
    MissingKeyFrameList,
    MissingCompositionTimes,
    FalseReordering,
    ShortFrame,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RepeatedTime => "its sample tables give two packets the same time",
            Self::OtherTimeBase => "FFmpeg reads another time base than its sample tables have",
            Self::StartsWithoutKeyFrame => "its sample tables do not begin with a key frame",
            Self::OverlappingGops => "the times of two GOPs overlap in its sample tables",
            Self::UncheckedCodec => "sample tables cannot tell the frames of its codec",
            Self::TinyPacket => "its sample tables list a packet that is too small for a picture",
            Self::NotOnePicture => "one of its first packets does not hold exactly one picture",
            Self::NoPicture => "one of its packets holds no picture",
            Self::FalseFirstKeyFrame => "its first packet is listed as a key frame, and is none",
            Self::ShowsLeadingPictures => {
                "it begins with an open GOP, and its edit list does not hide the leading pictures"
            }
            Self::MissingKeyFrameList => "its sample tables wrongly call every packet a key frame",
            Self::MissingCompositionTimes => {
                "its pictures are reordered, but the times in its sample tables are not"
            }
            Self::FalseReordering => {
                "the times in its sample tables are reordered, but its pictures cannot be"
            }
            Self::ShortFrame => "its frames last unevenly, so some may be hidden or be lone fields",
        })
    }
}

/// The track, or the doubt for which the packets have to be scanned.
pub(super) fn build_track(
    container: &Container,
    mut tables: SampleTables,
) -> Result<Result<Track, Doubt>> {
    let lacks_packets = container.lenient && keep_whole_packets(&mut tables, &container.blob)?;
    refuse_if_cut_short(&tables.packets, &container.blob)?;
    let parameters = &container.stream.parameters;
    let codec = parameters.codec();
    let stated = StatedOrder::of(&tables);
    if let Some(doubt) = doubt_from_tables(&tables, &stated, codec, container.stream.time_base) {
        return Ok(Err(doubt));
    }

    let mut inspector = inspector(codec, parameters.extradata());
    let count = packets_to_inspect(&tables, &stated, codec, inspector.may_reorder());
    let first = FirstPackets::inspect(&container.blob, &tables.packets, count, &mut *inspector)?;
    if let Some(doubt) = doubt_from_packets(&tables, &stated, &first) {
        return Ok(Err(doubt));
    }

    tables.packets.state.headers.insert(0, first.headers);
    let has_headers = first.infos.first().is_some_and(|info| info.has_headers);
    let (survey, unread) = survey::on_opening(container, &tables.packets, has_headers)?;
    if survey.hidden.is_some() {
        return Ok(Err(Doubt::NoPicture));
    }
    tables.packets.state.headers = survey.headers;
    let track =
        assemble(tables, stated, codec, Clock::new(container.stream.time_base), lacks_packets)?;
    Ok(Ok(Track {
        unread: Some(unread),
        is_cut: lacks_packets || container.cut_at.is_some(),
        ..track
    }))
}

fn refuse_if_cut_short(packets: &PacketTable, file: &Blob) -> Result<()> {
    let end = (0..packets.len()).map(|packet| packets.byte_range(packet).end).max().unwrap_or(0);
    if end > file.len() { Err(video_cut_short(file.len(), end)) } else { Ok(()) }
}

/// Ends the tables where the file ends, and the frames before the first that is missing, so that each
/// keeps its number. Returns whether that has left anything out.
fn keep_whole_packets(tables: &mut SampleTables, file: &Blob) -> Result<bool> {
    let packets = &mut tables.packets;
    let is_missing = |packet: &usize| packets.byte_range(*packet).end > file.len();
    let Some(whole) = (0..packets.len()).find(is_missing) else { return Ok(false) };
    let missing = packets.all_pts()[whole..].iter().filter(|time| **time >= tables.shown.start);
    tables.shown.end = missing.copied().fold(tables.shown.end, i64::min);
    packets.truncate(whole);
    if !packets.all_pts().iter().any(|time| tables.shown.contains(time)) {
        return Err(Error::corrupt("the file is truncated before its first frame ends"));
    }
    Ok(true)
}

/// The display order that the tables state.
struct StatedOrder {
    /// All packets, by their times.
    pictures: Vec<u32>,
    /// The indices in `pictures` of those that the edit list shows.
    shown: Range<usize>,
    /// Whether that is another order than decoding order.
    is_reordered: bool,
    /// The least ticks from one picture to the next.
    shortest_step: i64,
    longest_step: i64,
}

impl StatedOrder {
    fn of(tables: &SampleTables) -> Self {
        /// A lone picture has no step. This is the least that raises no doubt.
        const LONE_STEP: i64 = 2;
        let times = tables.packets.all_pts().as_slice();
        let time = |packet: &u32| times[*packet as usize];
        let pictures = by_time(times);
        let steps = pictures.windows(2).map(|pair| time(&pair[1]) - time(&pair[0]));
        let count_before = |tick: i64| pictures.partition_point(|packet| time(packet) < tick);
        Self {
            shown: count_before(tables.shown.start)..count_before(tables.shown.end),
            is_reordered: !times.is_sorted(),
            shortest_step: steps.clone().min().unwrap_or(LONE_STEP),
            longest_step: steps.max().unwrap_or(LONE_STEP),
            pictures,
        }
    }

    fn frames(&self) -> &[u32] {
        &self.pictures[self.shown.clone()]
    }
}

/// The numbers of the packets, sorted by their times.
fn by_time(times: &[i64]) -> Vec<u32> {
    /// A picture is seldom further than this from its place, so insertion leaves the sort no work.
    const NEAR: usize = 8;
    let mut packets: Vec<u32> = (0..times.len() as u32).collect();
    for (packet, &time) in times.iter().enumerate() {
        let mut place = packet;
        while place > packet.saturating_sub(NEAR) && times[packets[place - 1] as usize] > time {
            packets.swap(place - 1, place);
            place -= 1;
        }
    }
    packets.sort_by_key(|packet| times[*packet as usize]);
    packets
}

/// What can be said against the tables before any packet is read.
fn doubt_from_tables(
    tables: &SampleTables,
    stated: &StatedOrder,
    codec: Codec,
    time_base: (u32, u32),
) -> Option<Doubt> {
    let packets = &tables.packets;
    if stated.shortest_step == 0 {
        return Some(Doubt::RepeatedTime);
    }
    if time_base != (1, tables.timescale) {
        return Some(Doubt::OtherTimeBase);
    }
    if !packets.is_key(0) {
        return Some(Doubt::StartsWithoutKeyFrame);
    }
    if let Some(keys) = packets.key_packets()
        && !gops_keep_apart(packets.all_pts(), keys.iter().map(|key| *key as usize))
    {
        return Some(Doubt::OverlappingGops);
    }
    if matches!(codec, Codec::Other | Codec::Gif | Codec::Vp8) {
        return Some(Doubt::UncheckedCodec);
    }
    let max_tiny_size = if codec == Codec::Mpeg4 { MAX_PLACEHOLDER_BYTES as u32 } else { 0 };
    if (0..packets.len()).any(|packet| packets.size(packet) <= max_tiny_size) {
        return Some(Doubt::TinyPacket);
    }
    None
}

/// As few as [`doubt_from_packets`] needs, since each may cost a read.
fn packets_to_inspect(
    tables: &SampleTables,
    stated: &StatedOrder,
    codec: Codec,
    may_reorder: bool,
) -> usize {
    let count = if codec == Codec::Intra {
        0
    } else if may_reorder && !stated.is_reordered {
        ORDER_CHECK_PACKETS
    } else if tables.packets.key_packets().is_none() {
        // The second packet shows whether all are key frames indeed.
        2
    } else {
        1
    };
    count.min(tables.packets.len())
}

/// What the headers of the first packets say.
struct FirstPackets {
    infos: Vec<PacketInfo>,
    /// The stream's headers, as they are after the very first packet.
    headers: Vec<u8>,
    may_reorder: bool,
    may_hide: bool,
}

impl FirstPackets {
    /// Reads only the start of each packet, where that is enough.
    fn inspect(
        file: &Blob,
        packets: &PacketTable,
        count: usize,
        inspector: &mut dyn Inspector,
    ) -> Result<Self> {
        let mut ranges = Vec::with_capacity(count);
        for packet in 0..count {
            let Range { start, end } = packets.byte_range(packet);
            ranges.push(start..end.min(start + HEAD_BYTES));
        }
        let mut infos = Vec::with_capacity(count);
        let mut headers = Vec::new();
        for (packet, head) in file.read_ranges(&ranges)?.iter().enumerate() {
            let mut info = inspector.inspect(head);
            if packet == 0 {
                // Long SEI messages may stand before the picture, and a second field behind it.
                if !info.is_entry() || info.hidden || (info.damaged && inspector.may_hide()) {
                    info = inspector.inspect(&file.read(packets.byte_range(0))?);
                }
                headers = inspector.headers();
            } else if head.len() != packets.size(packet) as usize {
                // The rest of the packet may well hold its picture.
                info.hidden = false;
            }
            infos.push(info);
        }
        Ok(Self {
            infos,
            headers,
            may_reorder: inspector.may_reorder(),
            may_hide: inspector.may_hide(),
        })
    }
}

/// What the first packets say against the tables.
fn doubt_from_packets(
    tables: &SampleTables,
    stated: &StatedOrder,
    first: &FirstPackets,
) -> Option<Doubt> {
    let infos = &first.infos;
    if infos.iter().any(|info| info.irregular || info.hidden) {
        return Some(Doubt::NotOnePicture);
    }
    if let Some(info) = infos.first() {
        if !info.is_entry() {
            return Some(Doubt::FalseFirstKeyFrame);
        }
        if info.entry == RandomAccess::Open
            && let Some(&first_frame) = stated.frames().first()
            && tables.packets.pts(first_frame as usize) < tables.packets.pts(0)
        {
            return Some(Doubt::ShowsLeadingPictures);
        }
    }
    if tables.packets.key_packets().is_none() && !infos.iter().all(PacketInfo::is_entry) {
        return Some(Doubt::MissingKeyFrameList);
    }
    if !stated.is_reordered && !infos.iter().filter_map(|info| info.order).is_sorted() {
        return Some(Doubt::MissingCompositionTimes);
    }
    if stated.is_reordered && !first.may_reorder {
        return Some(Doubt::FalseReordering);
    }
    // A hidden frame or a lone field is given little time of its own.
    if first.may_hide && stated.shortest_step * 2 <= stated.longest_step + 1 {
        return Some(Doubt::ShortFrame);
    }
    None
}

fn assemble(
    tables: SampleTables,
    stated: StatedOrder,
    codec: Codec,
    clock: Clock,
    is_cut: bool,
) -> Result<Track> {
    let packets = tables.packets;
    let times = packets.all_pts();
    let frames = Arc::new(stated.frames().to_vec());
    let Some(&last_frame) = frames.last() else {
        return Err(Error::corrupt("the video's edit list shows no frame"));
    };
    let end = match stated.pictures.get(stated.shown.end) {
        // In a file that is cut short, frames may be missing before that one.
        Some(&hidden) if is_cut => times[hidden as usize].min(tables.shown.end),
        Some(&hidden) => times[hidden as usize],
        None if tables.last_duration > 0 => times[last_frame as usize] + tables.last_duration,
        None => times[last_frame as usize] + stated.shortest_step,
    };
    let timeline = Timeline::of_packets(times.clone(), frames.clone(), end, clock);
    let entries = match packets.key_packets() {
        Some(keys) if codec != Codec::Intra => keys.clone(),
        _ => Arc::new((0..packets.len() as u32).collect()),
    };
    Ok(Track::new(packets, DisplayOrder { pictures: stated.pictures, frames, entries }, timeline))
}

#[cfg(test)]
mod tests {
    use super::*;

    const IN_TURN: [i64; 4] = [0, 10, 20, 30];
    /// I P B B.
    const REORDERED: [i64; 4] = [0, 30, 10, 20];
    /// An I picture with two leading B pictures, and a P picture.
    const LEADING: [i64; 4] = [20, 0, 10, 30];

    fn tables(times: [i64; 4], keys: Option<&[u32]>) -> SampleTables {
        let keys = keys.map(<[u32]>::to_vec);
        let packets = PacketTable::in_file(vec![0, 19, 38, 57], vec![19; 4], times.into(), keys);
        SampleTables { packets, shown: i64::MIN..i64::MAX, last_duration: 7, timescale: 100 }
    }

    fn one_gop(times: [i64; 4]) -> SampleTables {
        tables(times, Some(&[0]))
    }

    #[test]
    fn each_doubt_from_the_tables_is_found() {
        let doubt = |tables: SampleTables, codec| {
            doubt_from_tables(&tables, &StatedOrder::of(&tables), codec, (1, 100))
        };
        let h264 = |tables| doubt(tables, Codec::H264);
        assert_eq!(h264(one_gop(REORDERED)), None);
        assert_eq!(h264(tables(IN_TURN, None)), None);
        assert_eq!(h264(one_gop([0, 20, 10, 20])), Some(Doubt::RepeatedTime));
        let other_scale = SampleTables { timescale: 50, ..one_gop(IN_TURN) };
        assert_eq!(h264(other_scale), Some(Doubt::OtherTimeBase));
        assert_eq!(h264(tables(IN_TURN, Some(&[1]))), Some(Doubt::StartsWithoutKeyFrame));
        assert_eq!(h264(tables(IN_TURN, Some(&[]))), Some(Doubt::StartsWithoutKeyFrame));
        assert_eq!(h264(tables(REORDERED, Some(&[0, 2]))), Some(Doubt::OverlappingGops));
        assert_eq!(doubt(one_gop(IN_TURN), Codec::Vp8), Some(Doubt::UncheckedCodec));
        assert_eq!(doubt(one_gop(IN_TURN), Codec::Mpeg4), Some(Doubt::TinyPacket));
        let packets = PacketTable::in_file(vec![0, 1], vec![1, 0], vec![0, 1], None);
        assert_eq!(h264(SampleTables { packets, ..one_gop(IN_TURN) }), Some(Doubt::TinyPacket));
    }

    #[test]
    fn each_doubt_from_the_first_packets_is_found() {
        let info = |entry, order| PacketInfo { entry, order: Some(order), ..PacketInfo::default() };
        let first = |infos: &[PacketInfo]| FirstPackets {
            infos: infos.to_vec(),
            headers: Vec::new(),
            may_reorder: true,
            may_hide: false,
        };
        let doubt = |tables: SampleTables, first: FirstPackets| {
            doubt_from_packets(&tables, &StatedOrder::of(&tables), &first)
        };
        let key = info(RandomAccess::Clean, 0);
        let open = info(RandomAccess::Open, 0);
        let (p, b) = (info(RandomAccess::No, 6), info(RandomAccess::No, 2));

        assert_eq!(doubt(one_gop(REORDERED), first(&[key, p, b])), None);
        for odd in [PacketInfo { hidden: true, ..p }, PacketInfo { irregular: true, ..p }] {
            assert_eq!(doubt(one_gop(IN_TURN), first(&[key, odd])), Some(Doubt::NotOnePicture));
        }
        assert_eq!(doubt(one_gop(IN_TURN), first(&[p])), Some(Doubt::FalseFirstKeyFrame));

        assert_eq!(doubt(one_gop(LEADING), first(&[open])), Some(Doubt::ShowsLeadingPictures));
        assert_eq!(doubt(one_gop(LEADING), first(&[key])), None);
        assert_eq!(doubt(SampleTables { shown: 20..40, ..one_gop(LEADING) }, first(&[open])), None);

        assert_eq!(
            doubt(tables(IN_TURN, None), first(&[key, p])),
            Some(Doubt::MissingKeyFrameList)
        );
        assert_eq!(doubt(tables(IN_TURN, None), first(&[key, key])), None);

        let untimed = doubt(one_gop(IN_TURN), first(&[key, p, b]));
        assert_eq!(untimed, Some(Doubt::MissingCompositionTimes));
        let never_reorders = FirstPackets { may_reorder: false, ..first(&[key]) };
        assert_eq!(doubt(one_gop(REORDERED), never_reorders), Some(Doubt::FalseReordering));

        let hides = || FirstPackets { may_hide: true, ..first(&[key]) };
        assert_eq!(doubt(one_gop([0, 10, 15, 25]), hides()), Some(Doubt::ShortFrame));
        assert_eq!(doubt(one_gop([0, 10, 19, 29]), hides()), None);
        assert_eq!(doubt(one_gop([0, 10, 15, 25]), first(&[key])), None);
    }

    fn track(tables: SampleTables, codec: Codec) -> Result<Track> {
        let stated = StatedOrder::of(&tables);
        assemble(tables, stated, codec, Clock::new((1, 100)), false)
    }

    fn ticks(track: &Track) -> Vec<i64> {
        (0..=track.len()).map(|frame| track.timeline.pts(frame)).collect()
    }

    #[test]
    fn the_frames_are_the_packets_that_the_edit_list_shows_by_time() {
        let whole = track(one_gop(REORDERED), Codec::H264).unwrap();
        assert_eq!(*whole.frames, [0, 2, 3, 1]);
        assert_eq!(ticks(&whole), [0, 10, 20, 30, 37]);

        let cut = track(SampleTables { shown: 10..30, ..one_gop(REORDERED) }, Codec::H264).unwrap();
        assert_eq!(*cut.frames, [2, 3]);
        assert_eq!(ticks(&cut), [10, 20, 30]);

        let no_duration = SampleTables { last_duration: 0, ..one_gop(IN_TURN) };
        assert_eq!(ticks(&track(no_duration, Codec::H264).unwrap()), [0, 10, 20, 30, 40]);
        assert!(track(SampleTables { shown: 31..40, ..one_gop(IN_TURN) }, Codec::H264).is_err());
    }

    #[test]
    fn the_track_shares_the_columns_of_the_table() {
        let shared = track(one_gop(IN_TURN), Codec::H264).unwrap();
        assert!(Arc::ptr_eq(&shared.entries, shared.packets.key_packets().unwrap()));
        assert_eq!(Arc::strong_count(shared.packets.all_pts()), 2);
        assert_eq!(*track(one_gop(IN_TURN), Codec::Intra).unwrap().entries, [0, 1, 2, 3]);
    }

    #[test]
    fn packets_past_the_end_of_the_file_are_refused() {
        let packets = one_gop(IN_TURN).packets;
        assert!(refuse_if_cut_short(&packets, &vec![0; 76].into()).is_ok());
        assert!(refuse_if_cut_short(&packets, &vec![0; 75].into()).is_err());
    }
}
