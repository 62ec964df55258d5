//! What every layer shares: errors, limits, threads, caches, logging and the operating system.
//!
//! An [`Error`] gathers its file, row and column on its way up. [`Limits`] bound what data may ask
//! for, and `memory` turns a failed allocation into an error. Threads are scoped to one call
//! (`parallel`), and whatever must outlive a call is kept once for each process (`process`), so
//! that nothing is inherited across `fork`. Only [`platform`] knows of files, and nothing here
//! knows of videos or Arrow.

mod cache;
mod error;
mod fork_mutex;
mod limits;
mod log;
mod memory;
mod name_set;
mod number;
mod outage;
mod panic;
mod parallel;
pub(crate) mod platform;
mod process;
mod random;
mod size;
mod text;

pub(crate) use cache::WeightedCache;
#[cfg(feature = "remote")]
pub(crate) use error::Blame;
pub use error::{Error, ErrorKind, OnError, Result};
pub use fork_mutex::ForkMutex;
pub use limits::{Limit, Limits};
pub(crate) use log::print_logs;
pub use log::{LogRecord, collect_logs, log_level, take_log_records};
pub(crate) use memory::{try_with_capacity, zeroed};
pub(crate) use name_set::NameSet;
pub(crate) use number::{big_endian, little_endian};
pub(crate) use outage::max_outage;
pub use outage::riding_out;
#[cfg(feature = "remote")]
pub(crate) use panic::bug;
pub use panic::catch_bug;
pub(crate) use panic::catch_decoder_panic;
pub use parallel::Cancel;
pub(crate) use parallel::{check_thread, cores, lock, try_map};
pub(crate) use process::PerProcess;
#[cfg(feature = "remote")]
pub(crate) use process::{THREAD_CANCEL, THREAD_INTERRUPT};
pub use process::{cancellable, interrupt_waits_when};
pub(crate) use random::{SplitMix64, mix};
pub(crate) use size::format_size;
pub use size::parse_size;
pub(crate) use text::printable;
