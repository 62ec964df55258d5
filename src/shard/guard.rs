//! A damaged file can trip an assertion inside Arrow's readers. That is an error, not a crash.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::base::{Error, Result};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Turns a panic in `work` into an error that carries its text, and prints nothing.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    quieten_hook();
    let outer = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(outer);
    outcome.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        let cause = text.and_then(|text| text.lines().next()).unwrap_or("it cannot be decoded");
        Err(Error::corrupt(format!("the file is damaged: {cause}")))
    })
}

/// Every other panic still reaches the hook that was there.
fn quieten_hook() {
    static WRAPPED: Once = Once::new();
    // A program that aborts needs its message, and a thread that unwinds may not change the hook.
    if cfg!(panic = "unwind") && !std::thread::panicking() {
        WRAPPED.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if !IS_GUARDED.get() {
                    report(info);
                }
            }));
        });
    }
}
