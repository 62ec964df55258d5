//! CSV, JSON and Parquet tables, as people save them, to typed columns.
//!
//! `text` turns a file's bytes into text, and `delimited` or `json` parses it; `parquet` reads a
//! table that has types already. `header` says what each column's name means. That gives a
//! [`MetadataTable`], whose text has no types yet. `combine` then types one column over all the
//! tables of a source, so that every split agrees: `infer` and `numbers` make text into numbers only
//! where nothing is lost, and `json_types` does the same for JSON. `file_names` reads the names in a
//! column of files, and which files they mean is for `layout` to find out.

mod combine;
mod delimited;
mod file_names;
mod header;
mod infer;
mod json;
mod json_types;
mod numbers;
mod options;
mod parquet;
mod table;
mod text;

pub(crate) use self::combine::combine_column;
pub(crate) use self::header::ColumnRole;
pub(crate) use self::json::{JsonRecords, parse_document as parse_json_document};
pub use self::options::ColumnType;
pub(crate) use self::options::MetadataOptions;
pub(crate) use self::parquet::names_files as parquet_names_files;
pub(crate) use self::table::MetadataTable;
pub(crate) use self::text::{composed, decode as decode_text};
