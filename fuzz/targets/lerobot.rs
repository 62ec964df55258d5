//! A LeRobot dataset without its videos: `meta/info.json`, the episodes, the tasks, the statistics,
//! and then the steps. The first byte picks the files' names, which are those of v2 or of v3.

#![no_main]

use std::collections::HashMap;

use reelset::internal::{ItemOptions, StepItems};
use reelset::{Dataset, OpenOptions};
use reelset_fuzz::{context, parts, read_dataset, write};

const V2: &[&str] = &[
    "v2/meta/episodes.jsonl",
    "v2/meta/tasks.jsonl",
    "v2/meta/episodes_stats.jsonl",
    "v2/data/chunk-000/episode_000000.parquet",
    "v2/data/chunk-000/episode_000001.parquet",
];
const V3: &[&str] = &[
    "v3/meta/episodes/chunk-000/file-000.parquet",
    "v3/meta/tasks.parquet",
    "v3/meta/stats.json",
    "v3/data/chunk-000/file-000.parquet",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, files)) = data.split_first() else { return };
    let (version, names) = if choice % 2 == 0 { ("v2", V2) } else { ("v3", V3) };
    let mut files = parts(files);
    let info = write(&format!("{version}/meta/info.json"), files.next().unwrap_or_default());
    for name in names {
        write(name, files.next().unwrap_or_default());
    }
    let root = info.ancestors().nth(2).expect("a folder");
    read_dataset(root);
    if let Ok(dataset) = Dataset::open_with(root, &OpenOptions::new().with_context(context())) {
        read_steps(&dataset);
    }
});

fn read_steps(dataset: &Dataset) {
    let Some(steps) = dataset.steps() else { return };
    let _ = (steps.stats(), steps.info_json(), steps.episodes_json());
    for episode in steps.episodes() {
        assert!(episode.rows().end <= dataset.len());
    }
    let offsets = HashMap::from([("action".to_owned(), vec![-1.0 / steps.fps(), 0.0])]);
    let options = ItemOptions { offsets, episodes: None, tolerance: 1e-4, depth_in_metres: false };
    let Ok(items) = StepItems::new(dataset, &options) else { return };
    for item in 0..items.count().min(8) {
        let _ = items.read(&[items.row(item).expect("it was counted")]);
    }
}
