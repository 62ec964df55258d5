//! What a config says about its rows and columns, besides naming their files.
//!
//! `datasets` hands a config's keys to the builder of its files. A key that reelset does not know
//! may change the rows, as `sep` or `field` would, so it is refused unless it is plainly a remark.

use serde_json::{Map, Value as Json};

use super::{Filter, as_flag, as_name, items};
use crate::base::{Error, Result};
use crate::feature::Features;

/// Keys that describe a config, or that tune only how `datasets` reads it.
const REMARKS: [&str; 21] = [
    "default",
    "name",
    "pretty_name",
    "display_name",
    "dataset_name",
    "dataset_info",
    "splits",
    "download_size",
    "dataset_size",
    "size_in_bytes",
    "num_bytes",
    "num_examples",
    "task_ids",
    "task_templates",
    "supervised_keys",
    "viewer",
    "batch_size",
    "writer_batch_size",
    "chunksize",
    "fragment_scan_options",
    "decode_num_threads",
];

/// A key that ends with one of these words, or with its plural, describes a config too.
const REMARK_WORDS: [&str; 19] = [
    "author",
    "categories",
    "category",
    "citation",
    "comment",
    "contact",
    "creator",
    "description",
    "homepage",
    "language",
    "licence",
    "license",
    "maintainer",
    "note",
    "paper",
    "summary",
    "tag",
    "title",
    "version",
];

/// The keys of a config that change its rows or columns. The default changes nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConfigRules {
    pub(crate) filter: Option<Filter>,
    pub(super) columns: Option<Vec<String>>,
    /// These overrule the features of `dataset_info`, and also choose the columns.
    pub(crate) features: Option<Features>,
    /// Whether a shard that cannot be opened is left out.
    pub(crate) skips_bad_files: bool,
    /// Whether folders are never classes, or always. `None` leaves it to their names.
    pub(crate) drop_labels: Option<bool>,
    /// Whether a folder's tables are passed over.
    pub(crate) drop_metadata: bool,
    /// What the tables are called, if not `metadata.csv` and the like.
    pub(crate) metadata_filenames: Option<Vec<String>>,
}

impl ConfigRules {
    pub(super) fn parse(keys: &Map<String, Json>) -> Result<Self> {
        let mut rules = Self::default();
        for (key, value) in keys {
            if !value.is_null() {
                rules.set(key, value).map_err(|error| error.during(format_args!("{key:?}")))?;
            }
        }
        if let (Some(columns), Some(features)) = (&rules.columns, &rules.features)
            && let Some(name) = columns.iter().find(|name| features.get(name).is_none())
        {
            return Err(Error::invalid(format!("its columns have {name:?}, and its features not")));
        }
        Ok(rules)
    }

    fn set(&mut self, key: &str, value: &Json) -> Result<()> {
        let flag = || as_flag(value).ok_or_else(|| Error::invalid("it must be true or false"));
        match key {
            "config_name" | "data_dir" | "data_files" => {}
            "filters" => self.filter = Filter::parse(value)?,
            "columns" => self.columns = Some(names(value)?),
            "features" => {
                self.features = Some(Features::from_card(value)?).filter(|all| !all.is_empty());
            }
            "drop_labels" => self.drop_labels = Some(flag()?),
            "drop_metadata" => self.drop_metadata = flag()?,
            "metadata_filenames" if items(value).is_empty() => {}
            "metadata_filenames" => self.metadata_filenames = Some(names(value)?),
            "on_bad_files" => match value.as_str() {
                Some("error") => {}
                Some("warn" | "skip") => self.skips_bad_files = true,
                _ => return Err(Error::invalid("it must be error, warn or skip")),
            },
            _ if is_remark(key) => {}
            _ => {
                return Err(Error::unsupported(
                    "reelset does not know this key, which may change the rows; remove it, or open \
                     the files by a pattern to read them as they are",
                ));
            }
        }
        Ok(())
    }

    /// Whether the config needs the values of its columns to choose rows or types.
    pub(crate) fn needs_values(&self) -> bool {
        self.filter.is_some() || self.kept_columns().is_some()
    }

    /// The columns that the config keeps, in no order, or `None` if it keeps all.
    pub(crate) fn kept_columns(&self) -> Option<Vec<&str>> {
        match (&self.columns, &self.features) {
            (Some(columns), _) => Some(columns.iter().map(String::as_str).collect()),
            (None, Some(features)) => Some(features.iter().map(|(name, _)| name).collect()),
            (None, None) => None,
        }
    }

    /// The config's features of the columns that it keeps, in the order that `datasets` gives.
    pub(crate) fn kept_features(&self) -> Option<Features> {
        let features = self.features.as_ref()?;
        let Some(columns) = self.columns.as_ref().filter(|kept| kept.len() != features.len())
        else {
            return Some(features.clone());
        };
        Some(columns.iter().filter_map(|name| Some((name, features.get(name)?.clone()))).collect())
    }

    /// Refuses `columns` that name one which is not among `found`.
    pub(crate) fn check_columns(&self, found: &Features) -> Result<()> {
        for name in self.columns.iter().flatten() {
            if found.get(name).is_none() {
                let why =
                    format!("the card's columns have {name:?}, and the data has no such column");
                return Err(Error::not_found(why));
            }
        }
        Ok(())
    }
}

/// Whether a key of a config cannot change its rows.
pub(super) fn is_remark(key: &str) -> bool {
    let word = key.rsplit(['_', '-']).next().unwrap_or(key);
    REMARKS.contains(&key)
        || REMARK_WORDS.iter().any(|known| *known == word || word.strip_suffix('s') == Some(*known))
}

fn names(list: &Json) -> Result<Vec<String>> {
    match items(list).iter().map(as_name).collect::<Option<Vec<_>>>() {
        Some(names) if !names.is_empty() => Ok(names),
        _ => Err(Error::invalid("it must be a list of names")),
    }
}
