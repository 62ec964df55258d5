//! Arrow IPC files and streams, which is what `save_to_disk` writes.
//!
//! Both are a schema followed by messages, each a record batch or a dictionary. A file lists its
//! messages in a footer, and a stream has to be walked. Opening reads only their metadata and the
//! dictionaries. A batch's body is read when one of its rows is, and one column is decoded from it.
//! Arrow's reader walks every column's metadata for that, so a wide table's columns go in groups.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::reader::{read_dictionary, read_record_batch};
use arrow::ipc::{Message, root_as_footer, root_as_message};
use bytes::{Buf, Bytes};
use xxhash_rust::xxh3::Xxh3;

use super::cache::{CacheKey, EntryKind, ShardCaches};
use super::column_slice::ColumnSlice;
use super::row_ranges::{row_starts, split_rows};
use crate::base::{Error, Limit, Limits, Result, catch_decoder_panic};
use crate::blob::Blob;

const MAGIC: &[u8] = b"ARROW1";
/// Comes before a message's length, except in streams from before Arrow 0.15.
const CONTINUATION: &[u8] = &[0xff; 4];
/// A file ends with the length of its footer and the magic.
const TRAILER_BYTES: u64 = 4 + MAGIC.len() as u64;

/// Mapped bytes cost no memory. This weight keeps the number of maps within the system's limit.
const MAPPED_WEIGHT: usize = 16 << 10;

/// A batch is decoded in at most this many groups of columns.
const MAX_COLUMN_GROUPS: usize = 64;

pub(crate) fn looks_like_ipc(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(CONTINUATION)
}

/// Where a file's record batches lie.
pub(super) struct IpcIndex {
    file: Blob,
    pub(super) schema: SchemaRef,
    batches: Vec<StoredBatch>,
    batch_starts: Vec<usize>,
    limits: Limits,
}

struct StoredBatch {
    message: StoredMessage,
    /// The dictionaries by id, as they stand at this point of the file.
    dictionaries: Arc<HashMap<i64, ArrayRef>>,
}

/// A message whose body has not been read.
struct StoredMessage {
    metadata: Bytes,
    body: Range<u64>,
}

impl IpcIndex {
    pub(super) fn read(file: Blob, limits: &Limits) -> Result<Self> {
        let (schema, messages) = read_messages(&file, limits)?;
        let mut batches = Vec::new();
        let mut lengths = Vec::new();
        let mut dictionaries = Arc::new(HashMap::new());
        for message in messages {
            let metadata = message.parse()?;
            if let Some(dictionary) = metadata.header_as_dictionary_batch() {
                let body = Buffer::from(file.read(message.body.clone())?);
                if let Some(batch) = dictionary.data() {
                    check_buffers(&batch, &body, limits)?;
                }
                let known = Arc::make_mut(&mut dictionaries);
                catch_decoder_panic(|| {
                    read_dictionary(&body, dictionary, &schema, known, &metadata.version())
                        .map_err(damaged)
                })?;
            } else if let Some(batch) = metadata.header_as_record_batch() {
                lengths.push(batch.length() as usize);
                batches.push(StoredBatch { message, dictionaries: dictionaries.clone() });
            } else {
                return Err(damaged("a message is neither rows nor a dictionary"));
            }
        }
        Ok(Self { file, schema, batches, batch_starts: row_starts(lengths)?, limits: *limits })
    }

    pub(super) fn rows(&self) -> usize {
        self.batch_starts[self.batches.len()]
    }

    /// What the index weighs in a cache.
    pub(super) fn weight(&self) -> usize {
        let batches = self.batches.iter().map(|batch| 64 + batch.message.metadata.len());
        MAPPED_WEIGHT + batches.sum::<usize>()
    }

    /// A hash of the batches' metadata, for the dataset's fingerprint.
    pub(super) fn hash(&self) -> u64 {
        let mut hasher = Xxh3::new();
        for batch in &self.batches {
            hasher.update(&batch.message.metadata);
        }
        hasher.digest()
    }

