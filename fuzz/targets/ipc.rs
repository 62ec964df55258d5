//! Arrow files and streams.

#![no_main]

use reelset_fuzz::{read_dataset, write};

libfuzzer_sys::fuzz_target!(|data: &[u8]| read_dataset(&write("shard.arrow", data)));
