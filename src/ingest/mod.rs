//! From a source to a plan of shards, and from that to a dataset.
//!
//! A build has three steps, which `job` runs in turn:
//!
//! 1. **Plan.** `layout` says what the source is, and `source` turns that into rows and files with
//!    known sizes. `schema` settles the columns, `placement` decides whether each file is embedded,
//!    linked or stored beside the shards, with `copies` to find equal files and `file_names` to name
//!    them, and `plan` cuts the rows into shards. Where rows stand for parts of videos,
//!    `segments` records that, or has each part cut.
//! 2. **Write.** Each shard and each external file is a `task`, which is named by a hash of its
//!    inputs and leaves a receipt in the output's stage. `pending` finds the tasks that have none
//!    yet, and a `worker` runs them, with `rows` and `file_checker` to get each row ready.
//!    `changes` notices a source that is no longer what the plan saw.
//! 3. **Publish.** `publish` gives the staged files their names, and makes them the dataset.
//!
//! The plan is never stored. Every run makes it anew and finds the same ids, which is how a build
//! resumes, and how several machines share one.
//!
//! A source may have millions of files. So a name is held once, in the source's listing, all else
//! that lasts is a few numbers a file, and `task_rows` and `task_files` make a row's values and the
//! plans of its files only when the row is written.

mod cells;
mod changes;
mod copies;
mod details;
mod file_checker;
mod file_names;
mod job;
mod job_id;
mod link_base;
mod options;
mod pending;
mod placement;
mod plan;
mod progress;
mod publish;
mod report;
mod row_segments;
mod rows;
mod schema;
mod segments;
mod source;
mod task;
mod task_files;
mod task_rows;
mod uncorrected;
mod worker;

use std::path::Path;

pub use self::job::Build;
pub use self::options::BuildOptions;
use self::options::BuildStep;
pub use self::progress::BuildProgress;
pub use self::report::{BuildReport, SkippedFile};
use crate::base::Result;
use crate::blob::location;

/// Makes a dataset in `output` from videos and their metadata.
///
/// `source` is a folder, a metadata file, a zip or tar, a pattern such as `s-{000..099}.tar`, or
/// another dataset, as a path or a URL. `output` is a folder or a prefix in an object store.
///
/// The dataset appears only when it is whole. After any interruption the same call writes the
/// remaining shards, and gives the bytes that an unbroken run would have.
///
/// ```
/// use reelset::BuildOptions;
///
/// let folder = tempfile::tempdir()?;
/// let report = reelset::build("data/clips", folder.path().join("clips"), &BuildOptions::new())?;
/// assert_eq!(report.splits, [("train".to_owned(), 6)]);
/// # Ok::<(), reelset::Error>(())
/// ```
pub fn build(
    source: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &BuildOptions,
) -> Result<BuildReport> {
    let build = Build::start(location(source.as_ref())?, location(output.as_ref())?, options)?;
    if options.step != BuildStep::Finish {
        build.write()?;
    }
    build.finish()
}
