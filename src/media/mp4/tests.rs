//! Boxes written by ISO/IEC 14496-12, and the packets that they describe.

use std::collections::BTreeMap;

use super::{Movie, SampleTables, move_index_first};
use crate::base::{ErrorKind, Limit, Limits, Result};
use crate::blob::Blob;

const TRACK_ID: u32 = 7;
const NORMAL_RATE: u32 = 1 << 16;
const VERSION_1: u32 = 1 << 24;
const MINUS_ONE: u32 = u32::MAX;

fn boxed(box_type: &str, body: &[u8]) -> Vec<u8> {
    [&(8 + body.len() as u32).to_be_bytes(), box_type.as_bytes(), body].concat()
}

/// A movie of one track, as the words of its leaf boxes. Each begins with its version and flags.
#[derive(Clone)]
struct TestMovie(BTreeMap<&'static str, Vec<u32>>);

impl TestMovie {
    /// Five samples in three chunks. The movie has 1000 ticks a second, and the track 600.
    fn new() -> Self {
        Self(BTreeMap::new())
            .with("mvhd", &[0, 0, 0, 1000, 0])
            .with("tkhd", &[0, 0, 0, TRACK_ID])
            .with("mdhd", &[0, 0, 0, 600, 0])
            .with("stsd", &[0, 1, 8, u32::from_be_bytes(*b"avc1")])
            .with("stsz", &[0, 0, 5, 10, 20, 30, 40, 50])
            .with("stts", &[0, 2, 3, 20, 2, 30])
            .with("stsc", &[0, 2, 1, 2, 1, 3, 1, 1])
            .with("stco", &[0, 3, 100, 200, 300])
    }

    fn with(mut self, box_type: &'static str, words: &[u32]) -> Self {
        self.0.insert(box_type, words.to_vec());
        self
    }

    fn without(mut self, box_type: &str) -> Self {
        self.0.remove(box_type);
        self
    }

    fn leaves(&self, box_types: &[&str]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for box_type in box_types {
            if let Some(words) = self.0.get(box_type) {
                let body: Vec<u8> = words.iter().flat_map(|word| word.to_be_bytes()).collect();
                bytes.extend(boxed(box_type, &body));
            }
        }
        bytes
    }

    fn moov(&self) -> Vec<u8> {
        let tables = self.leaves(&["stsd", "stts", "ctts", "stss", "stsc", "stsz", "stco", "co64"]);
        let mdia = [self.leaves(&["mdhd"]), boxed("minf", &boxed("stbl", &tables))].concat();
        let mut trak = self.leaves(&["tkhd"]);
        if self.0.contains_key("elst") {
            trak.extend(boxed("edts", &self.leaves(&["elst"])));
        }
        trak.extend(boxed("mdia", &mdia));
        boxed("moov", &[self.leaves(&["mvhd", "mvex"]), boxed("trak", &trak)].concat())
    }

    fn read(&self) -> Result<Option<SampleTables>> {
        SampleTables::read(&open(self.moov())?, TRACK_ID, "video", &Limits::default())
    }

    fn tables(&self) -> SampleTables {
        self.read().unwrap().unwrap()
    }

    fn times(&self) -> Vec<i64> {
        let packets = self.tables().packets;
        (0..packets.len()).map(|packet| packets.pts(packet).unwrap()).collect()
    }

    fn offsets(&self) -> Vec<u64> {
        let packets = self.tables().packets;
        (0..packets.len()).map(|packet| packets.offset(packet).unwrap()).collect()
    }
}

fn open(file: Vec<u8>) -> Result<Movie> {
    let file = Blob::from(file);
    Movie::read(&file, &file.head(16)?, "video", &Limits::default())
}

fn ftyp() -> Vec<u8> {
    boxed("ftyp", b"isom\0\0\0\0")
}

#[test]
fn samples_lie_one_after_another_in_their_chunks() {
    let movie = TestMovie::new();
    assert_eq!(movie.offsets(), [100, 110, 200, 230, 300]);
    assert_eq!(movie.tables().packets.byte_range(3), 230..270);
    assert_eq!(movie.clone().with("stsz", &[0, 8, 5]).offsets(), [100, 108, 200, 208, 300]);

    let wide = movie.without("stco").with("co64", &[0, 3, 0, 100, 1, 0, 2, 5]);
    assert_eq!(wide.offsets(), [100, 110, 1 << 32, (1 << 32) + 30, (2 << 32) + 5]);
}

#[test]
fn times_are_the_sum_of_earlier_deltas_and_a_signed_offset() {
    let movie = TestMovie::new();
    assert_eq!(movie.times(), [0, 20, 40, 60, 90]);
    let tables = movie.tables();
    assert_eq!((tables.timescale, tables.last_duration), (600, 30));
    assert_eq!(tables.shown, i64::MIN..i64::MAX);

    let ctts = [VERSION_1, 4, 1, 0, 1, 20, 1, -20i32 as u32, 2, 0];
    assert_eq!(movie.with("ctts", &ctts).times(), [0, 40, 20, 60, 90]);
}

#[test]
fn headers_of_version_1_have_longer_dates() {
    let movie = TestMovie::new()
        .with("tkhd", &[VERSION_1, 0, 0, 0, 0, TRACK_ID])
        .with("mdhd", &[VERSION_1, 0, 0, 0, 0, 90_000]);
    assert_eq!(movie.tables().timescale, 90_000);
}

#[test]
fn sync_samples_count_from_one_and_without_a_list_all_are() {
    let keys = |movie: TestMovie| [0, 1, 2, 3, 4].map(|n| movie.tables().packets.is_key(n));
    assert_eq!(keys(TestMovie::new()), [true; 5]);
    assert_eq!(
        keys(TestMovie::new().with("stss", &[0, 2, 1, 5])),
        [true, false, false, false, true]
    );
    assert_eq!(keys(TestMovie::new().with("stss", &[0, 0])), [false; 5]);
}

#[test]
fn an_edit_shifts_the_times_and_hides_those_outside_it() {
    // 101 ms are 60.6 ticks of the track.
    let cut = TestMovie::new().with("elst", &[0, 1, 101, 20, NORMAL_RATE]);
    assert_eq!(cut.times(), [-20, 0, 20, 40, 70]);
    assert_eq!(cut.tables().shown, 0..61);

    let narrow = [0, 2, 500, MINUS_ONE, NORMAL_RATE, 100, 20, NORMAL_RATE];
    let wide =
        [VERSION_1, 2, 0, 500, MINUS_ONE, MINUS_ONE, NORMAL_RATE, 0, 100, 0, 20, NORMAL_RATE];
    for elst in [&narrow[..], &wide] {
        let late = TestMovie::new().with("elst", elst);
        assert_eq!(late.times(), [280, 300, 320, 340, 370]);
        assert_eq!(late.tables().shown, 300..360);
    }
    assert_eq!(TestMovie::new().with("elst", &[0, 0]).times(), [0, 20, 40, 60, 90]);
}

#[test]
fn false_or_unusual_tables_are_left_to_the_demuxer() {
    let cases: &[(&str, &'static str, &[u32])] = &[
        ("no samples", "stsz", &[0, 0, 0]),
        ("fewer sizes than samples", "stsz", &[0, 0, 5, 10, 20, 30, 40]),
        ("fewer deltas than samples", "stts", &[0, 1, 4, 20]),
        ("a false entry count", "stts", &[0, u32::MAX, 5, 20]),
        ("a step backwards", "stts", &[0, 2, 4, 20, 1, MINUS_ONE]),
        ("fewer composition offsets than samples", "ctts", &[0, 1, 4, 0]),
        ("too few chunks", "stco", &[0, 2, 100, 200]),
        ("a false chunk count", "stco", &[0, 4, 100, 200, 300]),
        ("empty chunks", "stsc", &[0, 1, 1, 0, 1]),
        ("sync sample 0", "stss", &[0, 1, 0]),
        ("a sync sample past the end", "stss", &[0, 2, 1, 6]),
        ("a repeated sync sample", "stss", &[0, 2, 1, 1]),
        ("two sample descriptions", "stsd", &[0, 2]),
        ("a timescale of 0", "mdhd", &[0, 0, 0, 0, 0]),
        ("another track", "tkhd", &[0, 0, 0, TRACK_ID + 1]),
        ("two edits", "elst", &[0, 2, 50, 0, NORMAL_RATE, 50, 60, NORMAL_RATE]),
        ("double speed", "elst", &[0, 1, 100, 0, 2 * NORMAL_RATE]),
        ("only a pause", "elst", &[0, 1, 100, MINUS_ONE, NORMAL_RATE]),
        ("an edit of no length", "elst", &[0, 1, 0, 0, NORMAL_RATE]),
        ("an endless edit", "elst", &[VERSION_1, 1, MINUS_ONE, MINUS_ONE, 0, 0, NORMAL_RATE]),
    ];
    for (case, box_type, words) in cases {
        assert!(TestMovie::new().with(box_type, words).read().unwrap().is_none(), "{case}");
    }
    for box_type in ["tkhd", "mdhd", "stsd", "stsz", "stts", "stsc", "stco"] {
        assert!(TestMovie::new().without(box_type).read().unwrap().is_none(), "no {box_type}");
    }
    let overflow = TestMovie::new().without("stco").with("co64", &[0, 3, 0, 0, 0, 0, !0, !0]);
    assert!(overflow.read().unwrap().is_none());
}

#[test]
fn runs_that_are_too_long_are_expanded_only_as_far_as_the_samples_go() {
    let movie =
        TestMovie::new().with("stts", &[0, 1, u32::MAX, 20]).with("stsc", &[0, 1, 1, u32::MAX, 1]);
    assert_eq!(movie.times(), [0, 20, 40, 60, 80]);
    assert_eq!(movie.offsets(), [100, 110, 130, 160, 200]);
}

#[test]
fn too_many_samples_a_huge_index_and_encryption_are_refused() {
    let refusal = |movie: TestMovie| movie.read().err().unwrap();
    assert_eq!(refusal(TestMovie::new().with("stsz", &[0, 1, u32::MAX])).kind(), ErrorKind::Limit);
    let encrypted = TestMovie::new().with("stsd", &[0, 1, 8, u32::from_be_bytes(*b"encv")]);
    assert_eq!(refusal(encrypted).to_string(), "the video is encrypted");

    let file = Blob::from(TestMovie::new().moov());
    let limits = Limits::default().with(Limit::HeaderBytes, file.len() - 1);
    let error = Movie::read(&file, &file.head(16).unwrap(), "video", &limits).err().unwrap();
    assert!(error.to_string().starts_with("the size of the video's index is"), "{error}");
}

#[test]
fn the_index_is_found_behind_boxes_of_each_kind_of_size() {
    let moov = TestMovie::new().moov();
    let large_mdat = [&[0, 0, 0, 1][..], b"mdat", &20u64.to_be_bytes(), b"data"].concat();
    let moov_to_the_end = [&[0; 4], &moov[4..]].concat();
    let movie = open([ftyp(), large_mdat, moov_to_the_end].concat()).unwrap();
    assert_eq!((movie.mdat_offset, movie.moov_offset), (Some(16), 36));
    assert_eq!(movie.tracks().count(), 1);
    assert!(!movie.is_fragmented());
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let refusal = |parts: &[&[u8]]| open(parts.concat()).err().unwrap().to_string();
    let mdat = boxed("mdat", &[0; 100]);
    assert!(refusal(&[&ftyp(), &mdat]).contains("has no index"));
    assert!(
        refusal(&[&ftyp(), &mdat[..50]]).ends_with("it has 66 bytes, but its data runs to 124")
    );

    let fragmented = TestMovie::new().with("mvex", &[]).moov();
    assert!(open([&fragmented[..], &mdat].concat()).unwrap().is_fragmented());
    assert!(refusal(&[&fragmented, &mdat[..50]]).contains("truncated: it has"));
}

#[test]
fn the_outline_keeps_the_descriptions_and_drops_the_samples() {
    let movie = TestMovie::new();
    let outline = open([ftyp(), movie.moov()].concat()).unwrap().outline();
    let bare = movie.without("stsz").without("stts").without("stsc").without("stco");
    assert_eq!(outline, [ftyp(), bare.moov(), boxed("free", &[0; 248])].concat());
}

fn index_first(file: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    move_index_first(&file.to_vec().into(), &mut out).unwrap();
    out
}

#[test]
fn moving_the_index_first_shifts_each_chunk_by_its_size() {
    let mdat = boxed("mdat", &[9; 400]);
    let narrow = |by| TestMovie::new().with("stco", &[0, 3, 100 + by, 200 + by, 300 + by]).moov();
    let wide = |by| TestMovie::new().without("stco").with("co64", &[0, 1, 1, 100 + by]).moov();
    let movies: [fn(u32) -> Vec<u8>; 2] = [narrow, wide];
    for moov in movies {
        let moved = index_first(&[ftyp(), mdat.clone(), moov(0)].concat());
        assert_eq!(moved, [ftyp(), moov(moov(0).len() as u32), mdat.clone()].concat());
        assert_eq!(index_first(&moved), moved);
    }
}

#[test]
fn the_index_stays_last_if_an_offset_would_outgrow_its_field() {
    let moov = TestMovie::new().with("stco", &[0, 1, u32::MAX - 8]).moov();
    let file = [ftyp(), boxed("mdat", &[9; 40]), moov].concat();
    assert_eq!(index_first(&file), file);
}
