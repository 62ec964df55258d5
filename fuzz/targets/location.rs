//! Paths, URLs and chains of archives.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| reelset::fuzzing::location(text));
