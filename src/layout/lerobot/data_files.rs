//! Which tables hold the steps.
//!
//! They are all the Parquet files under `data/`, in the order of their names, because the numbers
//! that the list of episodes gives them are wrong in many datasets. That list names them only where
//! a listing cannot be had or would be long: on a plain web server, and for a remote v2 dataset,
//! which has a table for each episode.

use std::collections::BTreeSet;

use super::{RobotLayout, StepTables};
use crate::base::{Error, ErrorKind, Result};
use crate::layout::media_folder::is_junk;
use crate::shard::{ShardFile, ShardFormat};
use crate::storage::Folder;

impl RobotLayout {
    pub(in crate::layout) fn step_tables(&self) -> Result<StepTables> {
        let Self { root, info, episodes, .. } = self;
        let lengths: Option<Vec<usize>> = episodes.iter().map(|episode| episode.length).collect();
        let is_listed_once = episodes.is_sorted_by(|one, next| one.index < next.index);
        let mut tables = StepTables { files: Vec::new(), row_counts: None };
        if root.is_remote() && !info.shares_files && lengths.is_some() && is_listed_once {
            for episode in episodes {
                let name = info.data_file(episode.index / info.chunks_size, episode.index);
                tables.files.push(parquet_file(root, name));
            }
            tables.row_counts = lengths.filter(|lengths| !lengths.is_empty());
        } else if !root.can_list() {
            let numbers =
                BTreeSet::from_iter(episodes.iter().filter_map(|episode| episode.data_file));
            for (chunk, file) in numbers {
                tables.files.push(parquet_file(root, info.data_file(chunk, file)));
            }
        }
        let example = info.data_file(0, 0);
        let (folder, rest) = example.split_once('/').unwrap_or(("", &example));
        if tables.files.is_empty() && root.can_list() {
            tables.files = parquet_files_in(&root.subfolder(folder), rest.matches('/').count())?;
        }
        if tables.files.is_empty() {
            let why = format!("this LeRobot dataset has no table of steps, such as {example}");
            return Err(Error::not_found(why).in_file(root));
        }
        Ok(tables)
    }
}

pub(super) fn parquet_file(folder: &Folder, name: String) -> ShardFile {
    ShardFile {
        folder: folder.clone(),
        name,
        format: ShardFormat::Parquet,
        listed: None,
        blob: None,
    }
}

/// The Parquet files that lie `depth` folders under this one, by name.
pub(super) fn parquet_files_in(folder: &Folder, depth: usize) -> Result<Vec<ShardFile>> {
    let listing = match folder.listing() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let is_table = |name: &&str| {
        name.ends_with(".parquet") && name.matches('/').count() == depth && !is_junk(name)
    };
    Ok(listing.names().filter(is_table).map(|name| parquet_file(folder, name.to_owned())).collect())
}
