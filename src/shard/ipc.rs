//! Arrow IPC files and streams, which is what `save_to_disk` writes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::reader::{read_dictionary, read_record_batch};
use arrow::ipc::{Message, root_as_footer, root_as_message};
use bytes::{Buf, Bytes};

use super::cache::{Key, Kind, ShardCaches};
use super::column_slice::{ColumnSlice, spans, starts};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::Blob;

const MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: &[u8] = &[0xff; 4];

/// The weight of what costs no memory, which keeps the number of maps within the system's bound.
const MAPPED_WEIGHT: usize = 16 << 10;

pub(crate) fn looks_like_ipc(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(CONTINUATION)
}

/// Where a file's record batches lie.
pub(super) struct IpcIndex {
    file: Blob,
    pub(super) schema: SchemaRef,
    batches: Vec<(Frame, Arc<HashMap<i64, ArrayRef>>)>,
    batch_starts: Vec<usize>,
    limits: Limits,
}

/// One message: its metadata, and the place of its body.
struct Frame {
    metadata: Bytes,
    body: Range<u64>,
}

fn damaged(why: impl std::fmt::Display) -> Error {
    let why = why.to_string();
    Error::corrupt(format!("the Arrow file is damaged: {}", why.lines().next().unwrap_or_default()))
}

fn read_part(file: &Blob, start: u64, len: u64) -> Result<Blob> {
    file.slice(start..start.saturating_add(len))
        .map_err(|_| Error::corrupt("the Arrow file is cut short"))
}

impl Frame {
    /// `None` at the end of the stream.
    fn read(file: &Blob, mut offset: u64, limits: &Limits) -> Result<Option<Self>> {
        if offset == file.len() {
            return Ok(None);
        }
        let mut prefix =
            read_part(file, offset, 4.max((file.len().saturating_sub(offset)).min(8)))?
                .read_all()?;
        if prefix.starts_with(CONTINUATION) && prefix.len() == 8 {
            prefix.advance(4);
            offset += 4;
        }
        let len = u64::from(prefix.get_u32_le());
        if len == 0 {
            return Ok(None);
        }
        let metadata = read_part(file, offset + 4, len)?;
        limits.check(Limit::HeaderBytes, len, "the size of a message")?;
        let mut frame = Self { metadata: metadata.read_all()?, body: 0..0 };
        let start = offset + 4 + len;
        frame.body =
            start..start + read_part(file, start, frame.message()?.bodyLength() as u64)?.len();
        Ok(Some(frame))
    }

    fn message(&self) -> Result<Message<'_>> {
        root_as_message(&self.metadata).map_err(damaged)
    }
}

/// Refuses buffers that lie outside the body, or that would inflate past the limit.
fn check_buffers(batch: &arrow::ipc::RecordBatch, body: &[u8], limits: &Limits) -> Result<()> {
    batch.buffers().into_iter().flatten().try_for_each(|buffer| {
        let bytes = body
            .get(buffer.offset() as usize..)
            .and_then(|rest| rest.get(..buffer.length() as usize));
        let bytes = bytes.ok_or_else(|| damaged("a buffer lies outside its batch"))?;
        let inflated = bytes.first_chunk().filter(|_| batch.compression().is_some());
        let size = inflated.map_or(0, |size| i64::from_le_bytes(*size).max(0));
        limits.check(Limit::InflatedBytes, size as u64, "the size of a buffer")
    })
}

impl IpcIndex {
    pub(super) fn read(file: Blob, limits: &Limits) -> Result<Self> {
        let head = file.head(64)?;
        let (schema, frames) = match &head[..] {
            [] => return Err(Error::corrupt("the file is empty")),
            head if head.starts_with(MAGIC) => frames_of_file(&file, limits)?,
            head if let Some(pointer) = Error::if_lfs_pointer(head) => return Err(pointer),
            _ => frames_of_stream(&file, limits)?,
        };
        let (mut batches, mut lengths) = (Vec::new(), Vec::new());
        let mut dictionaries = Arc::new(HashMap::new());
        for frame in frames {
            let message = frame.message()?;
            if let Some(dictionary) = message.header_as_dictionary_batch() {
                let body = Buffer::from(file.read(frame.body.clone())?);
                dictionary.data().map_or(Ok(()), |batch| check_buffers(&batch, &body, limits))?;
                let known = Arc::make_mut(&mut dictionaries);
                read_dictionary(&body, dictionary, &schema, known, &message.version())
                    .map_err(damaged)?;
            } else if let Some(batch) = message.header_as_record_batch() {
                lengths.push(batch.length() as usize);
                batches.push((frame, dictionaries.clone()));
            } else {
                return Err(damaged("a message is neither rows nor a dictionary"));
            }
        }
        Ok(Self { file, schema, batches, batch_starts: starts(lengths)?, limits: *limits })
    }

