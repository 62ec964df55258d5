//! Whole tracks: one written by hand, and those of real files from each source.

use std::sync::Arc;

use super::order::DisplayOrder;
use super::{LOST, Timeline, Track};
use crate::blob::Blob;
use crate::media::{Clock, Container, IndexSource, PacketTable};
use crate::storage::Context;
use crate::video::open::open_video;

#[test]
fn a_leading_picture_is_decoded_from_the_entry_before_its_own() {
    // I P, a hidden packet, then an open GOP: I B B P. One frame is lost before the last.
    let packets = PacketTable::in_file(vec![0; 7], vec![1; 7], vec![0; 7], None);
    let order = DisplayOrder {
        pictures: vec![0, 1, 4, 5, 3, 6],
        frames: Arc::new(vec![0, 1, 4, 5, 3, LOST, 6]),
        entries: Arc::new(vec![0, 3]),
    };
    let track = Track::new(packets, order, Timeline::new((0..7).collect(), 7, Clock::new((1, 1))));

    let all = [0, 1, 2, 3, 4, 5, 6];
    assert_eq!(all.map(|packet| track.rank(packet)), [0, 1, 1, 4, 2, 3, 5]);
    assert_eq!(track.reordering, 1);
    assert_eq!(all.map(|packet| track.entry_for(packet)), [0, 0, 0, 3, 0, 0, 3]);
    assert_eq!(all.map(|packet| track.entry_after(packet)), [3, 3, 3, 7, 7, 7, 7]);
    assert_eq!([0, 3, 4].map(|packet| track.entry_before(packet)), [None, Some(0), Some(3)]);
    assert_eq!([3, 4, 5].map(|frame| track.is_key_frame(frame)), [false, true, false]);
    assert_eq!([4, 5].map(|frame| track.packet_of(frame)), [Some(3), None]);
}

fn open(clip: &str) -> (Container, IndexSource) {
    let path = format!("{}/data/clips/{clip}", env!("CARGO_MANIFEST_DIR"));
    open_video(Blob::from_file(path).unwrap(), None, &Context::new()).unwrap()
}

fn assert_same_frames(ours: &Track, theirs: &Track) {
    assert_eq!(ours.frames, theirs.frames);
    assert_eq!(ours.entries, theirs.entries);
    for frame in 0..ours.len() {
        assert_eq!(ours.timeline.pts(frame), theirs.timeline.pts(frame));
    }
}

#[test]
fn sample_tables_and_headers_give_the_frames_that_a_decoder_gives() {
    let mp4s =
        ["pattern/bars.mp4", "pattern/counter.mp4", "fractal/spiral.mp4", "fractal/seahorse.mp4"];
    for clip in mp4s.into_iter().chain(["pattern/gradient.mkv", "fractal/valley.webm"]) {
        let (container, source) = open(clip);
        assert_eq!(matches!(source, IndexSource::SampleTables(_)), mp4s.contains(&clip));
        let decoded = Track::build_by_decoding(&container).unwrap();
        assert_eq!(decoded.replayed_from, Some(0));
        for source in [source, IndexSource::Demuxer(container.demuxer().unwrap())] {
            let track = Track::build(&container, source).unwrap();
            assert_eq!(track.replayed_from, None, "{clip}");
            assert_same_frames(&track, &decoded);
        }
    }
}

#[test]
fn sample_tables_give_the_packets_that_ffmpeg_demuxes() {
    let (container, IndexSource::SampleTables(tables)) = open("pattern/bars.mp4") else {
        panic!("the clip has no sample tables");
    };
    let listed = tables.packets;
    let demuxed = Track::build_by_decoding(&container).unwrap().packets;
    assert_eq!((listed.len(), demuxed.len()), (72, 72));
    for packet in 0..72 {
        let row = |table: &PacketTable| {
            (table.offset(packet), table.size(packet), table.pts(packet), table.is_key(packet))
        };
        assert_eq!(row(&listed), row(&demuxed));
    }
    assert_eq!(listed.fetch(&container, 0..72).unwrap(), demuxed.fetch(&container, 0..72).unwrap());
}
