//! Metadata files beside videos, in the format that the first byte picks.

#![no_main]

use reelset_fuzz::{read_dataset, write};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, table)) = data.split_first() else { return };
    let format = ["csv", "tsv", "jsonl", "parquet"][usize::from(*choice) % 4];
    write(&format!("{format}/a.mp4"), b"");
    let table = write(&format!("{format}/metadata.{format}"), table);
    read_dataset(table.parent().expect("a folder"));
});
