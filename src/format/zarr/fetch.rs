//! Fetching the stored chunks that a region touches, in parallel.
//!
//! Without shards, each file is one chunk. Of a shard, the index is read first, and then only the
//! inner chunks that are wanted. Those that lie next to each other are read as one run, and each
//! thread takes a run at a time. Threads go to the files first, and the rest work within a shard.

use std::ops::Range;

use bytes::Bytes;

use super::grid::{ChunkGrid, ChunkOverlap};
use super::layout::Layout;
use crate::base::{Error, Limit, Result, try_map};
use crate::blob::Blob;
use crate::storage::{Context, Folder};
use crate::tensor::{TensorInfo, shape_text};

/// With more files than this, a listing is cheaper than asking for each that may be missing.
const MAX_PROBED_FILES: usize = 1 << 14;
/// The most stored bytes in a run of several chunks. It is also the size of a remote request.
const MAX_RUN_BYTES: u64 = 2 << 20;
/// The most that a run of several chunks decodes to, so that every thread finds work.
const MAX_LOCAL_RUN_OUTPUT: usize = 1 << 20;
const MAX_REMOTE_RUN_OUTPUT: usize = 16 << 20;
/// Chunks that are this close are read together, with the bytes between them.
const MAX_GAP: u64 = 4 << 10;
/// With fewer files than this for each thread, some threads would idle at the end.
const MIN_FILES_PER_THREAD: usize = 4;

