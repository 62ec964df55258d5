//! Decoding and encoding video.
