//! A shard of Zarr v3. The first byte chooses its codecs, and the rest is the shard.
//!
//! The indexes have no checksum, which would stop nearly every input at the door.

#![no_main]

use reelset_fuzz::{read_arrays, zip};

const BYTES: &str = r#"{"name": "bytes", "configuration": {"endian": "little"}}"#;

fn sharding(chunk_shape: &str, codecs: &str, location: &str) -> String {
    format!(
        r#"{{"name": "sharding_indexed", "configuration": {{"chunk_shape": {chunk_shape},
        "codecs": [{codecs}], "index_codecs": [{BYTES}], "index_location": "{location}"}}}}"#
    )
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, shard)) = data.split_first() else { return };
    let location = if choice & 1 == 0 { "end" } else { "start" };
    let (data_type, fill, mut codecs) = match choice >> 2 & 3 {
        0 => ("uint8", "7", BYTES.to_owned()),
        1 => ("uint8", "0", format!(r#"{BYTES}, "zstd""#)),
        _ => ("string", r#""""#, r#""vlen-utf8""#.to_owned()),
    };
    if choice & 2 != 0 {
        codecs = sharding("[1, 2]", &codecs, location);
    }
    let metadata = format!(
        r#"{{"zarr_format": 3, "node_type": "array", "shape": [3, 4], "data_type": "{data_type}",
        "chunk_grid": {{"name": "regular", "configuration": {{"chunk_shape": [4, 4]}}}},
        "chunk_key_encoding": "default", "fill_value": {fill}, "codecs": [{}]}}"#,
        sharding("[2, 2]", &codecs, location)
    );
    read_arrays(zip([("zarr.json", metadata.as_bytes()), ("c/0/0", shard)]));
});
