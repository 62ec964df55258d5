//! The `bench` job.
