//! The record of segments: which columns say what part of its video each row stands for.
//!
//! It is the `start` and `end` of a [`Video`] column, so it goes wherever the feature goes, and
//! readers that do not know it see whole videos beside two columns of numbers. A record that was lost
//! would turn shots into whole videos with no error. So a plain `Video` that replaces the feature
//! takes the record over, and one whose columns are gone is refused wherever the times are needed.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{FeatureType, Features, Video};
use crate::base::{Error, Result};

/// The names of the columns that hold a segment's times. At least one is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TimeColumns {
    pub(crate) start: Option<String>,
    pub(crate) end: Option<String>,
}

impl TimeColumns {
    pub(crate) fn new(start: Option<String>, end: Option<String>) -> Option<Self> {
        if start.is_some() || end.is_some() { Some(Self { start, end }) } else { None }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.start.iter().chain(&self.end).map(String::as_str)
    }

    /// A row's times, from its number in each column. A null means the video's own start or end.
    pub(crate) fn read(&self, number: impl Fn(&str) -> Result<Option<f64>>) -> Result<Range<f64>> {
        let seconds = |column: &Option<String>| column.as_deref().map_or(Ok(None), &number);
        Ok(seconds(&self.start)?.unwrap_or(0.0)..seconds(&self.end)?.unwrap_or(f64::INFINITY))
    }

    fn are_in(&self, features: &Features) -> bool {
        self.names().all(|name| features.get(name).is_some())
    }
}

impl FeatureType {
    /// The record, if this is a column of videos that has one.
    pub(crate) fn time_columns(&self) -> Option<TimeColumns> {
        self.downcast::<Video>()?.time_columns()
    }

    /// This type in place of `old`, among these `features`: a plain `Video` takes the record over.
    pub(crate) fn with_segments_of(&self, old: &Self, features: &Features) -> Self {
        if let Some(times) = old.time_columns()
            && times.are_in(features)
            && let Some(video) = self.downcast::<Video>()
            && video.time_columns().is_none()
        {
            return video.with_time_columns(Some(times)).into();
        }
        self.clone()
    }
}

impl Features {
    /// The record of one column. It is an error if the columns that it names hold no seconds.
    pub(crate) fn time_columns(&self, column: &str) -> Result<Option<TimeColumns>> {
        let Some(times) = self.get(column).and_then(FeatureType::time_columns) else {
            return Ok(None);
        };
        for name in times.names() {
            let why = match self.get(name) {
                Some(feature) if holds_numbers(feature) => continue,
                Some(feature) => format!("which holds {feature} and not seconds as numbers"),
                None => "which is missing; keep that column, or cast this one to Video() to take \
                         whole videos"
                    .to_owned(),
            };
            let why =
                format!("its rows are segments whose times are in the column {name:?}, {why}");
            return Err(Error::invalid(why).in_column(column));
        }
        Ok(Some(times))
    }

    /// Refuses features with a record that could not be read.
    pub(crate) fn check_segments(&self) -> Result<()> {
        for (name, _) in self.iter() {
            self.time_columns(name)?;
        }
        Ok(())
    }

    /// These features in place of `old` ones, whose records they take over.
    #[doc(hidden)]
    #[must_use]
    pub fn with_segments_of(mut self, old: &Self) -> Self {
        for (name, old) in old.iter().filter(|(_, old)| old.time_columns().is_some()) {
            if let Some(new) = self.get(name) {
                self.insert(name, new.with_segments_of(old, &self));
            }
        }
        self
    }

    /// These features with the records that name the column `old` naming `new`.
    pub(super) fn with_time_column_renamed(self, old: &str, new: &str) -> Self {
        let rename = |name: Option<String>| {
            if name.as_deref() == Some(old) { Some(new.into()) } else { name }
        };
        let mut renamed = self.clone();
        for (name, feature) in self.iter() {
            if let Some(video) = feature.downcast::<Video>()
                && let Some(TimeColumns { start, end }) = video.time_columns()
            {
                let times = TimeColumns::new(rename(start), rename(end));
                renamed.insert(name, video.with_time_columns(times));
            }
        }
        renamed
    }

    /// Refuses rows of these features among rows of `others`, if their times would then count
    /// otherwise. Rows that lack the columns of a record are whole videos under it too.
    pub(crate) fn check_segments_match(&self, others: &Self) -> Result<()> {
        for (name, feature) in self.iter() {
            let Some(other) = others.get(name).and_then(FeatureType::downcast::<Video>) else {
                continue;
            };
            let (own, other) = (feature.time_columns(), other.time_columns());
            let has_no_times = own.is_none()
                && other.iter().flat_map(TimeColumns::names).all(|name| self.get(name).is_none());
            if own != other && !has_no_times {
                let (own, other) = (describe(own.as_ref()), describe(other.as_ref()));
                let why = format!("these rows are {own}, and the others are {other}");
                return Err(Error::invalid(why).in_column(name));
            }
        }
        Ok(())
    }
}

fn holds_numbers(feature: &FeatureType) -> bool {
    let data_type = feature.data_type();
    matches!(feature, FeatureType::Value(_))
        && (data_type.is_integer() || data_type.is_floating() || data_type.is_null())
}

fn describe(record: Option<&TimeColumns>) -> String {
    match record {
        Some(times) => format!("segments with times in {:?}", Vec::from_iter(times.names())),
        None => "whole videos".to_owned(),
    }
}
