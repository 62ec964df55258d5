//! One range of a file over HTTP: resumed when it is cut, and had even if `Range` is ignored.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use reqwest::{Response, StatusCode, header};
use tokio::sync::Mutex;

use super::client::{HttpClient, content_range, cut_short, number, text};
use super::file::{Content, Origin};
use super::range_map::{LONGEST_REQUEST, split};
use super::retry::{Attempt, RetryError};
use super::runtime::{Memo, on_disk_thread};
use super::{changed, network_error};
use crate::base::{Error, Result};

/// A try that brought this much is not held against the server.
const GOOD_PROGRESS: usize = 64 << 10;

/// Whole copies, in temporary files, of what servers would not give in parts.
static COPIES: Memo<Arc<Mutex<Option<Arc<File>>>>> = Memo::new(16);

/// Knows where one version of a file is served.
pub(super) trait Address: Send + Sync + 'static {
    /// A successful answer to a request for `range`, from that version.
    fn request(
        &self,
        web: &HttpClient,
        range: &Range<u64>,
    ) -> impl Future<Output = Attempt<Response>> + Send;
}

pub(super) struct Download<A> {
    address: A,
    has_ignored_range: AtomicBool,
}

impl<A: Address> Origin for Download<A> {
    fn fetch(
        self: Arc<Self>,
        content: &Content,
        range: Range<u64>,
    ) -> Result<BoxFuture<'static, Result<Bytes>>> {
        let (web, content) = (HttpClient::new(&content.settings)?, content.clone());
        Ok(async move { self.download(&web, &content, range).await }.boxed())
    }
}

impl<A: Address> Download<A> {
    pub(super) fn new(address: A) -> Self {
        Self { address, has_ignored_range: AtomicBool::new(false) }
    }

    async fn download(
        &self,
        web: &HttpClient,
        content: &Content,
        range: Range<u64>,
    ) -> Result<Bytes> {
        let mut tries = web.tries();
        let mut buffer = Vec::with_capacity((range.end - range.start) as usize);
        loop {
            let before = buffer.len();
            match self
                .append(web, content, range.start + before as u64..range.end, &mut buffer)
                .await
            {
                Ok(()) => return Ok(buffer.into()),
                Err(RetryError::Passing(..)) if buffer.len() - before >= GOOD_PROGRESS => {}
                Err(setback) => tries.after(setback).await?,
            }
        }
    }

    /// Adds `range` to `buffer`, or as much of its start as arrives.
    async fn append(
        &self,
        web: &HttpClient,
        content: &Content,
        range: Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> Attempt<()> {
        if let Some(copy) = COPIES.get(content.id)
            && let Some(copy) = copy.lock().await.clone()
        {
            return Ok(append_copy(&copy, range, buffer)?);
        }
        let mut response = self.request(web, content, &range).await?;
        let is_whole = |response: &Response| {
            response.status() != StatusCode::PARTIAL_CONTENT && range != (0..content.len)
        };
        // One proxy among several may ignore it, so a long file is worth asking again.
        if is_whole(&response)
            && content.len > LONGEST_REQUEST
            && !self.has_ignored_range.swap(true, Ordering::Relaxed)
        {
            drop(response);
            response = self.request(web, content, &range).await?;
        }
        if is_whole(&response) {
            let copy = whole_copy(web, content, response).await?;
            return Ok(append_copy(&copy, range, buffer)?);
        }
        let end = buffer.len() + (range.end - range.start) as usize;
        let mut body = web.body(response);
        while buffer.len() < end {
            let chunk = body.next().await?.ok_or_else(cut_short)?;
            buffer.extend_from_slice(&chunk[..chunk.len().min(end - buffer.len())]);
        }
        Ok(())
    }

    /// An answer that starts where `range` does, or else holds the whole file.
    async fn request(
        &self,
        web: &HttpClient,
        content: &Content,
        range: &Range<u64>,
    ) -> Attempt<Response> {
        let response = self.address.request(web, range).await?;
        require_plain(&response)?;
        let len = match (response.status(), content_range(&response)) {
            (StatusCode::PARTIAL_CONTENT, Some((start, len))) if start == range.start => len,
            (StatusCode::OK, None) => number(&response, header::CONTENT_LENGTH),
            (StatusCode::OK, Some((0, len)))
                if number(&response, header::CONTENT_LENGTH) == len =>
            {
                len
            }
            _ => {
                return Err(RetryError::Passing(
                    network_error("the server sent other bytes than were asked for"),
                    None,
                ));
            }
        };
        if len.is_some_and(|len| len != content.len) {
            return Err(changed().into());
        }
        Ok(response)
    }
}

pub(super) fn require_plain(response: &Response) -> Result<()> {
    match text(response, header::CONTENT_ENCODING) {
        None | Some("" | "identity" | "aws-chunked") => Ok(()),
        Some(other) => {
            Err(Error::unsupported(format!("the server sends the file only as {other}")))
        }
    }
}

fn append_copy(copy: &File, range: Range<u64>, buffer: &mut Vec<u8>) -> Result<()> {
    let start = buffer.len();
    buffer.resize(start + (range.end - range.start) as usize, 0);
    Ok(copy.read_exact_at(&mut buffer[start..], range.start)?)
}

/// Keeps a whole answer, unless another request is already doing so.
async fn whole_copy(web: &HttpClient, content: &Content, response: Response) -> Attempt<Arc<File>> {
    let slot = COPIES.get_or(content.id, Arc::default);
    let Ok(mut copy) = slot.try_lock() else {
        drop(response);
        return slot.lock().await.clone().ok_or_else(cut_short);
    };
    if let Some(file) = &*copy {
        return Ok(file.clone());
    }
    let (file, len) = save(web, response, content.len).await?;
    if len != content.len {
        return Err(if len < content.len { cut_short() } else { changed().into() });
    }
    let (file, content) = (copy.insert(Arc::new(file)).clone(), content.clone());
    let fill_cache = move || {
        for range in split(0..len).filter(|_| len <= content.settings.cache.capacity() / 2) {
            let mut piece = Vec::new();
            append_copy(&file, range.clone(), &mut piece)?;
            content.settings.cache.store_piece(content.key, &range, &piece);
        }
        Ok(file)
    };
    Ok(on_disk_thread(fill_cache).await?)
}

/// Writes a body to a temporary file, and stops once it is longer than `most`.
pub(super) async fn save(web: &HttpClient, response: Response, most: u64) -> Attempt<(File, u64)> {
    let no_room = |error| Error::from(error).during("cannot download into the temporary folder");
    let (mut file, mut len) = (tempfile::tempfile().map_err(no_room)?, 0);
    let mut body = web.body(response);
    while len <= most
        && let Some(chunk) = body.next().await?
    {
        file.write_all(&chunk).map_err(no_room)?;
        len += chunk.len() as u64;
    }
    Ok((file, len))
}
