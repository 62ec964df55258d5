//! `reelset push`: publishes a dataset on the Hub. Python's `push` draws the same bar.

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Outcome, terminal};
use crate::base::{Error, ErrorKind, Result, format_size, lock};
use crate::ops::{PushOptions, PushPhase, PushProgress, PushReport, push};
use crate::storage::Context;

#[derive(Debug, clap::Args)]
#[command(after_help = "The token is HF_TOKEN, or the one that `hf auth login` has stored.\n\n\
                        Example:\n  reelset push kitchen acme/kitchen --private")]
pub(super) struct Args {
    /// The folder or URL of a dataset that reelset wrote
    dataset: String,

    /// The repo, which is made if it is missing
    #[arg(value_name = "OWNER/NAME")]
    repo: String,

    /// Make a new repo private, and refuse to push to one that is public
    #[arg(long)]
    private: bool,

    /// The branch, which is started from main if it is missing
    #[arg(long, value_name = "BRANCH", default_value = "main")]
    revision: String,
}

pub(super) fn run(args: Args) -> Outcome {
    let options = PushOptions::new()
        .with_private(args.private)
        .with_revision(args.revision)
        .with_context(Context::new().with_cancel(terminal::cancel_on_ctrl_c()));
    let report = push_with_bar(&args.dataset, &args.repo, options).map_err(with_resume_advice)?;
    let PushReport { url, commit, changed, deleted, sent_bytes } = report;
    let summary = if changed.is_empty() && deleted.is_empty() {
        format!("{url} is up to date")
    } else {
        let changed = terminal::count(changed.len(), "file");
        let sent = format_size(sent_bytes);
        format!("Pushed to {url}: {changed} changed, {} deleted, {sent} sent", deleted.len())
    };
    terminal::print(terminal::printable(summary))?;
    terminal::print(terminal::printable(format_args!("Commit:  {commit}")))
}

/// [`push`], with a bar on stderr if that is a terminal.
pub fn push_with_bar(dataset: &str, repo_id: &str, options: PushOptions) -> Result<PushReport> {
    let bar = ProgressBar::new_spinner()
        .with_message("reading the dataset")
        .with_finish(ProgressFinish::AndClear);
    if bar.is_hidden() {
        return push(dataset, repo_id, &options);
    }
    bar.enable_steady_tick(Duration::from_millis(200));
    let (shown, last_phase) = (bar.clone(), Mutex::new(None));
    let options = options.with_progress(move |now| {
        if lock(&last_phase).replace(now.phase) != Some(now.phase) {
            begin_phase(&shown, now);
        }
        shown.set_position(now.bytes);
    });
    let pushed = push(dataset, repo_id, &options);
    bar.finish_and_clear();
    pushed
}

fn begin_phase(bar: &ProgressBar, now: PushProgress) {
    let counting = "{wide_bar} {msg}, {decimal_bytes} of {decimal_total_bytes}, \
                    {decimal_bytes_per_sec}, {eta} left";
    let (message, template) = match now.phase {
        PushPhase::Checking => ("checking", counting),
        PushPhase::Sending => ("sending", counting),
        PushPhase::Committing => ("committing", "{spinner} {msg}"),
    };
    bar.set_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
    );
    bar.set_message(message);
    bar.set_length(now.total_bytes);
    bar.reset();
}

/// Tells how to go on after an error that is not the data's fault.
fn with_resume_advice(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Cancelled | ErrorKind::Network => {
            error.followed_by("; the same command carries on from the files that have arrived")
        }
        _ => error,
    }
}
