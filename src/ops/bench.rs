//! How fast a dataset loads, and what holds it back.
//!
//! The job runs a real loader and drops its batches. The decoder threads time themselves, and the
//! share of their time in which they wait for data tells whether fetching or decoding is the limit.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::base::{Error, Result};
use crate::dataset::Dataset;
use crate::loader::{ClipLoader, LoaderOptions};

/// Decoders that wait for data more than this share of their time are held back by fetching.
const STARVED_SHARE: f64 = 0.2;

/// How many of the loaded rows are opened again, to see which frames their windows can reach.
const REACH_ROWS: usize = 100;

/// The result of [`bench`]. `reelset bench --json` prints it with these field names.
#[derive(Debug, Serialize)]
pub(crate) struct Throughput {
    pub(crate) clips: usize,
    pub(crate) seconds: f64,
    pub(crate) clips_per_second: f64,
    pub(crate) first_batch_seconds: f64,
    /// The share of the decoding threads' time in which they had nothing to decode.
    pub(crate) waiting_share: f64,
    pub(crate) limit: Bottleneck,
    pub(crate) skipped_rows: usize,
    /// For windows at key frames: the share of the loaded videos' frames that any of them shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reachable_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bottleneck {
    Decoding,
    Fetching,
}

/// Loads one epoch, or as much of it as fits in the time. A second epoch would measure the caches.
pub(crate) fn bench(
    dataset: &Dataset,
    options: &LoaderOptions,
    time_limit: Duration,
) -> Result<Throughput> {
    let loader = ClipLoader::new(dataset, options)?;
    let began = Instant::now();
    let mut batches = loader.iter();
    let mut clips = 0;
    let mut rows = BTreeSet::new();
    let mut first_batch = None;
    let mut timings = batches.timings();
    while let Some(batch) = batches.next() {
        let batch = batch?;
        clips += batch.rows().len();
        if rows.len() < REACH_ROWS {
            rows.extend(batch.rows());
        }
        // They are gone once the pass has ended.
        timings = batches.timings();
        first_batch.get_or_insert(began.elapsed());
        if began.elapsed() >= time_limit {
            break;
        }
    }
    let seconds = began.elapsed().as_secs_f64();
    drop(batches);
    let first_batch = first_batch.ok_or_else(|| Error::invalid("the dataset has no rows"))?;
    let waiting_share = timings.starved.div_duration_f64(timings.starved + timings.decoding);
    Ok(Throughput {
        clips,
        seconds,
        clips_per_second: clips as f64 / seconds,
        first_batch_seconds: first_batch.as_secs_f64(),
        waiting_share,
        limit: if waiting_share > STARVED_SHARE {
            Bottleneck::Fetching
        } else {
            Bottleneck::Decoding
        },
        skipped_rows: loader.skipped().len(),
        reachable_share: loader.reach_from_key_frames(dataset, rows)?,
    })
}