    /// Appends rows of a column to `out`. `shard` is this file's index in the keys of `caches`.
    pub(super) fn read_rows(
        &self,
        column: usize,
        rows: Range<usize>,
        caches: &ShardCaches,
        shard: usize,
        out: &mut Vec<ColumnSlice>,
    ) -> Result<()> {
        let column_count = self.schema.fields().len();
        let group_len = column_count.div_ceil(MAX_COLUMN_GROUPS);
        let first = column - column % group_len;
        for (index, rows) in split_rows(&self.batch_starts, rows) {
            let batch = &self.batches[index];
            let cache = caches.for_size(batch.message.body_size());
            let key = |kind| CacheKey { kind, shard, row_group: index, part: 0 };
            let arrays = cache.get(key(EntryKind::Rows { column: first }), || {
                let body = cache.get(key(EntryKind::BatchBody), || {
                    let body = Buffer::from(self.file.read(batch.message.body.clone())?);
                    Ok((body, self.body_weight(batch)))
                })?;
                self.decode_group(batch, &body, first..column_count.min(first + group_len))
            })?;
            let array = arrays[column - first].as_ref().map_err(Error::clone)?;
            out.push(ColumnSlice::Arrow(array.slice(rows.start, rows.len())));
        }
        Ok(())
    }

    fn body_weight(&self, batch: &StoredBatch) -> usize {
        let is_mapped = self.file.in_memory().is_some();
        if is_mapped { MAPPED_WEIGHT } else { batch.message.body_size() as usize }
    }

    /// Some columns of a batch, and their weight. A damaged column does not spoil the others.
    fn decode_group(
        &self,
        batch: &StoredBatch,
        body: &Buffer,
        columns: Range<usize>,
    ) -> Result<(Vec<Result<ArrayRef>>, usize)> {
        let columns: Vec<_> = columns.collect();
        let mut arrays = Vec::with_capacity(columns.len());
        match self.decode_columns(batch, body, &columns) {
            Ok(decoded) => arrays.extend(decoded.into_iter().map(Ok)),
            Err(_) => {
                for column in columns {
                    let alone = self.decode_columns(batch, body, &[column]);
                    arrays.push(alone.map(|mut decoded| decoded.swap_remove(0)));
                }
            }
        }
        let header = batch.message.parse()?.header_as_record_batch();
        let weight = match header.and_then(|header| header.compression()) {
            Some(_) => arrays.iter().flatten().map(|array| array.get_array_memory_size()).sum(),
            // The arrays point into the body, and keep all of it alive.
            None => self.body_weight(batch),
        };
        Ok((arrays, weight))
    }

    fn decode_columns(
        &self,
        batch: &StoredBatch,
        body: &Buffer,
        columns: &[usize],
    ) -> Result<Vec<ArrayRef>> {
        let metadata = batch.message.parse()?;
        let Some(header) = metadata.header_as_record_batch() else {
            return Err(damaged("a batch is missing"));
        };
        check_buffers(&header, body, &self.limits)?;
        let decoded = catch_decoder_panic(|| {
            read_record_batch(
                body,
                header,
                self.schema.clone(),
                &batch.dictionaries,
                Some(columns),
                &metadata.version(),
            )
            .map_err(damaged)
        })?;
        Ok(decoded.columns().to_vec())
    }
}

impl StoredMessage {
    /// Reads the message at `offset`, or gives `None` at the end of the stream.
    fn read(file: &Blob, mut offset: u64, limits: &Limits) -> Result<Option<Self>> {
        if offset == file.len() {
            return Ok(None);
        }
        let prefix_len = file.len().saturating_sub(offset).clamp(4, 8);
        let mut prefix = slice(file, offset, prefix_len)?.read_all()?;
        if prefix.starts_with(CONTINUATION) && prefix.len() == 8 {
            prefix.advance(4);
            offset += 4;
        }
        let metadata_len = u64::from(prefix.get_u32_le());
        if metadata_len == 0 {
            return Ok(None);
        }
        let metadata = slice(file, offset + 4, metadata_len)?;
        limits.check(Limit::HeaderBytes, metadata_len, "the size of a message")?;
        let metadata = metadata.read_all()?;

        let body_start = offset + 4 + metadata_len;
        let body_len = root_as_message(&metadata).map_err(damaged)?.bodyLength();
        let body = slice(file, body_start, body_len as u64)?;
        Ok(Some(Self { metadata, body: body_start..body_start + body.len() }))
    }

