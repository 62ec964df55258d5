//! How a cell is stored: embedded in its shard, as a link, or as an external file.
//!
//! Files are embedded unless the options keep `links`. One that is too large for a Parquet page
//! becomes `external`, and so does one that the rows `share`. If they do not, its `repeats` are
//! counted. A file of another dataset must pass its `source_checks` before it is copied.

use super::DatasetWriter;
use super::share::RowId;
use crate::base::Result;
use crate::feature::Cell;
use crate::shard::MAX_CELL_BYTES;
use crate::storage::Context;

impl DatasetWriter {
    /// A cell as the shard holds it. `source` is the context of the dataset that it comes from.
    /// Without one, its link is the caller's own.
    pub(super) fn store_cell(
        &mut self,
        cell: Cell,
        row: RowId,
        source: Option<&Context>,
    ) -> Result<Cell> {
        let cell = match (cell.bytes(), cell.path()) {
            (None, Some(link)) => {
                let context = source.unwrap_or(&self.options.context);
                let context = context.allowing_as(&self.options.context);
                if self.options.link {
                    return self.stored_link(&cell, link, &context);
                }
                self.linked_file(link, &context)?
            }
            _ => cell.embedded(&self.options.context)?,
        };
        let Some(file) = cell.bytes() else { return Ok(cell) };
        let name = cell.path().unwrap_or("cell");
        if self.options.share {
            let link = self.share(file, name, row)?;
            return Ok(link.map_or(cell.clone(), |link| Cell::link_to(link, file)));
        }
        self.repeats.count(file, self.options.context.cancel())?;
        if file.len() > MAX_CELL_BYTES {
            return Ok(Cell::link_to(self.store_external(file, name)?, file));
        }
        Ok(cell)
    }

    /// The file that a link leads to, as an embedded cell.
    pub(super) fn linked_file(&mut self, link: &str, context: &Context) -> Result<Cell> {
        let moved;
        let (link, context) = match self.links.find_set_aside(link, context, &self.stage)? {
            Some((folder, name)) => {
                moved = (name, self.options.context.rooted(self.stage.folder().subfolder(&folder)));
                (moved.0.as_str(), &moved.1)
            }
            None => (link, context),
        };
        let cell = Cell::link(link).embedded(context)?;
        if let Some(file) = cell.bytes() {
            self.source_checks.check(link, file, context, self.options.context.cancel())?;
        }
        Ok(cell)
    }
}
