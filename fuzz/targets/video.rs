//! Whole videos, through the index, FFmpeg and the conversion of pixels.

#![no_main]

use reelset::{Size, VideoOptions, VideoReader};
use reelset_fuzz::{blob, context};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut options = VideoOptions::new().with_context(context());
    if data.len() % 2 == 1 {
        options = options.with_size(Size { width: 21, height: 10 });
    }
    let Ok(mut reader) = VideoReader::from_blob(blob(data), &options) else { return };
    let _ = (reader.metadata(), reader.key_frames(), reader.indices_at_seconds(&[0.1], None));
    let Ok(len @ 1..) = reader.len() else { return };
    if let Ok(frames) = reader.get_batch(&[len - 1, 0, len / 2]) {
        assert_eq!(frames.shape()[0], 3);
    }
    let _ = reader.segment(0.1, 0.2).and_then(|mut segment| segment.get(0));
});
