//! The splits that a writer finds in its folder, and what they ask of new ones.

use super::options::WriteOptions;
use super::stage::Stage;
use crate::base::{Error, ErrorKind, Result};
use crate::dataset::{Dataset, OpenOptions};
use crate::feature::Features;
use crate::shard::{Manifest, check_agreement};

pub(super) struct OldSplits {
    names: Vec<String>,
    /// From any split that opens, or else the damage that stops them all.
    features: Result<Features>,
}

impl OldSplits {
    /// `None` if they have other columns, and the options let them go.
    pub(super) fn check(
        out: &str,
        stage: &Stage,
        new: &Features,
        options: &WriteOptions,
    ) -> Result<Option<Self>> {
        let names = stage.previous().map(Manifest::splits).unwrap_or_default();
        let mut features = Err(Error::corrupt("its manifest lists no split").in_file(out));
        for split in &names {
            let open = OpenOptions::new().with_context(options.context.clone()).with_split(*split);
            features = Dataset::open_with(out, &open).map(|dataset| dataset.features().clone());
            match &features {
                Ok(_) => break,
                Err(error) if error.is_about_the_data() => {}
                Err(error) => return Err(error.clone()),
            }
        }
        match features.clone().and_then(|old| check_agreement(new, &old, "the dataset")) {
            Err(error) if !options.overwrite => {
                let advice = "add --overwrite or overwrite=True to replace it";
                let why = format!("it holds another dataset ({error}); {advice}");
                Err(Error::new(ErrorKind::AlreadyExists, why).in_file(out))
            }
            // Other columns are a reason to remove a split, but damage is not.
            Err(_) if features.is_ok() => Ok(None),
            _ => Ok(Some(Self { names: names.into_iter().map(Into::into).collect(), features })),
        }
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
        // A column of files keeps the caller's way of encoding them.
        let fitted = old.iter().map(|(name, feature)| {
            (name, new.get(name).filter(|new| new.has_cells()).unwrap_or(feature).clone())
        });
        Ok(fitted.collect())
    }
}