    fn parse(&self) -> Result<Message<'_>> {
        root_as_message(&self.metadata).map_err(damaged)
    }

    fn body_size(&self) -> u64 {
        self.body.end - self.body.start
    }
}

/// The schema, and the messages that follow it.
fn read_messages(file: &Blob, limits: &Limits) -> Result<(SchemaRef, Vec<StoredMessage>)> {
    let head = file.head(64)?;
    if head.is_empty() {
        return Err(Error::corrupt("the file is empty"));
    }
    if let Some(error) = Error::if_lfs_pointer(&head) {
        return Err(error);
    }
    if head.starts_with(MAGIC) { read_footer(file, limits) } else { walk_stream(file, limits) }
}

fn walk_stream(file: &Blob, limits: &Limits) -> Result<(SchemaRef, Vec<StoredMessage>)> {
    let not_arrow = || Error::corrupt("this is not an Arrow file");
    let first = StoredMessage::read(file, 0, limits)?.ok_or_else(not_arrow)?;
    let schema = first.parse()?.header_as_schema().ok_or_else(not_arrow)?;
    let schema = catch_decoder_panic(|| try_fb_to_schema(schema).map_err(damaged))?;

    let mut messages = Vec::new();
    let mut offset = first.body.end;
    while let Some(message) = StoredMessage::read(file, offset, limits)? {
        offset = message.body.end;
        messages.push(message);
    }
    Ok((schema.into(), messages))
}

fn read_footer(file: &Blob, limits: &Limits) -> Result<(SchemaRef, Vec<StoredMessage>)> {
    let trailer_start = file.len().saturating_sub(TRAILER_BYTES);
    let mut trailer = slice(file, trailer_start, TRAILER_BYTES)?.read_all()?;
    if !trailer.ends_with(MAGIC) {
        return Err(Error::corrupt("the Arrow file is cut short: its footer is missing"));
    }
    let footer_len = u64::from(trailer.get_u32_le());
    limits.check(Limit::HeaderBytes, footer_len, "the footer's size")?;
    let encoded = slice(file, trailer_start.saturating_sub(footer_len), footer_len)?.read_all()?;
    let footer = root_as_footer(&encoded).map_err(damaged)?;
    let schema = footer.schema().ok_or_else(|| damaged("it has no schema"))?;
    let schema = catch_decoder_panic(|| try_fb_to_schema(schema).map_err(damaged))?;

    let mut messages = Vec::new();
    for blocks in [footer.dictionaries(), footer.recordBatches()] {
        for block in blocks.unwrap_or_default() {
            let message = StoredMessage::read(file, block.offset() as u64, limits)?;
            messages.push(message.ok_or_else(|| damaged("a batch is missing"))?);
        }
    }
    Ok((schema.into(), messages))
}

/// Refuses buffers that lie outside the body, or that would inflate past the limit.
fn check_buffers(batch: &arrow::ipc::RecordBatch, body: &[u8], limits: &Limits) -> Result<()> {
    let Some(buffers) = batch.buffers() else { return Ok(()) };
    for buffer in buffers {
        let start = buffer.offset() as usize;
        let Some(bytes) = body.get(start..start.saturating_add(buffer.length() as usize)) else {
            return Err(damaged("a buffer lies outside its batch"));
        };
        // A compressed buffer starts with its inflated size, or with -1 if it was left as it is.
        if batch.compression().is_some()
            && let Some(prefix) = bytes.first_chunk()
        {
            let size = i64::from_le_bytes(*prefix).max(0);
            limits.check(Limit::InflatedBytes, size as u64, "the size of a buffer")?;
        }
    }
    Ok(())
}

/// A part of the file whose offset and length the file itself has declared.
fn slice(file: &Blob, offset: u64, len: u64) -> Result<Blob> {
    file.slice(offset..offset.saturating_add(len))
        .map_err(|_| Error::corrupt("the Arrow file is cut short"))
}

fn damaged(why: impl Display) -> Error {
    let why = why.to_string();
    Error::corrupt(format!("the Arrow file is damaged: {}", why.lines().next().unwrap_or_default()))
}
