//! The names of files in the rows of shards, which show what the files beside them are to them.
//!
//! A table names a video by a path, by its file's name, or by an id without the extension. Only
//! columns of text, whole numbers and links are read, and only so many rows.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::base::Result;
use crate::feature::Features;
use crate::layout::media_folder::is_video_name;
use crate::layout::paths::{folder_and_file, is_outside};
use crate::layout::samples::stem;
use crate::shard::{ColumnSlice, FileNames, ShardFile, ShardSet};
use crate::storage::Context;

/// How many rows show what a table is.
const PROBED_ROWS: usize = 1000;
/// A shorter number is more likely a row's index than a video's id.
const MIN_ID_DIGITS: usize = 4;
const MAX_NAME_BYTES: usize = 1024;

/// What the first rows of one shard hold. A damaged one holds nothing.
#[derive(Default)]
pub(super) struct ShardProbe {
    pub(super) rows: usize,
    pub(super) holds_files: bool,
    /// The distinct texts of each column, without their folders.
    columns: Vec<HashSet<String>>,
}

impl ShardProbe {
    pub(super) fn of(shard: ShardFile, context: &Context) -> Result<Self> {
        match Self::read(shard, context) {
            Err(error) if error.is_about_the_data() => Ok(Self::default()),
            outcome => outcome,
        }
    }

    fn read(shard: ShardFile, context: &Context) -> Result<Self> {
        let set = ShardSet::open(vec![shard], None, context.clone())?;
        let rows = row_count(&set);
        let mut probe = Self { rows, ..Self::default() };
        for (name, feature) in set.features.iter() {
            probe.holds_files |= feature.has_cells();
            // An embedded file's name may cost a request, and one shows what the others are.
            let count = rows.min(if feature.has_cells() { 1 } else { PROBED_ROWS });
            let mut texts = HashSet::new();
            read_names(&set, name, count, &mut |text| {
                if !is_outside(text) {
                    texts.insert(text.rsplit(['/', '\\']).next().unwrap_or(text).to_owned());
                }
            })?;
            probe.columns.push(texts);
        }
        Ok(probe)
    }

    /// Whether a row names a video by its extension, wherever that lies.
    pub(super) fn names_any_video(&self) -> bool {
        self.columns.iter().flatten().any(|text| is_video_name(text))
    }

    /// Whether a column names these videos. One file's name is enough. Ids may match by chance, so
    /// half of them or half of the videos must.
    pub(super) fn names_some_of<'a>(&self, videos: impl Iterator<Item = &'a str> + Clone) -> bool {
        let files = || videos.clone().map(|name| folder_and_file(name).1);
        let count = files().count();
        self.columns.iter().any(|texts| {
            let ids = files().filter(|file| texts.contains(stem(file))).count();
            files().any(|file| texts.contains(file))
                || (ids > 0 && 2 * ids >= count.min(texts.len()))
        })
    }
}

/// Every name in the rows of some splits.
#[derive(Default)]
pub(super) struct NamedFiles(HashSet<String>);

impl NamedFiles {
    /// Adds those of a split, and says whether it did: it may be damaged, or have over `max_rows`.
    pub(super) fn add_split(
        &mut self,
        shards: &[ShardFile],
        declared: Option<&Features>,
        max_rows: usize,
        context: &Context,
    ) -> Result<bool> {
        let mut add = || {
            let set = ShardSet::open(shards.to_vec(), declared, context.clone())?;
            let rows = row_count(&set);
            if rows > max_rows {
                return Ok(false);
            }
            for (name, _) in set.features.iter() {
                read_names(&set, name, rows, &mut |text| {
                    // A link into an archive names that archive.
                    let file = text.rsplit("::").next().unwrap_or(text);
                    self.0.insert(file.trim_start_matches("./").to_owned());
                })?;
            }
            Ok(true)
        };
        let outcome: Result<bool> = add();
        match outcome {
            Err(error) if error.is_about_the_data() => Ok(false),
            outcome => outcome,
        }
    }

    /// Whether a row has this file's name, or its end from some folder on, with or without extension.
    pub(super) fn has(&self, name: &str) -> bool {
        let inner = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
        let mut ends = std::iter::once(name).chain(inner);
        ends.any(|end| self.0.contains(end) || (is_video_name(end) && self.0.contains(stem(end))))
    }
}

fn row_count(set: &ShardSet) -> usize {
    set.starts[set.starts.len() - 1]
}

/// Passes on each value in the first `rows` of a column that could be a file's name.
fn read_names(set: &ShardSet, column: &str, rows: usize, add: &mut dyn FnMut(&str)) -> Result<()> {
    let (_, feature) = set.features.find(column)?;
    if !feature.has_cells() && !may_hold_names(&feature.data_type()) {
        return Ok(());
    }
    let mut slices = Vec::new();
    set.read(column, 0..rows, FileNames::Needed, &mut slices)?;
    for slice in slices {
        match slice {
            ColumnSlice::Arrow(values) if !feature.has_cells() => add_texts(&values, add)?,
            slice => {
                for value in slice.into_values()? {
                    value.cells().into_iter().filter_map(|cell| cell.path()).for_each(&mut *add);
                }
            }
        }
    }
    Ok(())
}

fn may_hold_names(data_type: &DataType) -> bool {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => true,
        DataType::Dictionary(_, values) => may_hold_names(values),
        DataType::List(item) | DataType::LargeList(item) => {
            !item.data_type().is_integer() && may_hold_names(item.data_type())
        }
        other => other.is_integer(),
    }
}

fn add_texts(values: &ArrayRef, add: &mut dyn FnMut(&str)) -> Result<()> {
    if let Some(lists) = values.as_list_opt::<i32>() {
        return add_texts(lists.values(), add);
    }
    if let Some(lists) = values.as_list_opt::<i64>() {
        return add_texts(lists.values(), add);
    }
    let min_len = if values.data_type().is_integer() { MIN_ID_DIGITS } else { 1 };
    for text in cast(values, &DataType::LargeUtf8)?.as_string::<i64>().iter().flatten() {
        if (min_len..MAX_NAME_BYTES).contains(&text.len()) {
            add(text.trim());
        }
    }
    Ok(())
}
