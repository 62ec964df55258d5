//! The `cast` job.
