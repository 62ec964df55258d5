//! Refusing what `torch.save` writes, and saying how to convert it.
//!
//! Such a file is a pickle, which only PyTorch can read safely. Since version 1.6 it lies in a zip,
//! as the first member. Before that, the file began with a pickled magic number.

use std::path::Path;

use crate::base::{Error, Result};
use crate::blob::Blob;

/// A zip's local header, and a name as long as a file's may be.
const HEAD_LEN: u64 = 512;
/// Where the length of the first member's name lies, and where that name starts.
const NAME_LEN_OFFSET: usize = 26;
const NAME_OFFSET: usize = 30;
/// What follows the two bytes that name the pickle's protocol.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// Fails if `torch.save` wrote the file.
pub(crate) fn refuse(file: &Blob) -> Result<()> {
    let head = file.head(HEAD_LEN)?;
    let is_legacy = matches!(&head[..], [0x80, _, rest @ ..] if rest.starts_with(LEGACY_MAGIC));
    if is_legacy || first_member(&head).is_some_and(|name| name.ends_with(b"/data.pkl")) {
        return Err(file.locate_error(refusal(file.name().unwrap_or_default())));
    }
    Ok(())
}

/// The name of a zip's first member.
fn first_member(head: &[u8]) -> Option<&[u8]> {
    if !head.starts_with(b"PK\x03\x04") {
        return None;
    }
    let len = u16::from_le_bytes([*head.get(NAME_LEN_OFFSET)?, *head.get(NAME_LEN_OFFSET + 1)?]);
    head.get(NAME_OFFSET..NAME_OFFSET + usize::from(len))
}

/// The error for the file of this name. Its two lines are joined, since every error is one line.
pub(crate) fn refusal(name: &str) -> Error {
    let source = if name.is_empty() || name.contains("://") { "model.pt" } else { name };
    let out = Path::new(source).with_extension("safetensors");
    let out = out.to_string_lossy();
    Error::unsupported(format!(
        "PyTorch saved this as a pickle, which is never run. Convert it in Python: \
         state = torch.load({source:?}, map_location=\"cpu\", weights_only=True); \
         reelset.save({out:?}, state if torch.is_tensor(state) else reelset.ParameterSet(state))"
    ))
}
