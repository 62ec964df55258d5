//! Inflated pages on their way to Arrow's reader.
//!
//! That reader allocates for as many values as a page claims, and a failed allocation aborts the
//! process. So each page's counts are checked first.

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;

use super::page_source::FirstError;
use super::{bad_page, encodings};
use crate::base::{Limit, Limits, Result};

pub(super) struct CheckedPages<R> {
    pub(super) pages: R,
    pub(super) column: ColumnDescPtr,
    pub(super) limits: Limits,
    pub(super) first_error: FirstError,
}

impl<R> CheckedPages<R> {
    fn pass_on(&self, page: Option<Page>) -> Result<Option<Page>, ParquetError> {
        if let Some(page) = &page {
            self.check(page).map_err(|error| self.first_error.record(error))?;
        }
        Ok(page)
    }

    fn check(&self, page: &Page) -> Result<()> {
        let min_size = u64::from(page.num_values()) * size_of::<u32>() as u64;
        self.limits.check(Limit::InflatedBytes, min_size, "the size of a decoded page")?;
        if !encodings::has_sound_counts(page, &self.column) {
            return Err(bad_page());
        }
        Ok(())
    }
}

impl<R: PageReader> Iterator for CheckedPages<R> {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl<R: PageReader> PageReader for CheckedPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        let page = self.pages.get_next_page()?;
        self.pass_on(page)
    }

    fn supports_deferred_dictionary(&self) -> bool {
        self.pages.supports_deferred_dictionary()
    }

    fn take_deferred_dictionary(&mut self) -> Result<Option<Page>, ParquetError> {
        let page = self.pages.take_deferred_dictionary()?;
        self.pass_on(page)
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
