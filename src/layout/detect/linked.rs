//! The rows of plain files as `open` gives them, with cells that link to those files.

use std::sync::Arc;

use super::{Contents, OpenSplits, SourceFiles};
use crate::base::Result;
use crate::feature::Cell;
use crate::layout::archives::FileTree;
use crate::layout::contents::{DeferredRows, SplitContents, Splits};
use crate::layout::file_table::FileTable;
use crate::value::Value;

impl Contents {
    pub(crate) fn into_splits(self) -> Result<OpenSplits> {
        match self {
            Self::Shards(splits) => Ok(*splits),
            Self::Files(files) => {
                Ok(OpenSplits { splits: files.linked()?, ..OpenSplits::default() })
            }
        }
    }
}

impl SourceFiles {
    fn linked(self) -> Result<Splits> {
        let Self { table, tree, refused, deferred, .. } = self;
        let mut linked = Vec::new();
        for rows in table.splits.values() {
            let rows = rows.iter().map(|row| linked_row(&table, *row, &tree));
            linked.push(rows.collect::<Result<Vec<_>>>()?);
        }
        let sidecars = deferred.map(|plan| Arc::new(plan.with_tree(tree)));
        let mut features = table.features;
        for (name, feature) in sidecars.iter().flat_map(|sidecars| sidecars.features().iter()) {
            features.insert(name, feature.clone());
        }
        let mut splits = Splits::new();
        for ((split, indices), rows) in table.splits.into_iter().zip(linked) {
            let deferred =
                sidecars.clone().map(|sidecars| DeferredRows { sidecars, rows: indices });
            let features = features.clone();
            splits.insert(split, Ok(SplitContents::Rows { features, rows, deferred }));
        }
        splits.extend(refused.into_iter().map(|(split, error)| (split, Err(error))));
        Ok(splits)
    }
}

fn linked_row(table: &FileTable, row: usize, tree: &FileTree) -> Result<Vec<Value>> {
    let values = table.linked_row(row);
    if !tree.has_members() {
        return Ok(values);
    }
    let into_archive = |cell: Cell| {
        Ok(cell.path().and_then(|name| tree.member_link(name)).map_or(cell, Cell::link))
    };
    values.into_iter().map(|value| value.try_map_cells(into_archive)).collect()
}
