//! From folders, metadata files and archives to a plan of shards, and from that to a dataset.

mod cells;
mod details;
mod file_checker;
mod job;
mod job_id;
mod options;
mod placement;
mod plan;
mod progress;
mod publish;
mod report;
mod rows;
mod schema;
mod source;
mod task;
mod worker;

use std::path::Path;

pub use self::job::Build;
pub use self::options::BuildOptions;
use self::options::Step;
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
    if options.step != Step::Finish {
        build.write()?;
    }
    build.finish()
}
