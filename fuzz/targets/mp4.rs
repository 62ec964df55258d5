//! The boxes and sample tables of MP4.

#![no_main]

use reelset_fuzz::{blob, limits};

libfuzzer_sys::fuzz_target!(|data: &[u8]| reelset::fuzzing::mp4(&blob(data), &limits()));
