//! The Rust calls of the reader and the writer. Codecs and containers are covered from Python.

#![cfg(feature = "video")]

use reelset::ndarray::{Array4, Axis, s};
use reelset::{
    Blob, Context, EncodeOptions, ErrorKind, Limit, Limits, PixelFormat, Sample, Size,
    VideoOptions, VideoReader, VideoWriter,
};

const CLIP: &str = "data/clips/pattern/bars.mp4";

fn encode<T: Sample>(frames: &Array4<T>, options: &EncodeOptions) -> Blob {
    let mut writer = VideoWriter::in_memory(options).unwrap();
    frames.outer_iter().for_each(|frame| writer.write(frame).unwrap());
    writer.finish().unwrap()
}

#[test]
fn every_way_to_ask_gives_the_frames_of_a_plain_pass() {
    let mut video = VideoReader::open(CLIP).unwrap();
    let all = video.get_range(..).unwrap();
    assert!(video.frames().map(Result::unwrap).eq(all.outer_iter().map(|frame| frame.to_owned())));
    assert_eq!(video.get_range(5..=7).unwrap(), all.slice(s![5..8, .., .., ..]));
    assert_eq!(video.get_at_seconds(&[1.0], None).unwrap(), all.select(Axis(0), &[24]));
    assert_eq!(video.segment(2.0, 2.5).unwrap().get(1).unwrap(), all.index_axis(Axis(0), 49));
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..20 {
        let frames: Vec<usize> = (0..random.usize(1..6)).map(|_| random.usize(..72)).collect();
        assert_eq!(video.get_batch(&frames).unwrap(), all.select(Axis(0), &frames));
    }
    assert_eq!(video.get_range(70..usize::MAX).unwrap_err().kind(), ErrorKind::OutOfRange);
}

#[test]
fn sixteen_bits_need_their_own_sample_type() {
    let depth =
        Array4::from_shape_fn((3, 9, 7, 1), |(t, y, x, _)| (t * 20_000 + y * 300 + x) as u16);
    let file = encode(&depth, &EncodeOptions::new().with_lossless(true));
    let mut video =
        VideoReader::from_blob(file, &VideoOptions::new().with_pixel_format(PixelFormat::Gray16))
            .unwrap();
    assert_eq!(video.get_batch_as::<u16>(&[0, 1, 2]).unwrap(), depth);
    assert_eq!(video.get_batch(&[0]).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_batch_past_the_limit_is_refused() {
    let limits = Limits::default().with(Limit::BatchBytes, 600);
    let options = VideoOptions::new()
        .with_size(Size { width: 10, height: 10 })
        .with_context(Context::new().with_limits(limits));
    let mut video = VideoReader::open_with(CLIP, &options).unwrap();
    assert_eq!(video.get_batch(&[0, 1]).unwrap().shape(), [2, 10, 10, 3]);
    assert_eq!(video.get_batch(&[0, 1, 2]).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn indexing_can_be_cancelled() {
    let cancel = reelset::Cancel::new();
    cancel.cancel();
    let options = VideoOptions::new().with_context(Context::new().with_cancel(cancel));
    let error = VideoReader::open_with("data/clips/pattern/gradient.mkv", &options).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
}

#[test]
fn verifying_reports_each_row() {
    let dataset = reelset::Dataset::open("data/clips").unwrap();
    let (sender, receiver) = std::sync::mpsc::channel();
    let options = reelset::VerifyOptions::new()
        .with_threads(0)
        .with_progress(move |now| sender.send((now.rows, now.total_rows)).unwrap());
    let report = reelset::verify(&dataset, &options).unwrap();
    assert_eq!((report.rows, report.bad.len()), (6, 0));
    let mut seen: Vec<_> = receiver.try_iter().collect();
    seen.sort_unstable();
    assert_eq!(seen, [1, 2, 3, 4, 5, 6].map(|rows| (rows, 6)));
}
