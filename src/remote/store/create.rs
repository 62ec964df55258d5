//! Writing an object unless it is there, so that of several writers one wins.
//!
//! That takes a conditional put. On a store that has none, the name is looked at before the write
//! and read back after it, which fails only for two writers within the same moment.

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::error::{already_there, store_call, store_error};
use super::observe::observe;
use crate::base::{ErrorKind, Result};
use crate::remote::outage::warn_seldom;

pub(in crate::remote) async fn create(
    store: &dyn ObjectStore,
    path: &Path,
    content: Bytes,
) -> Result<()> {
    let put = store.put_opts(path, content.clone().into(), PutMode::Create.into());
    let (Err(error), answer) = observe(put).await else { return Ok(()) };
    if answer.is_not_implemented() || matches!(error, object_store::Error::NotImplemented { .. }) {
        return create_unconditionally(store, path, content).await;
    }
    let error = store_error(&error, &answer);
    // A try that seemed to fail may have been carried out, and the next then finds its object.
    let may_be_ours = error.kind() == ErrorKind::AlreadyExists && answer.tries > 1;
    if may_be_ours && holds(store, path, &content).await? { Ok(()) } else { Err(error) }
}

async fn create_unconditionally(
    store: &dyn ObjectStore,
    path: &Path,
    content: Bytes,
) -> Result<()> {
    warn_seldom(
        "conditional put",
        format_args!(
            "this store has no conditional writes, so let only one writer use a folder at a time"
        ),
    );
    match store_call(store.head(path)).await {
        Ok(_) => return Err(already_there()),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    store_call(store.put(path, content.clone().into())).await?;
    if holds(store, path, &content).await? { Ok(()) } else { Err(already_there()) }
}

async fn holds(store: &dyn ObjectStore, path: &Path, content: &Bytes) -> Result<bool> {
    Ok(store_call(async { store.get(path).await?.bytes().await }).await? == content)
}
