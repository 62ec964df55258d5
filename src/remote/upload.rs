//! Writing to an object store.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use super::at;
use super::runtime::{Pending, Stop};
use super::store::{Store, explain, path};
use crate::base::{Error, ErrorKind, Result};
use crate::blob::{Access, Location};

/// S3 takes 10,000 parts, so a file may have 83 GB.
const PART_BYTES: usize = 8 << 20;
const PARTS_ON_THEIR_WAY: usize = 3;
const LONGEST_TIDYING: Duration = Duration::from_secs(5);

/// An object that is being written: in one request if it is small, else in parts.
pub(crate) struct Upload {
    client: Arc<dyn ObjectStore>,
    path: Path,
    stop: Stop,
    part: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
    sent: VecDeque<Pending<()>>,
    /// Once a part is lost, nothing may be committed.
    failure: Option<Error>,
}

fn connect(location: &Location, access: &Access) -> Result<(Arc<dyn ObjectStore>, Path, Stop)> {
    let Location::Store { bucket, key } = location else {
        return Err(Error::unsupported("this is not in an object store"));
    };
    let store = Store::new(bucket, access)?;
    Ok((store.writer()?, path(key)?, store.stop()))
}

impl Upload {
    pub(crate) fn new(location: &Location, access: &Access) -> Result<Self> {
        let (client, path, stop) = at(location, || connect(location, access))?;
        Ok(Self {
            client,
            path,
            stop,
            part: Vec::new(),
            multipart: None,
            sent: VecDeque::new(),
            failure: None,
        })
    }

    pub(crate) fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.part.len() == PART_BYTES {
                self.send_part(PARTS_ON_THEIR_WAY - 1)?;
                self.part.reserve_exact(PART_BYTES);
            }
            let (now, later) = bytes.split_at(bytes.len().min(PART_BYTES - self.part.len()));
            self.part.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    /// Starts to send what is buffered, then waits until only `left` parts are on their way.
    fn send_part(&mut self, left: usize) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let mut send = || {
            let multipart = match &mut self.multipart {
                Some(multipart) => multipart,
                None => {
                    let (client, path) = (self.client.clone(), self.path.clone());
                    let begin = async move { client.put_multipart(&path).await.map_err(explain) };
                    self.multipart.insert(self.stop.run(begin)?)
                }
            };
            let part = multipart.put_part(std::mem::take(&mut self.part).into());
            let part = self.stop.clone().guard(async { part.await.map_err(explain) });
            self.sent.push_back(Pending::start(part)?);
            let due = self.sent.len().saturating_sub(left);
            self.sent.drain(..due).try_for_each(|part| part.wait(&self.stop))
        };
        send().inspect_err(|error| self.failure = Some(error.clone()))
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        if self.multipart.is_some() || self.failure.is_some() {
            self.send_part(0)?;
        }
        let Some(mut multipart) = self.multipart.take() else {
            let (client, path) = (self.client.clone(), self.path.clone());
            let content = PutPayload::from(std::mem::take(&mut self.part));
            return self
                .stop
                .run(async move { client.put(&path, content).await.map(drop).map_err(explain) });
        };
        self.stop.run(async move {
            let completed = multipart.complete().await;
            if completed.is_err() {
                abort(multipart).await;
            }
            completed.map(drop).map_err(explain)
        })
    }
}

/// A store charges for the parts of an upload until it is aborted.
async fn abort(mut multipart: Box<dyn MultipartUpload>) {
    let _ = tokio::time::timeout(LONGEST_TIDYING, multipart.abort()).await;
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(multipart) = self.multipart.take() {
            let _ = Stop::default().run(async {
                abort(multipart).await;
                Ok(())
            });
        }
    }
}

pub(crate) fn write_new(location: &Location, content: &[u8], access: &Access) -> Result<()> {
    at(location, || {
        let (client, path, stop) = connect(location, access)?;
        let content = PutPayload::from(content.to_vec());
        stop.run(async move {
            client.put_opts(&path, content, PutMode::Create.into()).await.map(drop).map_err(explain)
        })
    })
}

pub(crate) fn rename(from: &Location, to: &Location, access: &Access) -> Result<()> {
    at(from, || {
        let ((client, from, stop), (_, to, _)) = (connect(from, access)?, connect(to, access)?);
        stop.run(async move { client.rename(&from, &to).await.map_err(explain) })
    })
}

/// Works after a cancellation too, since that is when a job tidies up.
pub(crate) fn remove(location: &Location, access: &Access) -> Result<()> {
    at(location, || {
        let (client, path, _) = connect(location, access)?;
        match Stop::default().run(async move { client.delete(&path).await.map_err(explain) }) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    })
}
