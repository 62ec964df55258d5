//! [`Dataset`] and its lazy views.
//!
//! `open` asks `layout` which files make a split, and wraps them as a source of rows
//! (`row_source`). `derive` stacks selections, added columns and concatenations on that without
//! reading a cell. `rows` reads single rows and cells through the stack, `batches` reads it as Arrow
//! record batches, and `detect` finds the columns that hold videos or other files.

mod batches;
mod derive;
mod detect;
mod open;
mod row_source;
mod rows;

pub use batches::Batches;
pub use open::OpenOptions;
pub use rows::{Column, Dataset};
