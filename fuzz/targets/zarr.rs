//! Zarr's metadata and codecs: a `.zarray`, then the first chunk.

#![no_main]

use std::io::{Cursor, Write};

use reelset_fuzz::{parts, read_arrays};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut store = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let files = [&[".zarray"][..], &["0", "0.0", "0/0"], &[".zattrs"]];
    for (names, content) in files.into_iter().zip(parts(data)) {
        for name in names {
            store.start_file(*name, options).expect("a member");
            store.write_all(content).expect("its bytes");
        }
    }
    read_arrays(store.finish().expect("a zip").into_inner().into());
});
