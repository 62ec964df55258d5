//! NPY files. What is read must be written and read again unchanged.

#![no_main]

use reelset::format::npy;
use reelset_fuzz::{blob, limits};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(tensor) = npy::read(&blob(data), &limits()) else { return };
    let _ = tensor.to_standard();
    let written = npy::to_bytes(&tensor).expect("an array that NPY held");
    let again = npy::read(&written.into(), &limits()).expect("our own file");
    assert_eq!((again.shape(), again.data()), (tensor.shape(), tensor.data()));
});
