//! Which rows make each episode.
//!
//! The column `episode_index` decides. Reading all of it would slow the opening of a large dataset,
//! so the list of episodes is taken at its word if it agrees with itself and with the number of
//! rows, and each episode is compared with the column when it is first used. Any other list is set
//! aside, and the column is read whole.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::columns::numbers_in;
use super::{EPISODE_INDEX, Steps};
use crate::base::{Error, Result, try_map};
use crate::dataset::rows::Dataset;
use crate::layout::lerobot::RobotLayout;
use crate::shard::ShardSet;

/// How many rows of `episode_index` are read at a time.
const SCANNED_ROWS: usize = 1 << 16;

/// One run of a robot: neighbouring rows with the same `episode_index`.
#[derive(Debug)]
pub struct Episode {
    index: usize,
    rows: Range<usize>,
    tasks: Vec<String>,
    /// Whether `rows` have been compared with the tables.
    is_checked: AtomicBool,
}

impl Episode {
    /// Its number, which its rows have as `episode_index`.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its rows in the dataset as it was opened.
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// The tasks that the list of episodes gives it.
    pub fn tasks(&self) -> &[String] {
        &self.tasks
    }
}

/// The episodes, and what is wrong with their list.
pub(super) fn find(layout: &RobotLayout, tables: &Dataset) -> Result<(Vec<Episode>, Vec<Error>)> {
    if let Some(episodes) = as_listed(layout, tables.len) {
        return Ok((episodes, Vec::new()));
    }
    let episodes = as_stored(layout, tables)?;
    let faults = disagreements(layout, &episodes);
    Ok((episodes, faults))
}

/// `None` unless each episode starts where the one before it ends, and the last ends with the rows.
fn as_listed(layout: &RobotLayout, len: usize) -> Option<Vec<Episode>> {
    if !layout.episodes.is_sorted_by(|one, next| one.index < next.index) {
        return None;
    }
    let mut episodes = Vec::with_capacity(layout.episodes.len());
    let mut start = 0usize;
    for listed in &layout.episodes {
        let rows = start..start.checked_add(listed.length?)?;
        if listed.rows.as_ref().is_some_and(|stated| *stated != rows) {
            return None;
        }
        start = rows.end;
        if !rows.is_empty() {
            let tasks = listed.tasks.clone();
            episodes.push(Episode { index: listed.index, rows, tasks, is_checked: false.into() });
        }
    }
    (start == len).then_some(episodes)
}

fn as_stored(layout: &RobotLayout, tables: &Dataset) -> Result<Vec<Episode>> {
    let threads = tables.opened_shards().map_or(1, ShardSet::readers);
    let by_table = try_map(tables.shard_ranges(), threads, |rows| runs_in(tables, rows))?;
    let mut episodes: Vec<Episode> = Vec::new();
    for (index, rows) in by_table.into_iter().flatten() {
        match episodes.last_mut() {
            Some(last) if last.index == index => last.rows.end = rows.end,
            _ => {
                let tasks = layout.entries_of(index).first().map(|listed| listed.tasks.clone());
                let tasks = tasks.unwrap_or_default();
                episodes.push(Episode { index, rows, tasks, is_checked: true.into() });
            }
        }
    }
    Ok(episodes)
}

/// Each run of equal `episode_index` among these rows. One may come in several parts.
fn runs_in(tables: &Dataset, rows: Range<usize>) -> Result<Vec<(usize, Range<usize>)>> {
    let mut runs = Vec::new();
    for mut row in rows.clone().step_by(SCANNED_ROWS) {
        let numbers = numbers_in(tables, EPISODE_INDEX, row..rows.end.min(row + SCANNED_ROWS))?;
        for run in numbers.chunk_by(|one, next| one == next) {
            if run[0] as usize as f64 != run[0] {
                let error = Error::corrupt(format!("{} is no episode's number", run[0]));
                return Err(tables.locate_error(error, row, EPISODE_INDEX));
            }
            runs.push((run[0] as usize, row..row + run.len()));
            row += run.len();
        }
    }
    Ok(runs)
}

