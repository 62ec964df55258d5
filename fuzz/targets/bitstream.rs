//! Packet headers: a byte that picks the codec, the stream's headers, then packets.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((codec, rest)) = data.split_first() else { return };
    let mut parts = reelset_fuzz::parts(rest);
    reelset::fuzzing::bitstream(*codec, parts.next().unwrap_or_default(), parts);
});
