//! CSV and JSON tables, as people save them, to typed columns.
//!
//! `text` turns a file's bytes into text, `delimited` or `json` parses it, and `header` says what
//! each column's name means. That gives a [`MetadataTable`], whose values have no types yet. `combine`
//! then types one column over all the tables of a source, so that every split agrees; `infer` and
//! `numbers` make text into numbers only where nothing is lost. Which files a table names is for
//! `layout` to find out.

pub(crate) mod combine;
mod delimited;
mod header;
mod infer;
mod json;
mod numbers;
mod options;
mod table;
mod text;

pub(crate) use header::Role;
pub(crate) use json::{Records, document as json_document};
pub use options::ColumnType;
pub(crate) use options::MetadataOptions;
pub(crate) use table::{MetadataTable, names_files};
pub(crate) use text::{composed, decode as decode_text};
