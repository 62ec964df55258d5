//! Small copies of videos, kept across epochs.

use super::options::LoaderOptions;
use crate::base::{Error, Result};
use crate::dataset::Dataset;

#[derive(Debug)]
pub(super) struct VideoCache;

impl VideoCache {
    pub(super) fn new(_: &Dataset, options: &LoaderOptions) -> Result<Option<Self>> {
        match options.cache {
            Some(_) => Err(Error::unsupported("this build has no cache of videos")),
            None => Ok(None),
        }
    }
}
