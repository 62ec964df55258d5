//! Which row replaces a bad one, and when to give up.
//!
//! Each index of an epoch has a fixed list of candidates: its own source, and then the others in an
//! order that is drawn for that index. The first that loads is taken, so the choice depends on
//! neither threads nor timing. The pass gives up when one index has tried [`MAX_BAD_ROWS`]
//! candidates, or when so many consecutive indices have bad rows of their own.

use std::iter;

use crate::base::{Error, Result};
use crate::loader::seed_hash::SeedHash;

/// So many consecutive bad rows point to a fault of the whole dataset, or of the options.
const MAX_BAD_ROWS: usize = 100;

/// A row that was replaced, and why.
pub(in crate::loader) struct BadRow {
    pub(in crate::loader) row: usize,
    pub(in crate::loader) error: Error,
}

/// The sources to try for one index, in order. A source is a row, or a given pair.
///
/// Those that fit the index's bucket come first.
pub(super) fn candidates(
    own_source: usize,
    source_count: usize,
    hash: SeedHash,
    fits: impl Fn(usize) -> bool + Copy,
) -> impl Iterator<Item = usize> {
    let shuffled = (0..source_count).map(move |index| hash.shuffled(index, source_count));
    let others = shuffled.filter(move |source| *source != own_source);
    let fitting = others.clone().filter(move |source| fits(*source));
    let unfitting = others.filter(move |source| !fits(*source));
    iter::once(own_source).chain(fitting).chain(unfitting).take(MAX_BAD_ROWS)
}

/// The error for an index whose [`candidates`] were all bad.
pub(super) fn no_candidate_left(bad_rows: &[BadRow]) -> Error {
    let last = &bad_rows[bad_rows.len() - 1].error;
    if bad_rows.len() == MAX_BAD_ROWS {
        too_many_bad_rows(last)
    } else {
        last.clone().during("every row is bad, the last of them so")
    }
}

fn too_many_bad_rows(last: &Error) -> Error {
    last.clone().during(format!("{MAX_BAD_ROWS} rows running were bad, the last of them so"))
}

/// The distinct rows that were bad since the last index whose own row was good.
#[derive(Default)]
pub(in crate::loader) struct ConsecutiveBadRows {
    rows: Vec<usize>,
}

impl ConsecutiveBadRows {
    /// Takes the bad rows of the next index, of which the first is its own. It fails at the limit.
    pub(in crate::loader) fn count(&mut self, bad_rows: &[BadRow]) -> Result<()> {
        let Some(own) = bad_rows.first() else {
            self.rows.clear();
            return Ok(());
        };
        // One bad row may have many clips in an epoch.
        if !self.rows.contains(&own.row) {
            self.rows.push(own.row);
        }
        if self.rows.len() == MAX_BAD_ROWS { Err(too_many_bad_rows(&own.error)) } else { Ok(()) }
    }
}
