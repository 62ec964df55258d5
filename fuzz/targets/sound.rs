//! Whole files of sound, through tags, Ogg pages, the counting of packets, FFmpeg and the resampler.

#![no_main]

use reelset::{AudioOptions, AudioReader};
use reelset_fuzz::{blob, context};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut options = AudioOptions::new().with_context(context());
    if data.len() % 2 == 1 {
        options = options.with_sample_rate(8000).with_channels(1);
    }
    let Ok(mut reader) = AudioReader::from_blob(blob(data), &options) else { return };
    let (Ok(len), Ok(metadata)) = (reader.len(), reader.metadata()) else { return };
    for start in [0, len / 2, len.saturating_sub(300)] {
        let samples = start..len.min(start + 300);
        if let Ok(found) = reader.get(samples.clone()) {
            assert_eq!(found.shape(), [metadata.channels, samples.len()]);
        }
    }
});
