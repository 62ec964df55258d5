//! The splits that a writer finds in its folder, and what they ask of new ones.
//!
//! One card describes all splits of a dataset. So a new split must have the columns of the old ones,
//! and takes their exact types if any of them stays. With `overwrite`, old splits that have other
//! columns are removed instead.

use super::options::WriteOptions;
use super::stage::Stage;
use crate::base::{Error, ErrorKind, Result};
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::Features;
use crate::shard::{Manifest, check_agreement};
use crate::storage::Context;

pub(super) struct OldSplits {
    names: Vec<String>,
    /// The features of any split that opens, or else the damage that stops them all.
    features: Result<Features>,
}

impl OldSplits {
    /// The splits in `out`, or `None` if they have other columns and the options let them go.
    pub(super) fn check(
        out: &str,
        stage: &Stage,
        new: &Features,
        options: &WriteOptions,
    ) -> Result<Option<Self>> {
        let names = stage.previous().map(Manifest::splits).unwrap_or_default();
        let features = read_features(out, &names, &options.context);
        match &features {
            Ok(old) => match check_agreement(new, old, "the dataset") {
                Ok(()) => {}
                Err(_) if options.overwrite => return Ok(None),
                Err(error) => return Err(another_dataset(out, &error)),
            },
            Err(error) if !error.is_about_the_data() => return Err(error.clone()),
            // Other columns are a reason to remove a split, but damage is not.
            Err(_) if options.overwrite => {}
            Err(error) => return Err(another_dataset(out, error)),
        }
        Ok(Some(Self { names: names.into_iter().map(Into::into).collect(), features }))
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
                _ => old_feature,
            };
            fitted.insert(name, feature.clone());
        }
        Ok(fitted)
    }
}

/// The features of the first split that opens. Only damage is a reason to try the next one.
fn read_features(out: &str, splits: &[&str], context: &Context) -> Result<Features> {
    let mut damage = Error::corrupt("its manifest lists no split").in_file(out);
    for split in splits {
        let options = OpenOptions::new().with_context(context.clone()).with_split(*split);
        match Dataset::open_with(out, &options) {
            Ok(dataset) => return Ok(dataset.features().clone()),
            Err(error) if error.is_about_the_data() => damage = error,
            Err(error) => return Err(error),
        }
    }
    Err(damage)
}

fn another_dataset(out: &str, difference: &Error) -> Error {
    let advice = "add --overwrite or overwrite=True to replace it";
    let why = format!("it holds another dataset ({difference}); {advice}");
    Error::new(ErrorKind::AlreadyExists, why).in_file(out)
}
