//! Batches of clips for training.
