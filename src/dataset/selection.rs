//! Which rows of a source a view has, and in what order.

use std::ops::Range;

/// Neighbouring rows stay a range, so that half of 100 million rows takes no memory.
pub(super) enum Selection {
    Range(Range<usize>),
    Rows(Vec<usize>),
}

impl Selection {
    pub(super) fn empty() -> Self {
        Self::Range(0..0)
    }

    pub(super) fn push(&mut self, row: usize) {
        match self {
            Self::Range(range) if range.start == range.end => *range = row..row + 1,
            Self::Range(range) if range.end == row => range.end += 1,
            Self::Range(range) => *self = Self::Rows(range.chain([row]).collect()),
            Self::Rows(rows) => rows.push(row),
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Rows(rows) => rows.len(),
        }
    }

    /// The row of the inner source that a selected row is.
    pub(super) fn get(&self, row: usize) -> usize {
        match self {
            Self::Range(range) => range.start + row,
            Self::Rows(rows) => rows[row],
        }
    }

    /// The rows of the inner source that `rows` begin with, for as long as they are neighbours.
    pub(super) fn first_run(&self, rows: Range<usize>) -> Range<usize> {
        match self {
            Self::Range(range) => range.start + rows.start..range.start + rows.end,
            Self::Rows(selected) => consecutive_ranges(&selected[rows]).next().unwrap_or_default(),
        }
    }
}

/// Joins neighbouring rows into ranges.
pub(super) fn consecutive_ranges(rows: &[usize]) -> impl Iterator<Item = Range<usize>> {
    rows.chunk_by(|a, b| a + 1 == *b).map(|rows| rows[0]..rows[0] + rows.len())
}
