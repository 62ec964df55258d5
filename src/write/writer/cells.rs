//! How a cell is stored: embedded in its shard, as a link, or as an external file.
//!
//! Files are embedded unless the options keep links. One that is too large for a Parquet page is
//! copied into the dataset's `files` folder, and the cell links to it.

use super::DatasetWriter;
use crate::base::{Error, Result};
use crate::blob::{Blob, is_url, relative};
use crate::feature::Cell;
use crate::feature::storage::file_name;
use crate::shard::MAX_CELL_BYTES;
use crate::storage::Context;
use crate::write::stage::Move;

impl DatasetWriter {
    /// A cell as the shard holds it. `source` is the context of the dataset that it comes from.
    /// Without one, its link is the caller's own.
    pub(super) fn store_cell(&mut self, cell: Cell, source: Option<&Context>) -> Result<Cell> {
        let context = source.unwrap_or(&self.options.context);
        let cell = match (cell.bytes(), cell.path()) {
            (None, Some(link)) if self.options.link => return self.stored_link(link, context),
            (None, Some(_)) => cell.embedded(&context.allowing_as(&self.options.context))?,
            _ => cell.embedded(context)?,
        };
        match cell.bytes() {
            Some(blob) if blob.len() > MAX_CELL_BYTES => {
                self.store_external(blob, cell.path().unwrap_or("cell"))
            }
            _ => Ok(cell),
        }
    }

    /// A link to a local file becomes relative to the dataset, so that the two can move together.
    fn stored_link(&self, link: &str, context: &Context) -> Result<Cell> {
        let link = context.resolve_link(link)?;
        if is_url(&link) {
            return Ok(Cell::link(link));
        }
        let folder = self.stage.folder();
        if folder.is_remote() {
            let why = "a remote dataset cannot link to a local file; embed it instead";
            return Err(Error::invalid(why).in_file(link));
        }
        if let Some(root) = folder.local_path()
            && let Some(relative_link) = relative(&link, root)
        {
            return Ok(Cell::link(relative_link));
        }
        Ok(Cell::link(link))
    }

    fn store_external(&mut self, blob: &Blob, path: &str) -> Result<Cell> {
        let staged = self.staged_names.next();
        let target = self.free_external_name(path);
        let mut out = self.stage.create(&staged)?;
        blob.copy_to(&mut out, self.options.context.cancel())?;
        out.commit()?;
        self.external_files.push(Move { staged, target: target.clone(), size: blob.len() });
        Ok(Cell::link(target))
    }

    fn free_external_name(&self, path: &str) -> String {
        let name = file_name(path);
        let mut number = self.staged_names.count();
        loop {
            let target = format!("files/{number:05}-{name}");
            let is_taken = self.stage.present().contains(&target)
                || self.external_files.iter().any(|file| file.target == target);
            if !is_taken {
                return target;
            }
            number += 1;
        }
    }
}
