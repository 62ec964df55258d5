//! Parquet shards: footers, page indexes, pages, and the byte ranges of cells.

#![no_main]

use reelset_fuzz::{read_dataset, write};

libfuzzer_sys::fuzz_target!(|data: &[u8]| read_dataset(&write("shard.parquet", data)));
