//! Writing to an object store.
//!
//! An [`Upload`] fills one part while up to three are in flight, so it holds about 32 MiB. Nothing
//! shows in the bucket before the commit, and an upload that fails or is dropped is aborted.
//!
//! `object_store::buffered::BufWriter` cannot keep that promise. It sends the last parts inside
//! `shutdown`, after which it cannot be aborted, so a commit that is cancelled would leave them all
//! in the bucket.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::sync::Mutex;

use super::locate_errors;
use super::runtime::{NetworkTask, StopFlags};
use super::store::{BucketClient, Rename, create, object_path, store_call};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Access, Location};

/// S3 takes 10,000 parts, so a file may have 83 GB.
const PART_BYTES: usize = 8 << 20;
const MAX_PARTS_IN_FLIGHT: usize = 3;
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a cancelled job waits for an abort, which then goes on in the background.
const CANCELLED_ABORT_WAIT: Duration = Duration::from_millis(700);

/// An object's path, with a client that can write to it.
#[derive(Clone)]
struct WritableObject {
    client: Arc<dyn ObjectStore>,
    path: Path,
}

impl WritableObject {
    fn new(location: &Location, access: &Access) -> Result<Self> {
        let (client, path) = bucket_and_path(location, access)?;
        Ok(Self { client: client.writer()?, path })
    }
}

fn bucket_and_path(location: &Location, access: &Access) -> Result<(BucketClient, Path)> {
    let Location::Store { bucket, key } = location else {
        return Err(Error::unsupported("this is not in an object store"));
    };
    Ok((BucketClient::new(bucket, access)?, object_path(key)?))
}

/// An object that is being written: in one request if it is small, else in parts.
pub(crate) struct Upload {
    object: WritableObject,
    stop: StopFlags,
    /// The part that is being filled.
    buffer: Vec<u8>,
    /// It begins when the object outgrows one part.
    multipart: Option<Box<dyn MultipartUpload>>,
    in_flight: VecDeque<NetworkTask<()>>,
    /// Once a part is lost, nothing may be committed.
    failure: Option<Error>,
    /// A forked child has neither the tasks nor the connections of its parent's upload.
    process_id: u32,
}

impl Upload {
    pub(crate) fn new(location: &Location, access: &Access) -> Result<Self> {
        Ok(Self {
            object: locate_errors(location, || WritableObject::new(location, access))?,
            stop: StopFlags::new(&access.cancel),
            buffer: Vec::new(),
            multipart: None,
            in_flight: VecDeque::new(),
            failure: None,
            process_id: std::process::id(),
        })
    }

    pub(crate) fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.buffer.len() == PART_BYTES {
                self.flush(MAX_PARTS_IN_FLIGHT - 1)?;
                self.buffer.reserve_exact(PART_BYTES);
            }
            let (now, later) = bytes.split_at(bytes.len().min(PART_BYTES - self.buffer.len()));
            self.buffer.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    /// Makes the object appear under its name.
    pub(crate) fn commit(mut self) -> Result<()> {
        self.check_process()?;
        if self.multipart.is_some() || self.failure.is_some() {
            self.flush(0)?;
        }
        let Some(multipart) = self.multipart.take() else {
            let WritableObject { client, path } = self.object.clone();
            let content = PutPayload::from(std::mem::take(&mut self.buffer));
            self.stop.run(async move { store_call(client.put(&path, content)).await })?;
            return Ok(());
        };
        // A cancellation drops the request, so the upload must outlive it to be aborted.
        let multipart = Arc::new(Mutex::new(multipart));
        let completing = multipart.clone();
        let complete = async move { store_call(completing.lock().await.complete()).await };
        if let Err(error) = self.stop.run(complete) {
            self.abort(multipart);
            return Err(error);
        }
        Ok(())
    }

    fn check_process(&self) -> Result<()> {
        if self.process_id != std::process::id() {
            return Err(Error::unsupported("a forked child cannot go on with its parent's upload"));
        }
        Ok(())
    }

    /// A store charges for the parts of an upload until it is aborted. No flag stops this, since a
    /// flag may be the reason for it. If it fails, the upload's own error is the one to report.
    fn abort(&self, multipart: Arc<Mutex<Box<dyn MultipartUpload>>>) {
        let abort = async move { multipart.lock().await.abort().await };
        let task = NetworkTask::start(async move {
            let _ = tokio::time::timeout(ABORT_TIMEOUT, abort).await;
            Ok(())
        });
        if let Ok(task) = task {
            let is_cancelled = self.stop.is_set();
            task.wait_at_most(if is_cancelled { CANCELLED_ABORT_WAIT } else { ABORT_TIMEOUT });
        }
    }

    /// Sends the buffer as a part, and waits until at most `max_in_flight` parts are unfinished.
    /// After one failure, every later call fails with the same error.
    fn flush(&mut self, max_in_flight: usize) -> Result<()> {
        self.check_process()?;
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let result = self.start_part().and_then(|()| self.wait_for_parts(max_in_flight));
        self.failure = result.clone().err();
        result
    }

    fn start_part(&mut self) -> Result<()> {
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            None => {
                let WritableObject { client, path } = self.object.clone();
                let begin = async move { store_call(client.put_multipart(&path)).await };
                self.multipart.insert(self.stop.run(begin)?)
            }
        };
        let part = multipart.put_part(std::mem::take(&mut self.buffer).into());
        let part = self.stop.clone().guard(store_call(part));
        self.in_flight.push_back(NetworkTask::start(part)?);
        Ok(())
    }

    fn wait_for_parts(&mut self, max_in_flight: usize) -> Result<()> {
        let excess = self.in_flight.len().saturating_sub(max_in_flight);
        for part in self.in_flight.drain(..excess) {
            part.wait(&self.stop)?;
        }
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(multipart) = self.multipart.take() else { return };
        if self.check_process().is_ok() {
            self.abort(Arc::new(Mutex::new(multipart)));
        }
    }
}

/// Writes an object in one request, or fails with `AlreadyExists`.
pub(crate) fn write_new(location: &Location, content: &[u8], access: &Access) -> Result<()> {
    locate_errors(location, || {
        let WritableObject { client, path } = WritableObject::new(location, access)?;
        let content = content.to_vec().into();
        StopFlags::new(&access.cancel).run(async move { create(&*client, &path, content).await })
    })
}

/// Gives an object another name in its bucket. It keeps the old one until the copy is proved whole.
pub(crate) fn rename(from: &Location, to: &Location, access: &Access) -> Result<()> {
    locate_errors(from, || {
        let (client, from) = bucket_and_path(from, access)?;
        let (_, to) = bucket_and_path(to, access)?;
        StopFlags::new(&access.cancel).run(Rename::new(&client, from, to)?.run())
    })
}

/// Removes an object if it is there. It works after a cancellation too, when a job tidies up.
pub(crate) fn remove(location: &Location, access: &Access) -> Result<()> {
    locate_errors(location, || {
        let WritableObject { client, path } = WritableObject::new(location, access)?;
        let delete = async move { store_call(client.delete(&path)).await };
        match StopFlags::default().run(delete) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    })
}
