//! Zarr v2's metadata and codecs: a `.zarray`, then the first chunk.

#![no_main]

use reelset_fuzz::{parts, read_arrays, zip};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let files = [&[".zarray"][..], &["0", "0.0", "0/0"], &[".zattrs"]];
    let mut members = Vec::new();
    for (names, content) in files.into_iter().zip(parts(data)) {
        members.extend(names.iter().map(|name| (*name, content)));
    }
    read_arrays(zip(members));
});
