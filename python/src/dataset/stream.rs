//! A dataset's batches for another library, which takes them through Arrow's C interface.
//!
//! That interface carries an error as text alone, so Ctrl-C, which ends a read, cannot be raised
//! from here. It is sent again instead, and an empty batch lets a loop in Python reach it. A library
//! that asks for more gets an error, so that it never takes a part of the rows for the whole.

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use reelset::arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use reelset::arrow::error::ArrowError;
use reelset::arrow::ffi_stream::FFI_ArrowArrayStream;
use reelset::{Dataset, Error, ErrorKind};

use crate::common::exception;

pub(super) fn arrow_stream(dataset: &Dataset) -> FFI_ArrowArrayStream {
    let batches = dataset.batches();
    let schema = batches.schema();
    let empty = RecordBatch::new_empty(schema.clone());
    let batches = batches.flat_map(move |batch| match batch {
        Err(ArrowError::ExternalError(ref cause))
            if let Some(error) = cause.downcast_ref::<Error>()
                && error.kind() == ErrorKind::Cancelled =>
        {
            let why = send_interrupt_again(&exception(error));
            vec![Ok(empty.clone()), Err(Error::new(ErrorKind::Cancelled, why).into())]
        }
        other => vec![other],
    });
    FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)))
}

/// `raised` came from a signal handler. The result is the text of the stream's error.
fn send_interrupt_again(raised: &PyErr) -> String {
    Python::attach(|py| {
        if !raised.is_instance_of::<PyKeyboardInterrupt>(py) {
            return raised.to_string();
        }
        match py.import("_thread").and_then(|module| module.call_method0("interrupt_main")) {
            Ok(_) => "interrupted".to_owned(),
            Err(failure) => failure.to_string(),
        }
    })
}
