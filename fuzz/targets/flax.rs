//! msgpack documents, with the arrays of Flax.

#![no_main]

use reelset::format::ArrayFile;
use reelset_fuzz::{blob, context, read_opened_arrays};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = ArrayFile::from_blob(blob(data), &context());
    if let Ok(file) = file.and_then(ArrayFile::decode_flax) {
        read_opened_arrays(&file);
    }
});
