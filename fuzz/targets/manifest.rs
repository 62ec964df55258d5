//! A dataset's list of shards.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| reelset_fuzz::read_sample_with("reelset.json", data));
