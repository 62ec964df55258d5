//! The extension module: conversions between Python and the library.
//!
//! Each module registers the native classes and functions of one part of the library, and `common`
//! holds what they share. Users see none of these: the `reelset` package wraps them in Python
//! classes, which carry the signatures and the documentation.

mod arrays;
mod audio;
mod build;
mod common;
mod dataset;
mod feature;
mod loader;
mod log;
mod preview;
mod push;
mod verify;
mod video;

use pyo3::prelude::*;

/// Runs the command line, for the `reelset` script that the package installs.
#[pyfunction]
fn run_cli(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| reelset::internal::run_command(arguments))
}

#[pymodule]
fn _reelset(module: &Bound<'_, PyModule>) -> PyResult<()> {
    common::watch_for_ctrl_c(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_cli, module)?)?;
    arrays::register(module)?;
    audio::register(module)?;
    build::register(module)?;
    dataset::register(module)?;
    feature::register(module)?;
    loader::register(module)?;
    log::register(module)?;
    preview::register(module)?;
    push::register(module)?;
    verify::register(module)?;
    video::register(module)
}
