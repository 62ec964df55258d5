//! One range of a file over HTTP, for the Hub and for plain web servers.
//!
//! A body that is cut short is resumed at the byte where it stopped. A server that ignores `Range`
//! sends the whole file: that is saved to a temporary file, which then serves every range of it.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use reqwest::{Response, StatusCode, header};
use tokio::sync::Mutex;

use super::client::{HttpClient, cut_short};
use super::file::{FileContent, RangeFetcher};
use super::range_map::{MAX_REQUEST, split_request};
use super::response::{ContentRange, header_number, require_identity_encoding};
use super::retry::{Attempt, RetryError};
use super::runtime::{ProcessMemo, on_disk_thread};
use super::{file_changed, network_error};
use crate::base::{Error, Result, format_size, platform};
use crate::blob::Location;

/// A failed try that brought this many bytes is resumed at once, and does not count as a retry.
const GOOD_PROGRESS: usize = 64 << 10;

/// Whole copies, in temporary files, of what servers would not give in parts. A slot is locked
/// while its copy is being downloaded.
static WHOLE_COPIES: ProcessMemo<Arc<Mutex<Option<Arc<File>>>>> = ProcessMemo::new(16);

/// Knows where one version of a file is served.
pub(super) trait FileAddress: Send + Sync + 'static {
    /// The file as the log names it.
    fn location(&self) -> Location;

    /// A successful response to a request for `range`, from that version.
    fn request(
        &self,
        client: &HttpClient,
        range: &Range<u64>,
    ) -> impl Future<Output = Attempt<Response>> + Send;
}

pub(super) struct RangeDownloader<A> {
    address: A,
    has_ignored_range: AtomicBool,
}

impl<A: FileAddress> RangeFetcher for RangeDownloader<A> {
    fn fetch(
        self: Arc<Self>,
        content: &FileContent,
        range: Range<u64>,
    ) -> Result<BoxFuture<'static, Result<Bytes>>> {
        let client = HttpClient::new(&content.settings)?;
        let content = content.clone();
        Ok(async move { self.download(&client, &content, range).await }.boxed())
    }
}

impl<A: FileAddress> RangeDownloader<A> {
    pub(super) fn new(address: A) -> Self {
        Self { address, has_ignored_range: AtomicBool::new(false) }
    }

    async fn download(
        &self,
        client: &HttpClient,
        content: &FileContent,
        range: Range<u64>,
    ) -> Result<Bytes> {
        let mut backoff = client.backoff(self.address.location());
        let mut buffer = Vec::with_capacity((range.end - range.start) as usize);
        loop {
            let before = buffer.len();
            let rest = range.start + before as u64..range.end;
            match self.append(client, content, rest, &mut buffer).await {
                Ok(()) => return Ok(buffer.into()),
                Err(RetryError::Transient { error, .. })
                    if buffer.len() - before >= GOOD_PROGRESS =>
                {
                    tracing::debug!(
                        "{}: {error}; resuming at once from byte {}",
                        self.address.location(),
                        range.start + buffer.len() as u64
                    );
                }
                Err(failure) => backoff.wait_after(failure).await?,
            }
        }
    }

