//! A dataset as the source: to reshard, embed or re-encode it.

use std::ops::Range;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Discovery, Source};
use crate::base::{Error, Result};
use crate::blob::is_url;
use crate::dataset::{Dataset, OpenOptions};
use crate::ingest::cells::holds_files;
use crate::layout::tables::{Column, FileRefs, FileTable, Findings};
use crate::shard::check_split_name;
use crate::storage::Context;
use crate::value::{Value, used_bytes};

/// Rows are looked at this many at a time.
const WINDOW: usize = 256;

/// One split of a dataset, in a form that another process can open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::ingest) struct Origin {
    location: String,
    name: Option<String>,
    split: String,
    fingerprint: String,
}

impl Origin {
    pub(in crate::ingest) fn open(&self, context: &Context) -> Result<Dataset> {
        let options = open_options(self.name.as_deref(), Some(&self.split), context);
        let dataset = Dataset::open_with(&self.location, &options)?;
        if dataset.fingerprint() != self.fingerprint {
            return Err(Error::invalid(
                "the source changed during the build; run the command again",
            ));
        }
        dataset.detected()
    }
}

pub(in crate::ingest) struct Stored {
    /// Each split, and its rows among the sheet's.
    pub(in crate::ingest) splits: IndexMap<String, (Origin, Range<usize>)>,
    /// The bytes of each row, its links aside.
    pub(in crate::ingest) weights: Vec<u64>,
    /// How many files each row embeds, and their bytes.
    pub(in crate::ingest) embedded: Vec<(u64, u64)>,
}

fn open_options(name: Option<&str>, split: Option<&str>, context: &Context) -> OpenOptions {
    let options = OpenOptions::new().with_context(context.clone());
    split
        .into_iter()
        .fold(name.into_iter().fold(options, OpenOptions::with_name), OpenOptions::with_split)
}

impl Discovery<'_> {
    /// The sheet gets the links of the columns that have cells. Its other columns stay empty.
    pub(super) fn of_dataset(&self, location: &str) -> Result<Source> {
        let (name, context) = (self.options.name.clone(), self.context());
        let options = open_options(name.as_deref(), self.options.split.as_deref(), context);
        let (mut sheet, mut rooted) = (FileTable::default(), None);
        let mut stored =
            Stored { splits: IndexMap::new(), weights: Vec::new(), embedded: Vec::new() };
        for (split, dataset) in Dataset::open_splits(location, &options)? {
            check_split_name(&split)?;
            let pinned = dataset.origin().map_or(location, |(pinned, _)| pinned).to_owned();
            let fingerprint = dataset.fingerprint();
            let dataset = dataset.detected()?;
            if rooted.is_none() {
                sheet.features = dataset.features().clone();
                let column = |(_, feature)| match holds_files(feature) {
                    true => Column::Files(Vec::new()),
                    false => Column::Values(new_empty_array(&DataType::Null)),
                };
                sheet.columns = sheet.features.iter().map(column).collect();
                rooted = Some(dataset.context().clone());
            } else if !dataset.is_empty() && *dataset.features() != sheet.features {
                return Err(Error::invalid(format!(
                    "split {split:?} has other columns; build it alone with --split"
                )));
            }
            let rows = stored.weights.len()..stored.weights.len() + dataset.len();
            for start in (0..dataset.len()).step_by(WINDOW) {
                context.cancel().check()?;
                for row in dataset.rows(start..dataset.len().min(start + WINDOW))? {
                    stored.weights.push(row.iter().map(weight).sum());
                    let files = row.iter().flat_map(Value::cells).filter_map(|cell| cell.bytes());
                    stored.embedded.push(
                        files.fold((0, 0), |(count, bytes), file| (count + 1, bytes + file.len())),
                    );
                    for (column, value) in sheet.columns.iter_mut().zip(&row) {
                        let Column::Files(column) = column else { continue };
                        let linked =
                            value.cells().into_iter().filter(|cell| cell.bytes().is_none());
                        let paths = linked.filter_map(|cell| cell.path());
                        column.push(FileRefs::Many(
                            paths.map(|path| sheet.files.insert_full(path.into()).0).collect(),
                        ));
                    }
                }
            }
            sheet.splits.insert(split.clone(), rows.clone().collect());
            let origin =
                Origin { location: pinned, name: name.clone(), split: split.clone(), fingerprint };
            stored.splits.insert(split, (origin, rows));
        }
        let rooted = rooted.ok_or_else(|| Error::not_found("the source has no such split"))?;
        let follow = |link: &str| self.follow(&rooted, link, false);
        let source = Source::new(sheet, None, follow, Findings::default(), context)?;
        Ok(Source {
            stored: Some(stored),
            is_remote: source.is_remote || is_url(location),
            ..source
        })
    }
}

/// About how many bytes a value takes in a shard.
fn weight(value: &Value) -> u64 {
    match value {
        Value::Cell(cell) => {
            cell.bytes().map_or(0, |bytes| bytes.len()) + cell.path().map_or(0, str::len) as u64
        }
        Value::List(items) => items.iter().map(weight).sum(),
        Value::Struct(fields) => fields.iter().map(|(_, value)| weight(value)).sum(),
        Value::Text(text) => text.len() as u64,
        Value::Bytes(bytes) => bytes.len() as u64,
        Value::Arrow(array) => used_bytes(array) as u64,
        _ => 8,
    }
}
