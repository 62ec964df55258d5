//! The index of a sharded model, and then one shard.

#![no_main]

use reelset::format::ArrayFile;
use reelset_fuzz::{context, parts, read_opened_arrays, write};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = parts(data);
    let index = write("model/model.safetensors.index.json", parts.next().unwrap_or_default());
    write("model/a.safetensors", parts.next().unwrap_or_default());
    if let Ok(file) = ArrayFile::open(index, &context()) {
        read_opened_arrays(&file);
    }
});
