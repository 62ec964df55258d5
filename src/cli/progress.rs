//! Progress bars that count rows. They are drawn on stderr, and only if that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::dataset::Dataset;

pub(super) fn total_rows(splits: &[(String, Dataset)]) -> usize {
    splits.iter().map(|(_, dataset)| dataset.len()).sum()
}

/// A bar that clears itself when it is dropped. `bar` is indicatif's template for the bar itself.
pub(super) fn row_bar(rows: usize, bar: &str) -> ProgressBar {
    let template = format!("{bar} {{human_pos}}/{{human_len}} rows, {{eta}} left");
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(rows as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Shows a bar while `work` runs. `work` gets a function to call for each row of the splits.
pub(super) fn with_progress<T>(
    splits: &[(String, Dataset)],
    work: impl FnOnce(&dyn Fn()) -> T,
) -> T {
    let bar = row_bar(total_rows(splits), "{bar:30}");
    let outcome = work(&|| bar.inc(1));
    bar.finish_and_clear();
    outcome
}