/// Takes the bytes of a chunk, and its place in the region.
pub(super) type VisitChunk<'a> = &'a (dyn Fn(Bytes, &ChunkOverlap<'_>) -> Result<()> + Sync);

/// The chunks of one read of an array, or of some of its rows.
pub(super) struct ChunkFetcher<'a> {
    folder: &'a Folder,
    layout: &'a Layout,
    context: &'a Context,
    /// As [`Layout::grids`] gives them.
    grids: Vec<ChunkGrid>,
    is_whole_array: bool,
}

/// An inner chunk that a shard holds.
struct PlacedChunk {
    /// Its number among those of the shard that the region touches.
    number: usize,
    bytes: Range<u64>,
}

impl<'a> ChunkFetcher<'a> {
    pub(super) fn new(
        folder: &'a Folder,
        layout: &'a Layout,
        array: &TensorInfo,
        rows: Option<Range<usize>>,
        context: &'a Context,
    ) -> Self {
        let is_whole_array = rows.is_none();
        Self { folder, layout, context, grids: layout.grids(array, rows), is_whole_array }
    }

    pub(super) fn chunk_grid(&self) -> &ChunkGrid {
        &self.grids[self.layout.shards.len()]
    }

    /// Reads each chunk of the region that the store has, and hands it to `visit`.
    pub(super) fn for_each_chunk(&self, threads: usize, visit: VisitChunk<'_>) -> Result<()> {
        let files = &self.grids[0];
        let count = files.chunk_count();
        let threads_per_file = (MIN_FILES_PER_THREAD * threads / count).clamp(1, threads);
        let read_file = |index: Vec<usize>| {
            self.context.cancel().check()?;
            let key = self.layout.keys.key(&index[..self.layout.coding.chunk.shape().len()]);
            let Some(file) = self.folder.try_open(&key)? else { return Ok(()) };
            let (kind, outcome) = if self.layout.shards.is_empty() {
                ("chunk", self.read_chunk(&file, &index, visit))
            } else {
                ("shard", self.read_shard_file(file, &index, threads_per_file, visit))
            };
            outcome.map_err(|error| error.during(format_args!("{kind} {key}")))
        };

        if count > MAX_PROBED_FILES && self.folder.can_list() {
            let listing = self.folder.list()?;
            let listed = listing.iter().filter_map(|file| self.layout.keys.parse(&file.name));
            try_map(listed.filter(|index| files.touches(index)), threads, read_file)?;
        } else {
            try_map(spread(count, threads).map(|n| files.nth_chunk(n)), threads, read_file)?;
        }
        Ok(())
    }

    fn read_chunk(&self, file: &Blob, index: &[usize], visit: VisitChunk<'_>) -> Result<()> {
        self.check_stored_size(file.len(), 0)?;
        visit(file.read_all()?, &self.chunk_grid().overlap(index))
    }

    fn read_shard_file(
        &self,
        mut file: Blob,
        index: &[usize],
        threads: usize,
        visit: VisitChunk<'_>,
    ) -> Result<()> {
        let is_in_local_archive = self.folder.local_path().is_none() && !self.folder.is_remote();
        if self.is_whole_array && file.len() <= MAX_RUN_BYTES {
            file = file.read_all()?.into();
        } else if self.is_whole_array && is_in_local_archive {
            // A zip member's checksum is checked only by a pass from its start to its end.
            file.stream(&mut Vec::new(), |_| self.context.cancel().check())?;
        }
        self.read_shard(file, 0, index, threads, visit)
    }

    fn read_shard(
        &self,
        mut shard: Blob,
        level: usize,
        index: &[usize],
        threads: usize,
        visit: VisitChunk<'_>,
    ) -> Result<()> {
        self.context.cancel().check()?;
        if let Some(outer) = &self.layout.shards[level].outer {
            self.check_stored_size(shard.len(), level)?;
            let max_size = self.max_stored_size(level) as usize;
            shard = outer.decode_bytes(shard.read_all()?, max_size, self.context.limits())?.into();
        }
        let inner = self.grids[level + 1].within(&self.grids[level], index);
        let placed = self.place_chunks(&shard, level, &inner)?;

        if level + 1 < self.layout.shards.len() {
            let threads_each = (threads / placed.len().max(1)).max(1);
            try_map(placed, threads, |nested| {
                let index = inner.nth_chunk(nested.number);
                self.read_shard(shard.slice(nested.bytes)?, level + 1, &index, threads_each, visit)
            })?;
            return Ok(());
        }
        try_map(self.join_runs(&placed), threads, |(bytes, chunks)| {
            self.context.cancel().check()?;
            let run = shard.read(bytes.clone())?;
            for chunk in chunks {
                let index = inner.nth_chunk(chunk.number);
                let start = (chunk.bytes.start - bytes.start) as usize;
                let end = (chunk.bytes.end - bytes.start) as usize;
                visit(run.slice(start..end), &inner.overlap(&index))
                    .map_err(|error| name_inner_chunk(error, &index))?;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// The chunks of `inner` that the shard holds, by rising offset.
    fn place_chunks(
        &self,
        shard: &Blob,
        level: usize,
        inner: &ChunkGrid,
    ) -> Result<Vec<PlacedChunk>> {
        let limits = self.context.limits();
        let shard_index = self.layout.shards[level].read_index(shard, limits)?;
        let holds_chunks = level + 1 == self.layout.shards.len();
        let mut placed = Vec::new();
        for number in 0..inner.chunk_count() {
            let index = inner.nth_chunk(number);
            let name = |error| name_inner_chunk(error, &index);
            let Some(bytes) = shard_index.find(&index).map_err(name)? else { continue };
            if holds_chunks {
                self.check_stored_size(bytes.end - bytes.start, level + 1).map_err(name)?;
            }
            placed.push(PlacedChunk { number, bytes });
        }
        placed.sort_unstable_by_key(|chunk| chunk.bytes.start);

        // Equal chunks may share their bytes, but a small file must not ask for endless work so.
        if placed.windows(2).any(|pair| pair[1].bytes.start < pair[0].bytes.end) {
            let total = placed.len().saturating_mul(self.info_at(level + 1).byte_len());
            let what = "the size of the inner chunks that share their bytes";
            limits.check(Limit::InflatedBytes, total as u64, what)?;
        }
        Ok(placed)
    }

    /// Cuts chunks that are sorted by offset into runs, each with the bytes that it spans.
    fn join_runs<'p>(&self, mut rest: &'p [PlacedChunk]) -> Vec<(Range<u64>, &'p [PlacedChunk])> {
        let max_output =
            if self.folder.is_remote() { MAX_REMOTE_RUN_OUTPUT } else { MAX_LOCAL_RUN_OUTPUT };
        let max_count = max_output / self.layout.coding.chunk.byte_len();
        let mut runs = Vec::new();
        while let Some(first) = rest.first() {
            let mut bytes = first.bytes.clone();
            let mut count = 1;
            while let Some(next) = rest.get(count)
                && count < max_count
                && next.bytes.start <= bytes.end.saturating_add(MAX_GAP)
                && next.bytes.end - bytes.start <= MAX_RUN_BYTES
            {
                bytes.end = bytes.end.max(next.bytes.end);
                count += 1;
            }
            runs.push((bytes, &rest[..count]));
            rest = &rest[count..];
        }
        runs
    }

    /// The type and shape of a shard of this level, or past the last level of a chunk.
    fn info_at(&self, level: usize) -> &TensorInfo {
        self.layout.shards.get(level).map_or(&self.layout.coding.chunk, |shard| &shard.info)
    }

    /// A size that no shard or chunk of this level comes near.
    fn max_stored_size(&self, level: usize) -> u64 {
        let coding = &self.layout.coding;
        let mut size = coding.pipeline.max_stored_size(&coding.chunk);
        for shard in self.layout.shards[level..].iter().rev() {
            size = size.saturating_mul(shard.chunk_count() as u64);
            size = size.saturating_add(shard.index_len());
        }
        size.min(self.context.limits().get(Limit::InflatedBytes))
    }

    /// Refuses, unread, what is far too large.
    fn check_stored_size(&self, len: u64, level: usize) -> Result<()> {
        if len > self.max_stored_size(level) {
            let why =
                format!("its size, {len} bytes, exceeds the limit for {}", self.info_at(level));
            return Err(Error::corrupt(why));
        }
        Ok(())
    }
}

/// The numbers below `count`, taken in turn from one stretch for each thread. Chunks that follow
/// each other share a band of the output, where the threads would wait for each other.
fn spread(count: usize, threads: usize) -> impl Iterator<Item = usize> {
    let stretches = threads.min(count);
    let (len, longer) = (count / stretches, count % stretches);
    (0..count).map(move |turn| {
        let stretch = turn % stretches;
        stretch * len + stretch.min(longer) + turn / stretches
    })
}

fn name_inner_chunk(error: Error, index: &[usize]) -> Error {
    error.during(format_args!("chunk {}", shape_text(index)))
}