    pub(super) fn rows(&self) -> usize {
        self.batch_starts[self.batches.len()]
    }

    pub(super) fn weight(&self) -> usize {
        MAPPED_WEIGHT
            + self.batches.iter().map(|(frame, _)| 64 + frame.metadata.len()).sum::<usize>()
    }

    pub(crate) fn hash(&self) -> u64 {
        let mut hash = xxhash_rust::xxh3::Xxh3::new();
        self.batches.iter().for_each(|(frame, _)| hash.update(&frame.metadata));
        hash.digest()
    }

    pub(super) fn read_rows(
        &self,
        column: usize,
        rows: Range<usize>,
        (caches, shard): (&ShardCaches, usize),
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        for (group, rows) in spans(&self.batch_starts, rows) {
            let key = |kind| Key { kind, shard, group, part: 0 };
            let (frame, dictionaries) = &self.batches[group];
            let size = frame.body.end - frame.body.start;
            let is_mapped = self.file.in_memory().is_some();
            let array = caches.for_size(size).get(key(Kind::Rows { column }), || {
                let body = caches.for_size(size).get(key(Kind::Body), || {
                    let body = Buffer::from(self.file.read(frame.body.clone())?);
                    Ok((body, if is_mapped { MAPPED_WEIGHT } else { size as usize }))
                })?;
                let message = frame.message()?;
                let batch = message
                    .header_as_record_batch()
                    .ok_or_else(|| damaged("a batch is missing"))?;
                check_buffers(&batch, &body, &self.limits)?;
                let decoded = read_record_batch(
                    &body,
                    batch,
                    self.schema.clone(),
                    dictionaries,
                    Some(&[column]),
                    &message.version(),
                );
                let array = decoded.map_err(damaged)?.column(0).clone();
                let weight = match batch.compression() {
                    None if is_mapped => MAPPED_WEIGHT,
                    None => size as usize,
                    Some(_) => array.get_array_memory_size(),
                };
                Ok((array, weight))
            })?;
            out.push(ColumnSlice::Arrow(array.slice(rows.start, rows.len())));
        }
        Ok(())
    }
}

fn frames_of_stream(file: &Blob, limits: &Limits) -> Result<(SchemaRef, Vec<Frame>)> {
    let not_arrow = || Error::corrupt("this is not an Arrow file");
    let first = Frame::read(file, 0, limits)?.ok_or_else(not_arrow)?;
    let schema = try_fb_to_schema(first.message()?.header_as_schema().ok_or_else(not_arrow)?)
        .map_err(damaged)?;
    let (mut frames, mut offset) = (Vec::new(), first.body.end);
    while let Some(frame) = Frame::read(file, offset, limits)? {
        offset = frame.body.end;
        frames.push(frame);
    }
    Ok((schema.into(), frames))
}

fn frames_of_file(file: &Blob, limits: &Limits) -> Result<(SchemaRef, Vec<Frame>)> {
    let mut tail = read_part(file, file.len().saturating_sub(10), 10)?.read_all()?;
    if !tail.ends_with(MAGIC) {
        return Err(Error::corrupt("the Arrow file is cut short: its footer is missing"));
    }
    let len = u64::from(tail.get_u32_le());
    limits.check(Limit::HeaderBytes, len, "the footer's size")?;
    let encoded = read_part(file, file.len().saturating_sub(len + 10), len)?.read_all()?;
    let footer = root_as_footer(&encoded).map_err(damaged)?;
    let schema = try_fb_to_schema(footer.schema().ok_or_else(|| damaged("it has no schema"))?)
        .map_err(damaged)?;
    let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    let frames = blocks.map(|block| {
        Frame::read(file, block.offset() as u64, limits)?
            .ok_or_else(|| damaged("a batch is missing"))
    });
    Ok((schema.into(), frames.collect::<Result<_>>()?))
}
