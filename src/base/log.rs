//! Where the library's `tracing` events go, for the command and for Python.
//!
//! The library itself only emits events: a warning for what a user must hear, and a debug event for
//! each choice that explains its speed or its result. A Rust program installs any subscriber. The
//! command and the bindings install the one here, which takes reelset's events and no others, since
//! the HTTP crates would log signed URLs. The command prints each at once. For Python they wait in
//! a queue, because a worker thread must not wait for the GIL.

use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};

use super::error::{Error, Result};
use super::parallel::lock;
use super::process::PerProcess;
use super::text::printable;

/// Past this many waiting records, only warnings are queued.
const MAX_QUEUED: usize = 10_000;

/// Set once events are printed and no longer queued.
static PRINTED_LEVEL: OnceLock<LevelFilter> = OnceLock::new();
static QUEUE: PerProcess<Mutex<Vec<LogRecord>>> = PerProcess::new();
/// Lets every call from Python look for records without taking a lock.
static HAS_RECORDS: AtomicBool = AtomicBool::new(false);

/// One event of the library.
#[derive(Debug)]
pub struct LogRecord {
    /// `ERROR`, `WARN`, `INFO`, `DEBUG` or `TRACE`.
    pub level: &'static str,
    /// The layer that it comes from, such as `video`.
    pub layer: &'static str,
    /// One line, in which no text of a dataset can steer a terminal.
    pub message: String,
}

/// The level that `REELSET_LOG` names, if it is set.
fn level_from_environment() -> Result<Option<LevelFilter>> {
    let text = std::env::var("REELSET_LOG").unwrap_or_default();
    if text.is_empty() {
        return Ok(None);
    }
    match text.parse() {
        Ok(level) => Ok(Some(level)),
        Err(_) => Err(Error::invalid(format!(
            "REELSET_LOG is {text:?}; choose from error, warn, info, debug, trace and off"
        ))),
    }
}

/// The level that `REELSET_LOG` names, in lower case, if it is set.
pub fn log_level() -> Result<Option<String>> {
    Ok(level_from_environment()?.map(|level| level.to_string()))
}

/// Prints events to stderr from now on: warnings, or what `REELSET_LOG` or `verbose` asks for.
pub(crate) fn print_logs(verbose: bool) -> Result<()> {
    let mut level = level_from_environment()?.unwrap_or(LevelFilter::WARN);
    if verbose {
        level = level.max(LevelFilter::DEBUG);
    }
    PRINTED_LEVEL.get_or_init(|| level);
    collect_logs();
    Ok(())
}

/// Keeps events for [`take_log_records`] from now on.
pub fn collect_logs() {
    // It fails only if this subscriber is there already, as when Python runs the command.
    let _ = tracing::subscriber::set_global_default(Collector);
}

/// The events since the last call, oldest first.
pub fn take_log_records() -> Vec<LogRecord> {
    if !HAS_RECORDS.load(Ordering::Relaxed) {
        return Vec::new();
    }
    let mut queue = lock(QUEUE.get(Mutex::default));
    HAS_RECORDS.store(false, Ordering::Relaxed);
    std::mem::take(&mut queue)
}

/// Prints or queues reelset's own events.
struct Collector;

impl Subscriber for Collector {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if is_our_event(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata) -> bool {
        let most_detailed = PRINTED_LEVEL.get().unwrap_or(&LevelFilter::DEBUG);
        is_our_event(metadata) && metadata.level() <= most_detailed
    }

    fn event(&self, event: &Event) {
        let level = *event.metadata().level();
        let layer = event.metadata().target().split("::").nth(1).unwrap_or_default();
        let message = printable(message_of(event));
        if PRINTED_LEVEL.get().is_some() {
            let label = match level {
                Level::WARN => "warning".into(),
                _ => format!("{} ({layer})", level.as_str().to_lowercase()),
            };
            let _ = writeln!(std::io::stderr(), "{label}: {message}");
            return;
        }
        let mut queue = lock(QUEUE.get(Mutex::default));
        if queue.len() < MAX_QUEUED || level <= Level::WARN {
            queue.push(LogRecord { level: level.as_str(), layer, message });
            HAS_RECORDS.store(true, Ordering::Relaxed);
        }
    }

    // reelset opens no spans, and those of other crates are never enabled.
    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

fn is_our_event(metadata: &Metadata) -> bool {
    metadata.is_event() && metadata.target().starts_with("reelset::")
}

fn message_of(event: &Event) -> String {
    let mut message = String::new();
    event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
        let _ = match field.name() {
            "message" => write!(message, "{value:?}"),
            name => write!(message, " {name}={value:?}"),
        };
    });
    message
}
