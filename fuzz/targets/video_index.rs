//! A stored index: changes to make to it, then the video that it is of.

#![no_main]

use reelset_fuzz::{blob, context, parts};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = parts(data);
    let changes = parts.next().unwrap_or_default();
    reelset::fuzzing::video_index(changes, blob(parts.next().unwrap_or_default()), &context());
});
