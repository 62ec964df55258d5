//! Where one file ends and the next begins among the rows of a view.
//!
//! A step's answer follows from those of the sources under it. Steps may share a source, so each is
//! visited once, from the bottom up, and its answer is kept until the last step above has used it.

use std::collections::HashMap;
use std::ptr;

use super::row_source::RowSource;
use super::selection::Selection;
use crate::shard::part_of;

type BySource<T> = HashMap<*const RowSource, T>;

impl RowSource {
    /// The first row of each range of rows that lie in one file, then the number of rows.
    pub(super) fn shard_starts(&self) -> Vec<usize> {
        let (sources, mut uses) = self.bottom_up();
        let mut found = BySource::new();
        for source in sources {
            let mut starts = source.starts_from(&found);
            starts.dedup();
            for inner in source.inner() {
                let key = ptr::from_ref(&**inner);
                let left = uses.entry(key).or_insert(1);
                *left -= 1;
                if *left == 0 {
                    found.remove(&key);
                }
            }
            found.insert(ptr::from_ref(source), starts);
        }
        found.remove(&ptr::from_ref(self)).unwrap_or_default()
    }

    /// Each source once, after all that lie under it, and how often each is used.
    pub(super) fn bottom_up(&self) -> (Vec<&Self>, BySource<usize>) {
        let mut sources = Vec::new();
        let mut uses = BySource::new();
        let mut pending = vec![(self, false)];
        while let Some((source, is_ready)) = pending.pop() {
            if is_ready {
                sources.push(source);
                continue;
            }
            let count = uses.entry(ptr::from_ref(source)).or_insert(0);
            *count += 1;
            if *count == 1 {
                pending.push((source, true));
                pending.extend(source.inner().iter().map(|inner| (&**inner, false)));
            }
        }
        (sources, uses)
    }

    /// `found` has the starts of the sources right under this one. A range may be empty.
    fn starts_from(&self, found: &BySource<Vec<usize>>) -> Vec<usize> {
        let starts_of = |source: &Self| &found[&ptr::from_ref(source)];
        match self {
            Self::Stored(shards) => shards.starts.clone(),
            Self::Listed { len, .. } => (0..=*len).collect(),
            Self::Episodes(episodes) => (0..=episodes.steps.episodes().len()).collect(),
            Self::Selected { inner, rows } => selected_starts(rows, starts_of(inner)),
            Self::Joined { parts, starts } => {
                let mut shard_starts = Vec::new();
                for (part, first_row) in parts.iter().zip(starts) {
                    shard_starts.extend(starts_of(part).iter().map(|start| first_row + start));
                }
                shard_starts
            }
            Self::Steps { inner, .. } | Self::Edited { inner, .. } => starts_of(inner).clone(),
        }
    }
}

fn selected_starts(selection: &Selection, inner_starts: &[usize]) -> Vec<usize> {
    let mut starts = Vec::new();
    match selection {
        Selection::Range(range) => {
            for &start in inner_starts {
                starts.push(start.clamp(range.start, range.end) - range.start);
            }
        }
        Selection::Rows(rows) => {
            let mut last_shard = None;
            for (index, row) in rows.iter().enumerate() {
                let shard = Some(part_of(inner_starts, *row));
                if shard != last_shard {
                    starts.push(index);
                }
                last_shard = shard;
            }
            starts.push(rows.len());
        }
    }
    starts
}
