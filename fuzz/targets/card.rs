//! A dataset's card: its YAML, configs, patterns and features.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| reelset_fuzz::read_sample_with("README.md", data));
