//! Pages on their way to Arrow's reader, which would abort the process on a false count.

use std::sync::{Arc, OnceLock};

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;

use super::chunk::bad_page;
use super::{encodings, external};
use crate::base::{Error, Limit, Limits, Result};

pub(super) struct Checked<R> {
    pub(super) pages: R,
    pub(super) column: ColumnDescPtr,
    pub(super) limits: Limits,
    /// Keeps our own error, which Arrow would turn into text.
    pub(super) failure: Arc<OnceLock<Error>>,
}

impl<R> Checked<R> {
    fn pass(&self, page: Option<Page>) -> Result<Option<Page>, ParquetError> {
        let checked = page.iter().try_for_each(|page| self.check(page));
        checked.map(|()| page).map_err(|error| external(self.failure.get_or_init(|| error).clone()))
    }
    fn check(&self, page: &Page) -> Result<()> {
        let least = u64::from(page.num_values()) * size_of::<u32>() as u64;
        self.limits.check(Limit::InflatedBytes, least, "the size of a decoded page")?;
        encodings::has_sound_counts(page, &self.column).then_some(()).ok_or_else(bad_page)
    }
}

impl<R: PageReader> Iterator for Checked<R> {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl<R: PageReader> PageReader for Checked<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        let page = self.pages.get_next_page()?;
        self.pass(page)
    }

    fn supports_deferred_dictionary(&self) -> bool {
        self.pages.supports_deferred_dictionary()
    }

    fn take_deferred_dictionary(&mut self) -> Result<Option<Page>, ParquetError> {
        let page = self.pages.take_deferred_dictionary()?;
        self.pass(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool, ParquetError> {
        self.pages.at_record_boundary()
    }
}
