//! The steps at which samples are taken, as runs of neighbouring rows.
//!
//! A run lies in one episode, and usually is all of it. So millions of steps take little memory.

use std::collections::HashSet;
use std::ops::Range;

use super::options::StepOptions;
use crate::base::{Result, mix};
use crate::dataset::steps::StepView;

#[derive(Debug, Default)]
pub(super) struct Runs(Vec<Run>);

#[derive(Debug)]
struct Run {
    /// Its steps, counted over all runs.
    steps: Range<usize>,
    dataset: usize,
    /// The place of its episode among the dataset's.
    episode: usize,
    first_row: usize,
}

impl Runs {
    /// Adds the chosen steps of the next dataset, in the order of its view.
    pub(super) fn add(
        &mut self,
        dataset: usize,
        view: &StepView,
        options: &StepOptions,
    ) -> Result<()> {
        let episodes = view.steps.episodes();
        let numbers = options.episodes.get(&dataset);
        let chosen = numbers.map(|numbers| view.steps.choose_episodes(numbers)).transpose()?;
        let chosen: Option<HashSet<usize>> =
            chosen.map(|chosen| chosen.iter().map(|episode| episode.index()).collect());
        let kept_rows = |episode: usize| {
            let (index, rows) = (episodes[episode].index(), episodes[episode].rows());
            let is_chosen = chosen.as_ref().is_none_or(|chosen| chosen.contains(&index));
            let kept = rows.len().saturating_sub(options.settings.drop_last_steps);
            rows.start..rows.start + if is_chosen { kept } else { 0 }
        };

        let Some(rows) = &view.rows else {
            for episode in 0..episodes.len() {
                self.push(dataset, episode, kept_rows(episode));
            }
            return Ok(());
        };
        for &row in rows {
            let episode = episodes.partition_point(|episode| episode.rows().end <= row);
            if kept_rows(episode).contains(&row) {
                self.push(dataset, episode, row..row + 1);
            }
        }
        Ok(())
    }

    fn push(&mut self, dataset: usize, episode: usize, rows: Range<usize>) {
        let steps = self.len()..self.len() + rows.len();
        match self.0.last_mut() {
            _ if rows.is_empty() => {}
            Some(last)
                if (last.dataset, last.episode) == (dataset, episode)
                    && last.first_row + last.steps.len() == rows.start =>
            {
                last.steps.end = steps.end;
            }
            _ => self.0.push(Run { steps, dataset, episode, first_row: rows.start }),
        }
    }

    /// The number of steps.
    pub(super) fn len(&self) -> usize {
        self.0.last().map_or(0, |run| run.steps.end)
    }

    /// The mean number of steps that an episode has here. It is at least 1.
    pub(super) fn mean_len(&self) -> usize {
        let episodes: HashSet<_> = self.0.iter().map(|run| (run.dataset, run.episode)).collect();
        self.len().div_ceil(episodes.len().max(1)).max(1)
    }

    /// A step's dataset, and its row there.
    pub(super) fn find(&self, step: usize) -> (usize, usize) {
        let run = &self.0[self.0.partition_point(|run| run.steps.end <= step)];
        (run.dataset, run.first_row + step - run.steps.start)
    }

    /// The steps of each dataset.
    pub(super) fn of_each_dataset(&self, datasets: usize) -> Vec<Range<usize>> {
        let start = |dataset: usize| {
            let first = self.0.get(self.0.partition_point(|run| run.dataset < dataset));
            first.map_or(self.len(), |run| run.steps.start)
        };
        (0..datasets).map(|dataset| start(dataset)..start(dataset + 1)).collect()
    }

    /// The steps of neighbouring runs whose dataset and episode give the same `key`.
    pub(super) fn grouped_by<K: PartialEq>(
        &self,
        key: impl Fn(usize, usize) -> K,
    ) -> Vec<Range<usize>> {
        let key = |run: &Run| (run.dataset, key(run.dataset, run.episode));
        let groups = self.0.chunk_by(|a, b| key(a) == key(b));
        groups.map(|runs| runs[0].steps.start..runs[runs.len() - 1].steps.end).collect()
    }

    /// The steps of each run in a group.
    pub(super) fn within(&self, group: Range<usize>) -> Vec<Range<usize>> {
        let [first, end] = [group.start, group.end]
            .map(|step| self.0.partition_point(|run| run.steps.end <= step));
        self.0[first..end].iter().map(|run| run.steps.clone()).collect()
    }

    /// Saved states hold this hash, so it must not change.
    pub(super) fn hash(&self) -> u64 {
        let numbers = self.0.iter().flat_map(|run| [run.dataset, run.first_row, run.steps.len()]);
        numbers.fold(0, |hash, number| mix(hash ^ number as u64))
    }
}
