//! [`Dataset`] and its lazy views.
//!
//! `open` asks `layout` which files make a split, and wraps them as a source of rows
//! (`row_source`), which `configured` narrows to what the card's config shows.
//! `derive` stacks selections, added columns and concatenations on that without
//! reading a cell. `rows` reads single rows and cells through the stack, `batches` reads it as Arrow
//! record batches, and `detect` finds the columns that hold videos or other files. A `selection` is
//! the rows that a view keeps, and `shard_starts` finds where the files change among them.
//!
//! `shuffle` makes random selections, and tells the groups of rows apart by their `keys`. `unify`
//! gives datasets the same columns before they are joined, and `checksums` tells cells apart.
//! `steps` has what a LeRobot dataset adds to its tables, and `in_memory` wraps Arrow batches.

mod array_cast;
mod batches;
mod checksums;
mod configured;
mod derive;
mod detect;
mod in_memory;
mod integrity;
mod keys;
mod open;
mod open_options;
mod row_source;
mod rows;
mod selection;
mod shard_starts;
mod shuffle;
pub(crate) mod steps;
mod unify;

pub use batches::Batches;
pub use checksums::CellChecksum;
pub(crate) use integrity::{Footprint, UsedShard};
pub(crate) use keys::keys_of;
pub use open_options::OpenOptions;
pub use rows::{Column, Dataset};
pub use shuffle::TestSplit;
pub use steps::{Episode, Steps};
pub(crate) use unify::keeps_class_numbers;
