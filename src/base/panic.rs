//! Panics as errors.
//!
//! A panic in reelset's own code is a bug, and becomes [`ErrorKind::Internal`], which no job skips
//! as a bad row. Arrow's readers also panic on some damaged files, and that is the file's fault.
//! Only a panic hook learns where a panic began, so [`catch_decoder_panic`] wraps the process's
//! hook to tell the two apart, and to keep the second kind off stderr.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::error::{Error, ErrorKind, Result};

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
    /// Whether this thread's latest panic began in another crate while it was decoding.
    static DECODER_PANICKED: Cell<bool> = const { Cell::new(false) };
}

/// Reports a panic in `work` as a bug in reelset.
pub fn catch_bug<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(bug(&*payload)))
}

/// As [`catch_bug`], but a panic that began in another crate means that the file is damaged.
///
/// `work` should be the call of a decoder and no more, or our own misuse of a crate would pass too.
pub(crate) fn catch_decoder_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    wrap_hook();
    let was_decoding = IS_DECODING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_DECODING.set(was_decoding);
    match outcome {
        Ok(result) => result,
        Err(payload) if DECODER_PANICKED.take() => {
            Err(Error::corrupt(format!("the file is damaged: {}", first_line(&*payload))))
        }
        Err(payload) => Err(bug(&*payload)),
    }
}

/// The error for a panic that was caught with this payload.
pub(crate) fn bug(payload: &(dyn Any + Send)) -> Error {
    let why = format!("this is a bug in reelset; please report it: {}", first_line(payload));
    Error::new(ErrorKind::Internal, why)
}

fn first_line(payload: &(dyn Any + Send)) -> &str {
    let text = match payload.downcast_ref::<String>() {
        Some(text) => text,
        None => payload.downcast_ref::<&str>().copied().unwrap_or_default(),
    };
    text.lines().next().unwrap_or("a panic with no message")
}

/// Installs the hook that notes a decoder's panic. Every other still reaches the previous hook.
fn wrap_hook() {
    static WRAPPED: Once = Once::new();
    // A program that aborts needs its message, and a thread that unwinds may not change the hook.
    if cfg!(panic = "unwind") && !std::thread::panicking() {
        WRAPPED.call_once(|| {
            let previous_hook = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                let is_ours = match info.location() {
                    Some(location) => location.file().starts_with(our_folder()),
                    None => true,
                };
                DECODER_PANICKED.set(IS_DECODING.get() && !is_ours);
                if !DECODER_PANICKED.get() {
                    previous_hook(info);
                }
            }));
        });
    }
}

/// This crate's `src` folder, as the compiler spells it in the location of a panic.
fn our_folder() -> &'static str {
    &file!()[..file!().len() - "base/panic.rs".len()]
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;

    use super::*;

    #[test]
    fn a_panic_of_ours_is_a_bug_even_while_decoding() {
        let error = catch_decoder_panic::<()>(|| panic!("off by one")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Internal);
        assert!(error.to_string().contains("bug in reelset; please report it: off by one"));
        assert!(!error.is_about_the_data());
    }

    #[test]
    fn a_panic_inside_arrow_is_damage_only_while_decoding() {
        let read = || Ok(Int32Array::from(vec![1]).value(5));
        assert_eq!(catch_decoder_panic(read).unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(catch_bug(read).unwrap_err().kind(), ErrorKind::Internal);
    }
}
