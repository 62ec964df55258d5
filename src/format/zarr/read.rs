//! Reading one array, its chunks in parallel.
//!
//! The output starts as the fill value, since a chunk may be missing. Each stored chunk that the
//! wanted rows touch is then decoded and copied in. One that is contiguous in the output is decoded
//! straight into it, and the others into buffers that are used again, since fresh memory is slow.

use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use serde_json::Value;

use super::bands::Bands;
use super::coding::ChunkCoding;
use super::entry::REMOTE_THREADS;
use super::fetch::ChunkFetcher;
use super::fill::fill_elements;
use super::layout::ArrayMetadata;
use crate::base::{Limits, Result, cores, lock};
use crate::format::contents::{DimensionNames, LazyArray};
use crate::storage::{Context, Folder};
use crate::tensor::{Tensor, TensorInfo, repeat_item};

/// Below this size an array is decoded sooner than a thread starts.
const MIN_PARALLEL_BYTES: usize = 1 << 18;

/// One array of a store.
#[derive(Debug)]
pub(super) struct ChunkedArray {
    /// The folder of its metadata and its chunks.
    pub(super) folder: Folder,
    pub(super) metadata: Box<dyn ArrayMetadata>,
}

impl LazyArray for ChunkedArray {
    fn info(&self) -> Result<TensorInfo> {
        Ok(self.metadata.array().clone())
    }

    fn dimension_names(&self) -> Option<&DimensionNames> {
        self.metadata.dimension_names()
    }

    fn v2_fill_value(&self) -> Option<&Value> {
        self.metadata.v2_fill_value()
    }

    fn load(&self, rows: Option<Range<usize>>, context: &Context) -> Result<Tensor> {
        let array = self.metadata.array();
        let limits = context.limits();
        let layout = self.metadata.layout()?;
        let info = match &rows {
            Some(rows) => array.rows(rows)?,
            None => array.clone(),
        };
        info.check(limits)?;
        if info.byte_len() == 0 {
            return Tensor::zeros(info);
        }
        layout.check(limits)?;
        let fill = self.metadata.fill()?;

        let reader = RegionReader {
            chunks: ChunkFetcher::new(&self.folder, &layout, array, rows, context),
            coding: &layout.coding,
            limits,
            threads: self.threads(info.byte_len()),
        };
        if info.dtype().is_variable() {
            reader.read_strings(info, fill)
        } else {
            reader.read_fixed_size(info, &fill)
        }
    }
}

impl ChunkedArray {
    fn threads(&self, output_bytes: usize) -> usize {
        if self.folder.is_remote() {
            REMOTE_THREADS
        } else if output_bytes >= MIN_PARALLEL_BYTES {
            cores()
        } else {
            1
        }
    }
}

/// One read of an array, or of some of its rows.
struct RegionReader<'a> {
    chunks: ChunkFetcher<'a>,
    coding: &'a ChunkCoding,
    limits: &'a Limits,
    threads: usize,
}

impl RegionReader<'_> {
    fn read_strings(&self, info: TensorInfo, fill: Bytes) -> Result<Tensor> {
        let mut items = repeat_item(fill, info.count())?;
        let bands = Bands::new(items.as_mut_slice(), 1, self.chunks.chunk_grid());
        self.chunks.for_each_chunk(self.threads, &|stored, overlap| {
            bands.copy_from(self.coding.decode(stored, self.limits)?.items(), overlap);
            Ok(())
        })?;
        Ok(Tensor::from_items(info, self.coding.order, items))
    }

    fn read_fixed_size(&self, info: TensorInfo, fill: &[u8]) -> Result<Tensor> {
        let item_size = info.dtype().size();
        let chunk_len = self.coding.chunk.byte_len();
        Tensor::build(info, self.coding.order, |out| {
            // The memory starts as zeros, and pages that stay so cost nothing.
            if fill.iter().any(|byte| *byte != 0) {
                fill_elements(out, fill, item_size);
            }
            let bands = Bands::new(out, item_size, self.chunks.chunk_grid());
            let (pipeline, limits) = (&self.coding.pipeline, self.limits);
            let spare_buffers = Mutex::new(Vec::new());
            self.chunks.for_each_chunk(self.threads, &|stored, overlap| {
                if self.coding.axes.is_some() {
                    bands.copy_from(self.coding.decode(stored, limits)?.data(), overlap);
                    return Ok(());
                }
                if overlap.is_one_run() {
                    return bands.write_at(overlap, |out| {
                        pipeline.decode_into(stored, &mut out[..chunk_len], limits)
                    });
                }
                let spare = lock(&spare_buffers).pop();
                let mut buffer = match spare {
                    Some(buffer) => buffer,
                    None => Tensor::zeros(self.coding.chunk.clone())?.into_memory()?,
                };
                pipeline.decode_into(stored, &mut buffer, limits)?;
                bands.copy_from(&buffer[..], overlap);
                lock(&spare_buffers).push(buffer);
                Ok(())
            })
        })
    }
}
