//! The `preview` job.
