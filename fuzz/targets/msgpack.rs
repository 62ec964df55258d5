//! msgpack documents, with the arrays of msgpack-numpy.

#![no_main]

use reelset::format::msgpack;
use reelset_fuzz::{blob, limits, read_arrays};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(document) = msgpack::read(&blob(data), &limits()) {
        let _ = msgpack::write(std::io::sink(), &document, msgpack::Layout::Current);
    }
    let _ = msgpack::from_slice::<reelset::Tensor>(data);
    read_arrays(blob(data));
});
