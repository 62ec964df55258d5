//! Whole files of any array format: safetensors, NPZ, and the zips and tars themselves.

#![no_main]

use reelset_fuzz::{blob, read_arrays};

libfuzzer_sys::fuzz_target!(|data: &[u8]| read_arrays(blob(data)));
