//! [`SaveReport`]: what a format did not keep.
//!
//! The report is worked out from the arrays' types and the file's extras, after the write. Each
//! note is one kind of loss, with the first few names that it concerns.

use super::contents::{Extras, FileContents};
use super::kind::Format;
use super::safetensors::{self, STATE_KEY};
use crate::base::Result;
use crate::tensor::DType;

/// How many names a note spells out before it counts the rest.
const MAX_NAMES_SHOWN: usize = 3;

/// What saving has to tell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SaveReport {
    /// Paddle's cast to float32, strings that got a fixed width, dropped configs and attributes.
    pub notes: Vec<String>,
}

impl SaveReport {
    /// What `contents` loses when it is written in `format`.
    pub(super) fn of(contents: &FileContents, format: Format) -> Result<Self> {
        let mut report = Self::default();
        report.note_changed_types(contents, format)?;
        if !matches!(format, Format::Paddle | Format::Safetensors) {
            report.note("dropped the configs of the parameters", contents.configured_names()?);
        }
        if format != Format::Zarr {
            let named =
                contents.arrays.iter().filter(|(_, array)| array.dimension_names().is_some());
            report.note("dropped the dimension names", named.map(|(name, _)| name));
        }
        report.note_dropped_extras(&contents.extras, format)?;
        Ok(report)
    }

    fn note_changed_types(&mut self, contents: &FileContents, format: Format) -> Result<()> {
        let mut not_float32 = Vec::new();
        let mut variable_strings = Vec::new();
        for name in contents.names() {
            let info = contents.info(name)?;
            if info.dtype().kind() != DType::F32.kind() {
                not_float32.push(name);
            }
            if info.dtype().is_variable() {
                variable_strings.push(name);
            }
        }
        match format {
            Format::Paddle | Format::PaddleParameter => {
                self.note("cast to float32, the only type that Paddle has", not_float32);
            }
            Format::Zarr => {}
            _ => self.note("strings were padded to a fixed width", variable_strings),
        }
        Ok(())
    }

    fn note_dropped_extras(&mut self, extras: &Extras, format: Format) -> Result<()> {
        match (extras, format) {
            (Extras::Attributes(_), Format::Zarr)
            | (Extras::Metadata(_) | Extras::InShards(_), Format::Safetensors)
            | (Extras::Document(_), Format::Msgpack)
            | (Extras::None, _) => {}
            (Extras::Attributes(attributes), _) => {
                let paths = attributes.keys().map(|path| if path.is_empty() { "/" } else { path });
                self.note("dropped the attributes", paths);
            }
            (Extras::Metadata(_) | Extras::InShards(_), _) => {
                let metadata = extras.metadata()?.unwrap_or_default();
                let is_nested = safetensors::holds_nested_state(&metadata);
                let keys = metadata.keys().filter(|key| is_nested || *key != STATE_KEY);
                self.note("dropped the metadata", keys);
            }
            (Extras::Document(document), _) => {
                self.note("dropped values that are not arrays", document.non_array_names());
            }
            (Extras::OtherFiles(names), _) => {
                self.note("dropped members that are not arrays", names)
            }
        }
        Ok(())
    }

    /// Adds a note, unless there are no names.
    fn note(&mut self, loss: &str, names: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut names = names.into_iter();
        let mut shown = Vec::new();
        for name in names.by_ref().take(MAX_NAMES_SHOWN) {
            shown.push(format!("{:?}", name.as_ref()));
        }
        if shown.is_empty() {
            return;
        }
        let shown = shown.join(", ");
        self.notes.push(match names.count() {
            0 => format!("{loss}: {shown}"),
            more => format!("{loss}: {shown} and {more} more"),
        });
    }
}
