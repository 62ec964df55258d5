//! Reads a sample's sidecar files into one record of plain values.
//!
//! A `.cls` file is the `label`, a `.txt` file is the `caption`, and each key of a `.json` object is
//! a column. No value is lost to a clash: if its name is taken, it gets its file's extension in
//! front, as in `json_caption`.

use serde_json::{Map, Value as Json};

use super::group::Sample;
use super::keys::{KeyEnd, column_name, stem};
use crate::base::{Limit, Result, try_map};
use crate::blob::{Blob, extension};
use crate::layout::archives::FileTree;
use crate::layout::lookup::MAX_LOOKUPS;
use crate::metadata::{MetadataOptions, decode_text, parse_json_document, quote_json_values};
use crate::storage::Context;

/// What the sidecars of one sample hold.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) values: Map<String, Json>,
    /// Each file whose encoding had to be detected, and that encoding.
    pub(super) encodings: Vec<(usize, &'static str)>,
}

pub(super) struct SidecarReader<'a> {
    pub(super) tree: &'a FileTree,
    /// Opens a file of the tree by its name.
    pub(super) open: &'a (dyn Fn(&str) -> Result<Blob> + Sync),
    pub(super) key_end: KeyEnd,
    pub(super) options: &'a MetadataOptions,
    /// The names of the dataset's other columns.
    pub(super) reserved: &'a [String],
    pub(super) context: &'a Context,
}

impl SidecarReader<'_> {
    /// The record of each sample, or its fault. Any other error ends the whole read.
    pub(super) fn read_each(&self, samples: &[Sample]) -> Result<Vec<Result<Record>>> {
        let has_sidecars = samples.iter().any(|sample| sample.sidecars().next().is_some());
        let threads = if has_sidecars && self.tree.is_remote() { MAX_LOOKUPS } else { 1 };
        try_map(samples, threads, |sample| {
            self.context.cancel().check()?;
            match self.read(*sample) {
                Err(error) if !error.is_about_the_data() => Err(error),
                outcome => Ok(outcome),
            }
        })
    }

    fn read(&self, sample: Sample) -> Result<Record> {
        let mut record = Record::default();
        for file in sample.sidecars() {
            let file_name = self.tree.name(file);
            let format = extension(file_name);
            let text = self.read_text(file, &mut record);
            let values = text.and_then(|text| self.parse(file_name, &format, text.trim(), sample));
            for (mut name, value) in values.map_err(|error| error.only_in_file(file_name))? {
                while self.is_taken(&name, &value, &record) {
                    name = format!("{format}_{name}");
                }
                record.values.insert(name, value);
            }
        }
        Ok(record)
    }

    fn read_text(&self, file: usize, record: &mut Record) -> Result<String> {
        self.context.limits().check(Limit::HeaderBytes, self.tree.size(file), "the file's size")?;
        let bytes = (self.open)(self.tree.name(file))?.read_all()?;
        let text = decode_text(&bytes, self.options.encoding.as_deref())?;
        record.encodings.extend(text.detected.map(|encoding| (file, encoding)));
        Ok(text.content)
    }

    fn is_reserved(&self, name: &str) -> bool {
        self.reserved.iter().any(|reserved| reserved == name)
    }

    /// Two sidecars that give one name the same value do not clash.
    fn is_taken(&self, name: &str, value: &Json, record: &Record) -> bool {
        self.is_reserved(name) || matches!(record.values.get(name), Some(old) if old != value)
    }

    /// The values in one file, each with the name of its column.
    fn parse(
        &self,
        name: &str,
        format: &str,
        text: &str,
        sample: Sample,
    ) -> Result<Vec<(String, Json)>> {
        Ok(match format {
            "cls" => match text.parse::<i64>() {
                Ok(number) if !self.is_text("label", format) => {
                    vec![("label".into(), number.into())]
                }
                _ => vec![("label".into(), text.into())],
            },
            "txt" => vec![(self.text_column(name, sample), text.into())],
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
        if self.is_reserved(name) {
            return self.options.is_text(&format!("{format}_{name}"));
        }
        self.options.is_text(name)
    }

    /// `a.txt` is the caption, and a WebDataset's `a.summary.txt` is the column `summary`.
    fn text_column(&self, name: &str, sample: Sample) -> String {
        let video = sample.first_video();
        let (_, middle) = self.key_end.split(name);
        let is_caption = !self.tree.is_in_tar(video)
            || stem(name).starts_with(stem(self.tree.name(video)))
            || middle.is_empty();
        if is_caption { "caption".into() } else { column_name(middle) }
    }
}
