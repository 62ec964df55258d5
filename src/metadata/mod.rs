//! CSV, JSON and Parquet tables, as people save them, to typed columns.
//!
//! `text_file` turns a file's bytes into text by their `encoding`, and `delimited` or `json` parses
//! it; `parquet` reads a table that has types already. `header` says what each column's name means,
//! and `headerless` finds the values of a table that has no names. That gives a
//! [`MetadataTable`], whose text has no types yet. `combine` then types one column over all the
//! tables of a source, so that every split agrees: `infer` and `numbers` make text into numbers only
//! where nothing is lost, and `json_types` does the same for JSON; `seconds` reads times.
//! `file_names` reads the names in a column of files, or makes them by a `template`, and which files
//! they mean is for `layout` to find out.
//!
//! An exported table has a `description` beside it, by which `exact_json` reads its values back as
//! they were. `limits` bounds the columns of any table, and `json_array` cuts a long array into pieces.

mod combine;
mod delimited;
mod description;
mod encoding;
mod exact_json;
mod file_names;
mod header;
mod headerless;
mod infer;
mod json;
mod json_array;
mod json_types;
mod limits;
mod numbers;
mod options;
mod parquet;
mod seconds;
mod table;
mod template;
mod text;
mod text_file;

pub(crate) use self::combine::{combine_column, described_feature};
pub(crate) use self::description::{DESCRIPTION, EXPORTED_TABLE, TableDescription};
pub(crate) use self::exact_json::{JsonLine, has_non_finite};
pub(crate) use self::header::ColumnRole;
pub(crate) use self::json::{
    JsonRecords, parse_document as parse_json_document, quote_values as quote_json_values,
};
pub(crate) use self::limits::{LeafBudget, check_column_count};
pub use self::options::{ColumnType, MetadataOptions};
pub(crate) use self::parquet::names_files as parquet_names_files;
pub(crate) use self::table::{MetadataTable, names_files};
pub(crate) use self::template::NameTemplate;
pub(crate) use self::text::{DetectedEncodings, composed};
pub(crate) use self::text_file::decode as decode_text;
