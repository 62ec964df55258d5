//! Tables that name files, as people save them: `metadata.csv`, `.tsv`, `.jsonl` and `.parquet`.
//!
//! Each folder of a source may have one table, whose names start from that folder. `reader` has the
//! `metadata` layer parse them and joins their rows into one `FileTable`. On the way `names` finds
//! the file that each written name means, and `kinds` chooses the feature of each column of files.

mod kinds;
mod names;
mod reader;
mod split_column;

pub(super) use self::kinds::{file_feature, is_telling, kind_by_name};
pub(super) use self::reader::{BadRows, TableReader};
pub(super) use self::split_column::split_by_column;
use super::paths::folder_and_file;
use crate::blob::{extension, has_extension};

/// Whether a file is in a format that can be read as a table.
pub(super) fn is_table_name(name: &str) -> bool {
    matches!(extension(name).as_str(), "csv" | "tsv" | "jsonl" | "ndjson" | "json" | "parquet")
}

/// Whether a file may be a list with no header, such as one of `path label`.
pub(super) fn is_list_name(name: &str) -> bool {
    has_extension(name, &["txt", "list", "lst"])
}

/// Whether a file can only be meant as a table. A JSON or Parquet file may hold something else.
pub(crate) fn is_text_table_name(name: &str) -> bool {
    is_list_name(name) || (is_table_name(name) && !has_extension(name, &["json", "parquet"]))
}

/// Whether a file is taken for its folder's table without being named by the user.
pub(super) fn is_metadata_name(name: &str) -> bool {
    let (_, file) = folder_and_file(name);
    let Some((stem, format)) = file.rsplit_once('.') else { return false };
    // Many tools leave a `metadata.json` that describes something else.
    stem.eq_ignore_ascii_case("metadata")
        && !format.eq_ignore_ascii_case("json")
        && is_table_name(file)
}
