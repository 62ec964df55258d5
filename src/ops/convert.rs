//! The `convert` job.
