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
/// It follows the two bytes that name the pickle's protocol, and from protocol 4 a frame's nine.
const LEGACY_MAGIC_OFFSETS: [usize; 2] = [2, 11];
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// Fails if `torch.save` wrote the file.
pub(crate) fn refuse(file: &Blob) -> Result<()> {
    let head = file.head(HEAD_LEN)?;
    let name = file.name().unwrap_or_default();
    let has_magic_at =
        |at: usize| head.get(at..).is_some_and(|rest| rest.starts_with(LEGACY_MAGIC));
    if head.starts_with(b"\x80") && LEGACY_MAGIC_OFFSETS.into_iter().any(has_magic_at) {
        let caveat = " It has the layout from before PyTorch 1.6, for which torch may ask for \
                      weights_only=False. That can run code, so you must trust the file.";
        return Err(file.locate_error(refusal_with(caveat, name)));
    }
    if first_member(&head).is_some_and(|member| member.ends_with(b"/data.pkl")) {
        return Err(file.locate_error(refusal(name)));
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
    refusal_with("", name)
}

fn refusal_with(caveat: &str, name: &str) -> Error {
    let source = if name.is_empty() || name.contains("://") { "model.pt" } else { name };
    let out = Path::new(source).with_extension("safetensors");
    let out = out.to_string_lossy();
    Error::unsupported(format!(
        "PyTorch saved this as a pickle, which is never run.{caveat} Convert it in Python: \
         state = torch.load({source:?}, map_location=\"cpu\", weights_only=True); \
         reelset.save({out:?}, state if torch.is_tensor(state) else reelset.ParameterSet(state))"
    ))
}
