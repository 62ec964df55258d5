//! A Paddle tar, by its members, since few mutations of a tar would keep its checksums.

#![no_main]

use reelset::ParameterConfig;
use reelset_fuzz::{parts, read_arrays};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in ["w.protobuf", "w", "b.protobuf", "b"].into_iter().zip(parts(data)) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, content).expect("a member");
        let _ = ParameterConfig::from_model_protobuf(content);
        if let Ok(config) = ParameterConfig::from_protobuf(content) {
            ParameterConfig::from_protobuf(&config.to_protobuf()).expect("our own message");
        }
    }
    read_arrays(tar.into_inner().expect("a tar").into());
});
