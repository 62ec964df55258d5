//! The bytes of pages, as `parquet` reads them.
//!
//! `parquet` allocates what a page's header claims, so it gets no page that has not come through
//! [`read_pages`]. If it knows where the pages lie, it asks for each with its header, and they are
//! read one by one. If not, it asks for headers and bodies apart, so all are read beforehand.

use std::io::BufReader;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::page_header::{GUESSED_HEADER_BYTES, PageHeader};
use super::{bad_page, external};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::{Blob, BlobReader};

/// Keeps the error that ended a read, which Arrow's reader passes on only as text. Clones share it.
#[derive(Clone, Default)]
pub(super) struct FirstError(Arc<OnceLock<Error>>);

impl FirstError {
    /// Keeps `error` unless there was an earlier one, and gives the first for `parquet` to pass on.
    pub(super) fn record(&self, error: Error) -> ParquetError {
        external(self.0.get_or_init(|| error).clone())
    }

    pub(super) fn get(&self) -> Option<&Error> {
        self.0.get()
    }
}

/// Refuses a page, or several that are inflated together, of more than the limit.
pub(super) fn check_page_size(inflated_size: u64, limits: &Limits) -> Result<()> {
    limits.check(Limit::InflatedBytes, inflated_size, "the size of a page")
}

/// Reads consecutive pages with their headers, and checks the size that those claim.
fn read_pages(pages: &Blob, limits: &Limits) -> Result<Bytes> {
    let bytes = pages.read_all()?;
    let mut inflated_size = 0u64;
    let mut rest = &bytes[..];
    while let Some(header) = PageHeader::parse(rest) {
        inflated_size = inflated_size.saturating_add(header.uncompressed_page_size);
        rest = rest.get(header.stored_size() as usize..).unwrap_or_default();
    }
    check_page_size(inflated_size, limits)?;
    Ok(bytes)
}

/// Consecutive pages of one column chunk.
pub(super) struct PageSource {
    pages: Blob,
    /// Set if the pages are still unread, and each read is one page with its header.
    unread_limits: Option<Limits>,
    first_error: FirstError,
}

impl PageSource {
    /// For a reader that knows where each page lies.
    pub(super) fn page_by_page(pages: Blob, limits: &Limits, first_error: FirstError) -> Self {
        Self { pages, unread_limits: Some(*limits), first_error }
    }

    /// For a reader that goes from header to header.
    pub(super) fn whole(pages: &Blob, limits: &Limits, first_error: FirstError) -> Result<Self> {
        Ok(Self { pages: read_pages(pages, limits)?.into(), unread_limits: None, first_error })
    }

    fn read(&self, start: u64, len: u64) -> Result<Bytes> {
        let part = self.pages.slice(start..start.saturating_add(len)).map_err(|_| bad_page())?;
        match &self.unread_limits {
            Some(limits) => read_pages(&part, limits),
            None => part.read_all(),
        }
    }
}

impl Length for PageSource {
    fn len(&self) -> u64 {
        self.pages.len()
    }
}

impl ChunkReader for PageSource {
    type T = BufReader<BlobReader>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let rest = self.pages.slice(start..self.pages.len()).map_err(|_| external(bad_page()))?;
        Ok(BufReader::with_capacity(GUESSED_HEADER_BYTES as usize, rest.reader()))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.read(start, length as u64).map_err(|error| self.first_error.record(error))
    }
}