/// One error for each episode of which the list says something else than the tables.
fn disagreements(layout: &RobotLayout, stored: &[Episode]) -> Vec<Error> {
    let mut faults = Vec::new();
    let mut seen = HashSet::new();
    for Episode { index, rows, .. } in stored {
        let why = match layout.entries_of(*index) {
            _ if !seen.insert(*index) => {
                format!("its steps are not together; more begin at row {}", rows.start)
            }
            [] => "it has steps, and is not listed".to_owned(),
            [listed] => match (listed.length, &listed.rows) {
                (None, _) => "its entry has no length".to_owned(),
                (Some(length), _) if length != rows.len() => {
                    format!("its length is given as {length}, and it has {} steps", rows.len())
                }
                (_, Some(stated)) if stated != rows => format!(
                    "dataset_from_index and dataset_to_index give it rows {stated:?}, and its steps \
                     are rows {rows:?}"
                ),
                _ => continue,
            },
            _ => "it is listed more than once".to_owned(),
        };
        faults.push((*index, why));
    }
    for listed in &layout.episodes {
        if seen.insert(listed.index) && listed.length != Some(0) {
            faults.push((listed.index, "it is listed, and no table has its steps".to_owned()));
        }
    }
    // One fault shifts the rows of all later episodes, so the earliest tells the most.
    faults.sort_by_key(|(index, _)| *index);
    let location = layout.episodes_location();
    let error = |(index, why)| Error::corrupt(format!("episode {index}: {why}")).in_file(&location);
    faults.into_iter().map(error).collect()
}

impl Steps {
    /// The episodes with these numbers, in the dataset's order.
    pub(crate) fn choose_episodes(&self, numbers: &[usize]) -> Result<Vec<&Episode>> {
        let wanted = HashSet::<usize>::from_iter(numbers.iter().copied());
        let chosen = self.episodes.iter().filter(|episode| wanted.contains(&episode.index));
        let chosen = Vec::from_iter(chosen);
        let found = HashSet::<usize>::from_iter(chosen.iter().map(|episode| episode.index));
        match numbers.iter().find(|number| !found.contains(number)) {
            None => Ok(chosen),
            Some(number) => {
                let count = self.episodes.len();
                let why = format!("there is no episode {number}; the dataset has {count}");
                Err(Error::out_of_range(why).in_file(&self.layout.root))
            }
        }
    }

    /// The episode that a row belongs to, once the tables have confirmed its rows.
    pub(crate) fn episode_at(&self, row: usize) -> Result<&Episode> {
        let episode = self.listed_episode_at(row)?;
        if !episode.is_checked.load(Ordering::Relaxed) {
            self.check_rows(episode)?;
            episode.is_checked.store(true, Ordering::Relaxed);
        }
        Ok(episode)
    }

    pub(super) fn listed_episode_at(&self, row: usize) -> Result<&Episode> {
        self.tables.check_row(row)?;
        Ok(&self.episodes[self.episodes.partition_point(|episode| episode.rows.end <= row)])
    }

    /// The rows just outside must be another episode's. No other table is opened to see that.
    fn check_rows(&self, episode: &Episode) -> Result<()> {
        let Range { start, end } = episode.rows;
        let starts = self.tables.opened_shards().map_or(&[][..], |set| &set.starts);
        let is_inside_a_table = |row: usize| usize::from(starts.binary_search(&row).is_err());
        let rows = start - is_inside_a_table(start)..end + is_inside_a_table(end);
        for (row, found) in rows.clone().zip(numbers_in(&self.tables, EPISODE_INDEX, rows)?) {
            if (found == episode.index as f64) != episode.rows.contains(&row) {
                let error = Error::corrupt(format!(
                    "episode {}: by {} it has rows {start}..{end}, but row {row} is of episode \
                     {found}; `reelset verify` lists all such faults",
                    episode.index,
                    self.layout.episodes_location()
                ));
                return Err(self.tables.locate_error(error, row, EPISODE_INDEX));
            }
        }
        Ok(())
    }

    /// Reads all of `episode_index`, for the episodes that it gives and the faults of their list.
    pub(crate) fn stored_episodes(&self) -> Result<(Vec<Episode>, Vec<Error>)> {
        let episodes = as_stored(&self.layout, &self.tables)?;
        let faults = disagreements(&self.layout, &episodes);
        Ok((episodes, faults))
    }
}
