//! The public API, tested as one binary to keep linking short.

mod arrays;
mod blob;
mod build;
mod dataset;
mod feature;
mod layers;
mod loader;
mod steps;
mod video;
