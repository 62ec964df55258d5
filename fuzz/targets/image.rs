//! Images of every format.

#![no_main]

use reelset::{Feature, Image};
use reelset_fuzz::{blob, context};

libfuzzer_sys::fuzz_target!(|data: &[u8]| drop(Image::new().open_file(blob(data), &context())));
