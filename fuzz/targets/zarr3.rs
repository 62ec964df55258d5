//! Zarr v3's metadata and codecs: a `zarr.json`, then the first chunk or shard.
//!
//! It is read as the root, and as the member of a group, whose attributes are written again.

#![no_main]

use std::io::Cursor;

use reelset::format::{ArrayFile, Format, SaveOptions, zarr};
use reelset_fuzz::{context, parts, read_arrays, zip};

const GROUP: &[u8] = br#"{"zarr_format": 3, "node_type": "group"}"#;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = parts(data);
    let (metadata, chunk) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let chunks = ["c", "c/0", "c/0/0", "c.0.0", "0.0"].map(|key| (key, chunk));
    read_arrays(zip(chunks.into_iter().chain([("zarr.json", metadata)])));

    let group = zip([("zarr.json", GROUP), ("a/zarr.json", metadata)]);
    let file = ArrayFile::from_blob(group, &context()).expect("a bad member hides nothing");
    let options = SaveOptions::new().with_zarr(zarr::Options::new().with_zarr_format(3));
    let mut copy = Cursor::new(Vec::new());
    if file.write(&mut copy, Format::Zarr, &options).is_ok() {
        let copy = ArrayFile::from_blob(copy.into_inner().into(), &context());
        assert!(copy.expect("what was written opens").names().eq(file.names()));
    }
});
