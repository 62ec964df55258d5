//! The splits that a writer finds in its folder: their columns, and the files that they link to.
//!
//! One card describes all splits of a dataset. So a new split must have the columns of the old ones,
//! and takes their exact types if any of them stays.

use std::collections::HashSet;

use super::stage::Stage;
use crate::base::{Error, ErrorKind, Result};
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::{FeatureType, Features};
use crate::shard::{Manifest, check_agreement};
use crate::value::has_cells;

/// How many rows are read at a time to find their links.
const SCANNED_ROWS: usize = 256;

pub(super) struct OldSplits {
    names: Vec<String>,
    /// The features of any split that opens, or else the damage that stops them all.
    features: Result<Features>,
}

impl OldSplits {
    pub(super) fn read(stage: &Stage) -> Result<Self> {
        let names = stage.previous().map(Manifest::splits).unwrap_or_default();
        match read_features(stage, &names) {
            Err(error) if !error.is_about_the_data() => Err(error),
            features => Ok(Self { names: names.into_iter().map(Into::into).collect(), features }),
        }
    }

    pub(super) fn features(&self) -> Option<&Features> {
        self.features.as_ref().ok()
    }

    pub(super) fn into_features(self) -> Result<Features> {
        self.features
    }

    /// How `new` differs from the old columns. Damage is no reason to put a split out of sight.
    pub(super) fn disagreement(&self, new: &Features) -> Option<Error> {
        check_agreement(new, self.features()?, "the dataset").err()
    }

    /// Fails unless a split of these features can join the old ones.
    pub(super) fn check_can_add(&self, new: &Features) -> Result<()> {
        let Some(obstacle) = self.disagreement(new).or_else(|| self.features.clone().err()) else {
            return Ok(());
        };
        let advice = "add --overwrite or overwrite=True to replace it";
        let why = format!("it holds another dataset ({obstacle}); {advice}");
        Err(Error::new(ErrorKind::AlreadyExists, why))
    }

    /// The features to write with. A split that stays is read by the card, so they must be its own.
    pub(super) fn fit(
        &self,
        new: &Features,
        is_replaced: impl Fn(&str) -> bool,
    ) -> Result<Features> {
        let Some(split) = self.names.iter().find(|split| !is_replaced(split)) else {
            return Ok(new.clone());
        };
        let old = self.features.as_ref().map_err(|error| {
            error.clone().followed_by(format_args!("; mend the split {split:?}, or write it too"))
        })?;
        let mut fitted = Features::new();
        for (name, old_feature) in old.iter() {
            let feature = match new.get(name) {
                // A column of files keeps the caller's way of encoding them.
                Some(new_feature) if new_feature.has_cells() => new_feature,
                Some(FeatureType::ClassLabel(_))
                    if !matches!(old_feature, FeatureType::ClassLabel(_)) =>
                {
                    tracing::warn!(
                        "the column {name:?} is stored as {old_feature} without its class names, \
                         since the split {split:?} has it so; to store them, write all splits in \
                         one call"
                    );
                    old_feature
                }
                _ => old_feature,
            };
            fitted.insert(name, feature.clone());
        }
        Ok(fitted)
    }
}

/// One old split, and what its rows link to.
pub(super) struct OldSplit {
    pub(super) name: String,
    /// `None` if it is damaged.
    pub(super) dataset: Option<Dataset>,
    /// Its links as they are stored.
    pub(super) links: HashSet<String>,
    /// The names in the folder that they lead to. A damaged split may link to any old file.
    pub(super) linked_names: HashSet<String>,
}

impl OldSplit {
    pub(super) fn read(stage: &Stage, split: &str) -> Result<Self> {
        let name = split.to_owned();
        match open_split(stage, split).and_then(|rows| Ok((read_links(&rows, stage)?, rows))) {
            Ok((links, dataset)) => {
                let linked_names =
                    links.iter().filter_map(|link| stage.name_of_link(link)).collect();
                Ok(Self { name, dataset: Some(dataset), links, linked_names })
            }
            Err(error) if error.is_about_the_data() => {
                let old_files = stage.previous().into_iter().flat_map(|old| &old.files);
                let linked_names = old_files.cloned().collect();
                Ok(Self { name, dataset: None, links: HashSet::new(), linked_names })
            }
            Err(error) => Err(error),
        }
    }
}

pub(super) fn open_split(stage: &Stage, split: &str) -> Result<Dataset> {
    let options = OpenOptions::new().with_context(stage.context().clone()).with_split(split);
    Dataset::reopen(&stage.location(), &options)
}

fn read_links(dataset: &Dataset, stage: &Stage) -> Result<HashSet<String>> {
    let mut links = HashSet::new();
    for (column, feature) in dataset.features().iter() {
        let data_type = feature.data_type();
        if !has_cells(&data_type) {
            continue;
        }
        for start in (0..dataset.len()).step_by(SCANNED_ROWS) {
            stage.context().cancel().check()?;
            let rows: Vec<_> = (start..dataset.len().min(start + SCANNED_ROWS)).collect();
            for value in dataset.values(column, &rows)? {
                let value = value.conform(&data_type)?;
                for cell in value.cells() {
                    if let (None, Some(link)) = (cell.bytes(), cell.path()) {
                        links.insert(dataset.context().link_before_push(link));
                    }
                }
            }
        }
    }
    Ok(links)
}

/// The features of the first split that opens. Only damage is a reason to try the next one.
fn read_features(stage: &Stage, splits: &[&str]) -> Result<Features> {
    let mut damage = Error::corrupt("its manifest lists no split").in_file(stage.folder());
    for split in splits {
        match open_split(stage, split) {
            Ok(dataset) => return Ok(dataset.features().clone()),
            Err(error) if error.is_about_the_data() => damage = error,
            Err(error) => return Err(error),
        }
    }
    Err(damage)
}
