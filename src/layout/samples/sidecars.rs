//! Reads a sample's sidecar files into one record of plain values.
//!
//! A `.cls` file is the `label`, a `.txt` file is the `caption`, and each key of a `.json` object is
//! a column. No value is lost to a clash: if its name is taken, it gets its file's extension in
//! front, as in `json_caption`.

use serde_json::{Map, Value as Json};

use super::group::Sample;
use super::keys::{column_name, split_key, stem};
use crate::base::{Limit, Result};
use crate::blob::{Entry, extension};
use crate::layout::archives::FileTree;
use crate::metadata::{MetadataOptions, decode_text, parse_json_document, quote_json_values};
use crate::storage::Context;

pub(super) type Record = Map<String, Json>;

pub(super) struct SidecarReader<'a> {
    pub(super) tree: &'a FileTree,
    pub(super) options: &'a MetadataOptions,
    /// The names of the dataset's other columns.
    pub(super) reserved: &'a [&'a str],
    pub(super) context: &'a Context,
}

impl SidecarReader<'_> {
    pub(super) fn read(&self, sample: &Sample) -> Result<Record> {
        let mut record = Record::new();
        for file in &sample.sidecars {
            let entry = &self.tree.entries[*file];
            let format = extension(&entry.name);
            let values = self.read_file(entry, &format, sample);
            for (mut name, value) in values.map_err(|error| error.only_in_file(&entry.name))? {
                while self.is_taken(&name, &value, &record) {
                    name = format!("{format}_{name}");
                }
                record.insert(name, value);
            }
        }
        Ok(record)
    }

    /// Two sidecars that give one name the same value do not clash.
    fn is_taken(&self, name: &str, value: &Json, record: &Record) -> bool {
        self.reserved.contains(&name) || matches!(record.get(name), Some(old) if old != value)
    }

    /// The values in one file, each with the name of its column.
    fn read_file(
        &self,
        entry: &Entry,
        format: &str,
        sample: &Sample,
    ) -> Result<Vec<(String, Json)>> {
        self.context.limits().check(Limit::HeaderBytes, entry.size, "the file's size")?;
        let bytes = self.tree.open(&entry.name)?.read_all()?;
        let text = decode_text(&bytes, self.options.encoding.as_deref())?.content;
        let text = text.trim();
        Ok(match format {
            "cls" => match text.parse::<i64>() {
                Ok(number) if !self.is_text("label", format) => {
                    vec![("label".into(), number.into())]
                }
                _ => vec![("label".into(), text.into())],
            },
            "txt" => vec![(self.text_column(&entry.name, sample), text.into())],
            _ => match self.parse_json(text)? {
                Json::Object(fields) => fields.into_iter().collect(),
                caption @ Json::String(_) => vec![("caption".into(), caption)],
                other => vec![("json".into(), other)],
            },
        })
    }

    /// The values of the keys that are declared as text keep their spelling.
    fn parse_json(&self, text: &str) -> Result<Json> {
        let document = parse_json_document(text)?;
        let is_text = |key: &str| self.is_text(key, "json");
        if let Json::Object(fields) = &document
            && fields.iter().any(|(key, value)| !value.is_string() && is_text(key))
        {
            return parse_json_document(&quote_json_values(text, is_text));
        }
        Ok(document)
    }

    /// Whether the column of a value with this name, in a file of this format, is declared as text.
    fn is_text(&self, name: &str, format: &str) -> bool {
        if self.reserved.contains(&name) {
            return self.options.is_text(&format!("{format}_{name}"));
        }
        self.options.is_text(name)
    }

    /// `a.txt` is the caption, and a WebDataset's `a.summary.txt` is the column `summary`.
    fn text_column(&self, name: &str, sample: &Sample) -> String {
        let video = sample.first_video();
        let (_, suffix) = split_key(name);
        let is_caption = !self.tree.is_in_tar(video)
            || stem(name).starts_with(stem(self.tree.name(video)))
            || stem(suffix).is_empty();
        if is_caption { "caption".into() } else { column_name(stem(suffix)) }
    }
}
