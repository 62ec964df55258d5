//! Finding rows among consecutive parts, such as shards, row groups or pages.
//!
//! The parts are described by their `starts`: the first row of each, followed by the number of rows
//! in all. A part may be empty.

use std::ops::Range;

use crate::base::{Error, Result};

/// The `starts` of parts with these numbers of rows, which may come from a damaged file.
pub(crate) fn row_starts(lengths: impl IntoIterator<Item = usize>) -> Result<Vec<usize>> {
    let mut starts = vec![0];
    let mut total = 0usize;
    for len in lengths {
        total = total.saturating_add(len);
        if total > isize::MAX as usize {
            return Err(Error::corrupt("it declares more rows than can be counted"));
        }
        starts.push(total);
    }
    Ok(starts)
}

/// The index of the part that holds `row`.
pub(crate) fn part_of(starts: &[usize], row: usize) -> usize {
    starts.partition_point(|start| *start <= row).saturating_sub(1)
}

/// Cuts `rows` where parts end. Each item is a part's index and the rows counted within that part.
pub(crate) fn split_rows(
    starts: &[usize],
    rows: Range<usize>,
) -> impl Iterator<Item = (usize, Range<usize>)> {
    let parts = part_of(starts, rows.start)..starts.len().saturating_sub(1);
    let touched = parts.take_while(move |part| starts[*part] < rows.end);
    let ranges = touched.map(move |part| {
        let (start, end) = (starts[part], starts[part + 1]);
        (part, rows.start.max(start) - start..rows.end.min(end) - start)
    });
    ranges.filter(|(_, rows)| !rows.is_empty())
}
