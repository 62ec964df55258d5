//! The arguments that say how metadata tables and sidecar files are read.

use crate::base::{Error, Result};
use crate::metadata::{ColumnType, MetadataOptions};

const HEADING: &str = "Tables";

/// All the arguments about tables.
#[derive(Debug, clap::Args)]
pub(super) struct TableArgs {
    #[command(flatten)]
    form: TableFormArgs,
    #[command(flatten)]
    types: ColumnTypeArgs,
}

/// Those but for `--column`, to which some commands give another meaning.
#[derive(Debug, clap::Args)]
pub(super) struct TableFormArgs {
    /// The folder that a table's file names start from [default: the table's own]
    #[arg(long, value_name = "DIR", help_heading = HEADING)]
    root: Option<String>,
    /// The columns of a table that has no header, such as file_name,label
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = HEADING)]
    header: Option<Vec<String>>,
    /// Make each row's file name from its columns, such as '{youtube_id}_{time_start:06}.mp4'
    #[arg(long, value_name = "TEMPLATE", help_heading = HEADING)]
    file_name: Option<String>,
    /// Put each row in the split that this column names
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    split_column: Option<String>,
    /// The encoding of tables and captions with no byte order mark, such as shift_jis
    #[arg(long, help_heading = HEADING)]
    encoding: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(super) struct ColumnTypeArgs {
    /// A column's type: text, int, float, bool, class, seconds, json, video, audio, image, array
    /// or parameters; can be repeated
    #[arg(long = "column", value_name = "NAME=TYPE", help_heading = HEADING)]
    #[arg(value_parser = parse_column)]
    columns: Vec<(String, ColumnType)>,
}

impl TableArgs {
    pub(super) fn options(&self) -> MetadataOptions {
        let mut options = self.form.options();
        self.types.apply(&mut options);
        options
    }
}

impl TableFormArgs {
    pub(super) fn options(&self) -> MetadataOptions {
        MetadataOptions {
            root: self.root.clone(),
            header: self.header.clone(),
            file_name: self.file_name.clone(),
            split_column: self.split_column.clone(),
            encoding: self.encoding.clone(),
            ..MetadataOptions::default()
        }
    }
}

impl ColumnTypeArgs {
    pub(super) fn apply(&self, options: &mut MetadataOptions) {
        options.columns.extend(self.columns.iter().cloned());
    }
}

fn parse_column(text: &str) -> Result<(String, ColumnType)> {
    match text.rsplit_once('=') {
        Some((name, kind)) => Ok((name.to_owned(), kind.parse()?)),
        None => Err(Error::invalid("write NAME=TYPE, such as id=text")),
    }
}
