//! SIGINT and SIGTERM, which both mean Ctrl-C.
//!
//! One thread waits for them, in every command. Until the command has asked for the flag it has
//! written nothing, so a signal ends the process at once, wherever it is. From then on a signal sets
//! the flag, and the command tidies up and fails.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::{Cancel, lock, platform};

/// The exit status after either signal.
pub(super) const INTERRUPTED: u8 = 130;
/// `timeout` and other wrappers deliver one signal twice, which must not cut the tidying short.
const MIN_REPEAT_GAP: Duration = Duration::from_millis(500);

static FLAG: Mutex<Option<Cancel>> = Mutex::new(None);

/// A flag that Ctrl-C sets, so that a command can tidy up. A later Ctrl-C ends the process.
///
/// A command asks for it before it writes a file, and must check it from then on.
pub(super) fn cancel_on_ctrl_c() -> Cancel {
    lock(&FLAG).get_or_insert_default().clone()
}

/// Starts to handle the signals. Without that they still stop the command, only less tidily.
pub(super) fn watch() {
    let mut first_signal = None;
    platform::on_interrupt(move || {
        let waited = first_signal.get_or_insert_with(Instant::now).elapsed();
        // The lock is held to the exit, so that the command cannot begin a file meanwhile.
        match &*lock(&FLAG) {
            Some(flag) if waited < MIN_REPEAT_GAP => flag.cancel(),
            _ => platform::exit_at_once(INTERRUPTED),
        }
    });
}
