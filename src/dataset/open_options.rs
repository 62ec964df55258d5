//! [`OpenOptions`]: what a caller may say when opening a dataset.
//!
//! The options about tables are those of a build, under the same names.

use std::path::Path;

use crate::layout::detect::Detail;
use crate::metadata::{ColumnType, MetadataOptions};
use crate::storage::Context;

/// Which part of a dataset to open, how to read its tables, and how to reach it.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    pub(super) split: Option<String>,
    pub(super) name: Option<String>,
    pub(super) revision: Option<String>,
    pub(super) metadata: MetadataOptions,
    pub(super) webdataset: bool,
    pub(super) detail: Detail,
    pub(super) context: Context,
}

impl OpenOptions {
    /// The default config's `train` split, or its only one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses a split. A synonym finds it too, as `val` finds `validation`.
    #[must_use]
    pub fn with_split(mut self, split: impl Into<String>) -> Self {
        self.split = Some(split.into());
        self
    }

    /// Chooses one of the card's configs.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Chooses a branch, tag or commit of a Hub repo.
    #[must_use]
    pub fn with_revision(mut self, revision: impl Into<String>) -> Self {
        self.revision = Some(revision.into());
        self
    }

    /// Sets the tokens, limits and allowed locations.
    #[must_use]
    pub fn with_context(mut self, context: Context) -> Self {
        self.context = context;
        self
    }

    /// Has a table's file names start from this folder or archive, a path or a URL.
    #[must_use]
    pub fn with_root(mut self, root: impl AsRef<Path>) -> Self {
        self.metadata.set_root(root);
        self
    }

    /// Names the columns of a table that has no header.
    #[must_use]
    pub fn with_header(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.metadata.set_header(names);
        self
    }

    /// Makes each row's file name from its columns, by a template such as `{id}_{start:06}.mp4`.
    #[must_use]
    pub fn with_file_name(mut self, template: impl Into<String>) -> Self {
        self.metadata.file_name = Some(template.into());
        self
    }

    /// Puts each row of a table in the split that this column names.
    #[must_use]
    pub fn with_split_column(mut self, column: impl Into<String>) -> Self {
        self.metadata.split_column = Some(column.into());
        self
    }

    /// Gives a column of a table or of sidecar files a type, in place of the inferred one.
    #[must_use]
    pub fn with_column_type(mut self, name: impl Into<String>, column_type: ColumnType) -> Self {
        self.metadata.columns.insert(name.into(), column_type);
        self
    }

    /// Sets the encoding of text files that have no byte order mark, such as `shift_jis`.
    #[must_use]
    pub fn with_encoding(mut self, encoding: impl Into<String>) -> Self {
        self.metadata.encoding = Some(encoding.into());
        self
    }

    /// Groups the files of a lone archive that share a name into one row, as `build` does.
    #[must_use]
    pub fn with_webdataset(mut self, webdataset: bool) -> Self {
        self.webdataset = webdataset;
        self
    }

    /// Sets all that says how tables are read.
    #[doc(hidden)]
    #[must_use]
    pub fn with_metadata(mut self, metadata: MetadataOptions) -> Self {
        self.metadata = metadata;
        self
    }

    /// For a source that has been opened before, of which nothing need be told again.
    #[doc(hidden)]
    #[must_use]
    pub fn quiet(mut self) -> Self {
        self.detail = Detail::Nothing;
        self
    }
}