    /// Adds `range` to `buffer`, or as much of its start as arrives.
    async fn append(
        &self,
        client: &HttpClient,
        content: &FileContent,
        range: Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> Attempt<()> {
        if let Some(slot) = WHOLE_COPIES.get(content.id)
            && let Some(copy) = slot.lock().await.clone()
        {
            return Ok(append_from_file(&copy, range, buffer)?);
        }
        let mut response = self.request(client, content, &range).await?;
        // Perhaps only one proxy among several ignores ranges, so a long file is asked for again.
        if ignores_range(&response, &range, content)
            && content.len > MAX_REQUEST
            && !self.has_ignored_range.swap(true, Ordering::Relaxed)
        {
            drop(response);
            tracing::debug!(
                "{}: the server ignored the range; asking for it once more",
                self.address.location()
            );
            response = self.request(client, content, &range).await?;
        }
        if ignores_range(&response, &range, content) {
            let copy = self.whole_copy(client, content, response).await?;
            return Ok(append_from_file(&copy, range, buffer)?);
        }

        let end = buffer.len() + (range.end - range.start) as usize;
        let mut body = client.body(response);
        while buffer.len() < end {
            let chunk = body.next_chunk().await?.ok_or_else(cut_short)?;
            buffer.extend_from_slice(&chunk[..chunk.len().min(end - buffer.len())]);
        }
        Ok(())
    }

    /// A response that starts where `range` does, or else holds the whole file.
    async fn request(
        &self,
        client: &HttpClient,
        content: &FileContent,
        range: &Range<u64>,
    ) -> Attempt<Response> {
        let response = self.address.request(client, range).await?;
        require_identity_encoding(&response)?;
        let body_len = header_number(&response, header::CONTENT_LENGTH);
        let file_len = match (response.status(), ContentRange::of(&response)) {
            (StatusCode::PARTIAL_CONTENT, Some(sent)) if sent.start == range.start => sent.file_len,
            (StatusCode::OK, None) => body_len,
            (StatusCode::OK, Some(sent)) if sent.start == 0 && sent.file_len == body_len => {
                body_len
            }
            _ => {
                let why = "the server sent other bytes than were asked for";
                return Err(RetryError::transient(network_error(why)));
            }
        };
        match file_len {
            Some(len) if len != content.len => Err(file_changed().into()),
            _ => Ok(response),
        }
    }

    /// Saves a response that holds the whole file, unless another request is already doing so.
    async fn whole_copy(
        &self,
        client: &HttpClient,
        content: &FileContent,
        response: Response,
    ) -> Attempt<Arc<File>> {
        let slot = WHOLE_COPIES.get_or_insert(content.id, Arc::default);
        let Ok(mut copy) = slot.try_lock() else {
            drop(response);
            return slot.lock().await.clone().ok_or_else(cut_short);
        };
        if let Some(file) = &*copy {
            return Ok(file.clone());
        }
        tracing::debug!(
            "{}: the server ignores ranges, so the whole file of {} is fetched",
            self.address.location(),
            format_size(content.len)
        );
        let (file, len) = save_body(client, response, content.len).await?;
        if len < content.len {
            return Err(cut_short());
        }
        if len > content.len {
            return Err(file_changed().into());
        }

        let file = Arc::new(file);
        *copy = Some(file.clone());
        let saved = file.clone();
        let content = content.clone();
        on_disk_thread(move || fill_cache(&saved, &content)).await?;
        Ok(file)
    }
}

/// Whether a response holds the whole file, though only a part was asked for.
fn ignores_range(response: &Response, range: &Range<u64>, content: &FileContent) -> bool {
    response.status() != StatusCode::PARTIAL_CONTENT && *range != (0..content.len)
}

fn append_from_file(file: &File, range: Range<u64>, buffer: &mut Vec<u8>) -> Result<()> {
    let start = buffer.len();
    buffer.resize(start + (range.end - range.start) as usize, 0);
    Ok(platform::read_exact_at(file, &mut buffer[start..], range.start)?)
}

/// Stores a whole copy in the disk cache for other processes, unless it would crowd out the rest.
fn fill_cache(copy: &File, content: &FileContent) -> Result<()> {
    let cache = &content.settings.cache;
    if content.len > cache.capacity() / 2 {
        return Ok(());
    }
    for range in split_request(0..content.len) {
        let mut bytes = Vec::new();
        append_from_file(copy, range.clone(), &mut bytes)?;
        cache.store_range(content.key, &range, bytes.into());
    }
    Ok(())
}

/// Writes a body to a temporary file, and returns that with its length. It stops once the file is
/// longer than `max_len`.
pub(super) async fn save_body(
    client: &HttpClient,
    response: Response,
    max_len: u64,
) -> Attempt<(File, u64)> {
    let no_room = |error| Error::from(error).during("cannot download into the temporary folder");
    let mut file = tempfile::tempfile().map_err(no_room)?;
    let mut len = 0;
    let mut body = client.body(response);
    while len <= max_len
        && let Some(chunk) = body.next_chunk().await?
    {
        file.write_all(&chunk).map_err(no_room)?;
        len += chunk.len() as u64;
    }
    Ok((file, len))
}
