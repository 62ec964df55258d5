//! The arguments about tables that `open` and `build` share.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use reelset::internal::MetadataOptions;

use crate::common::{OrRaise, invalid};

/// The dict that `reelset._tables.table_options` gives, which has only the arguments that are set.
#[derive(Clone, Default)]
pub(crate) struct TableArguments(MetadataOptions);

impl<'py> FromPyObject<'_, 'py> for TableArguments {
    type Error = PyErr;

    fn extract(arguments: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let mut options = MetadataOptions::default();
        for (name, value) in arguments.extract::<BTreeMap<String, Bound<'py, PyAny>>>()? {
            match name.as_str() {
                "root" => options.root = value.extract()?,
                "header" => options.header = value.extract()?,
                "file_name" => options.file_name = value.extract()?,
                "split_column" => options.split_column = value.extract()?,
                "encoding" => options.encoding = value.extract()?,
                "column_types" => {
                    for (column, kind) in value.extract::<BTreeMap<String, String>>()? {
                        options.columns.insert(column, kind.parse().or_raise()?);
                    }
                }
                _ => return Err(invalid(format!("{name} is no argument about tables"))),
            }
        }
        Ok(Self(options))
    }
}

impl TableArguments {
    pub(crate) fn options(self) -> PyResult<MetadataOptions> {
        Ok(self.0)
    }
}
