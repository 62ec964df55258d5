//! [`Dataset`] and its lazy views.
//!
//! `open` asks `layout` which files make a split, and wraps them as a source of rows
//! (`row_source`), which `configured` narrows to what the card's config shows.
//! `derive` stacks selections, added columns and concatenations on that without
//! reading a cell. `rows` reads single rows and cells through the stack, `batches` reads it as Arrow
//! record batches, and `detect` finds the columns that hold videos or other files. A `selection` is
//! the rows that a view keeps, and `shard_starts` finds where the files change among them.

mod batches;
mod configured;
mod derive;
mod detect;
mod integrity;
mod open;
mod open_options;
mod row_source;
mod rows;
mod selection;
mod shard_starts;

pub use batches::Batches;
pub(crate) use integrity::{Footprint, UsedShard};
pub use open_options::OpenOptions;
pub use rows::{Column, Dataset};
