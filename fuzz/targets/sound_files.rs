//! WAV, FLAC, bare frames of MP3, ADTS and AC-3, and an MP4's tables of sound.

#![no_main]

use reelset_fuzz::{blob, context};

libfuzzer_sys::fuzz_target!(|data: &[u8]| reelset::fuzzing::sound_files(&blob(data), &context()));
