//! What every binding needs.
//!
//! `options` and `source` turn Python's arguments into the library's options and blobs, and `error`
//! turns the library's errors into exceptions. The library runs without the GIL, where Python
//! cannot see Ctrl-C. So a call that waits polls Python through `signals`, and `job` runs a long
//! job on a second thread while the calling one polls.

mod error;
mod job;
mod options;
mod signals;
mod source;

pub(crate) use error::{CallLibrary, OrRaise, exception, invalid};
pub(crate) use job::{abandonable, interruptible};
pub(crate) use options::{
    AccessArguments, RepoTokens, SplitChoice, TokenArgument, access_context, context, open_options,
};
pub(crate) use signals::{SIGNAL_POLL, keep_interrupt, poll_python, watch_for_ctrl_c};
pub(crate) use source::{absolute, bytes, is_file_object, location, source};
