//! The packets and the edits of a track of sound, in a plain or a fragmented file.
//!
//! Sound needs less of the tables than pictures do, since each packet is played in the order that
//! it is stored in. But it needs each packet's duration and every edit, where FFmpeg's versions
//! give different answers. PCM and ADPCM are listed sample by sample, and are gathered into packets
//! here.

use super::boxes::{BoxHeader, Mp4Box, join_words};
use super::edit_list::{EMPTY_EDIT, NORMAL_RATE, read_edits};
use super::movie::Movie;
use super::tables::{
    expand_runs, is_encrypted, read_chunk_offsets, read_offsets, read_sample_count, read_sizes,
    read_track_id,
};
use crate::base::{Error, Limit, Limits, Result};
use crate::blob::Blob;
use crate::media::refusal::cut_short;

/// The samples of PCM that make one packet at most.
const PCM_PACKET_SAMPLES: u32 = 4096;
/// Decoding times stay below this, which leaves room for their sums.
const TICKS_LIMIT: u64 = 1 << 60;
const PACKETS: &str = "the number of packets of sound";

/// One entry of an edit list, in seconds.
pub(crate) struct SoundEdit {
    /// Where it begins in the media. A pause has none.
    pub(crate) start: Option<f64>,
    /// Infinite if it runs to the media's end.
    pub(crate) duration: f64,
}

/// The least that can be stored of PCM or ADPCM. For PCM, it is one sample of all channels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SoundBlock {
    /// At least 1.
    pub(crate) samples: u32,
    pub(crate) bytes: u32,
}

impl SoundBlock {
    pub(crate) fn of_pcm(bytes: u32) -> Self {
        Self { samples: 1, bytes }
    }

    fn samples_in_packet(self) -> u32 {
        if self.samples == 1 { PCM_PACKET_SAMPLES } else { self.samples }
    }
}

#[derive(Default)]
pub(crate) struct SoundTables {
    pub(crate) offsets: Vec<u64>,
    pub(crate) sizes: Vec<u32>,
    /// When each packet begins in the media, before any edit.
    pub(crate) times: Vec<i64>,
    /// When the last packet ends.
    pub(crate) end: i64,
    /// Ticks in a second.
    pub(crate) timescale: u32,
    pub(crate) edits: Vec<SoundEdit>,
}

impl SoundTables {
    /// There is a `block` if the track holds PCM or ADPCM.
    pub(crate) fn read(
        file: &Blob,
        movie: &Movie,
        track_id: u32,
        block: Option<SoundBlock>,
        limits: &Limits,
    ) -> Result<Self> {
        let track = movie.tracks().find(|track| read_track_id(track) == Some(track_id));
        let track = track.ok_or_else(damaged)?;
        let stbl = track.sample_table().ok_or_else(damaged)?;
        if is_encrypted(&stbl) {
            return Err(Error::unsupported("the sound is encrypted"));
        }
        if stbl.child(b"stsd").and_then(|stsd| stsd.entry_count()) != Some(1) {
            return Err(Error::unsupported("the codec's set-up changes within the track of sound"));
        }
        let timescale = read_timescale(&track).ok_or_else(damaged)?;
        let edits = read_sound_edits(movie, &track, timescale)?;
        let mut tables = Self { timescale, edits, ..Self::default() };

        let count = read_sample_count(&stbl).unwrap_or(0);
        match block {
            _ if count == 0 => {}
            Some(block) if lists_single_samples(&stbl) => {
                let packets = count / block.samples_in_packet();
                limits.check(Limit::VideoFrames, packets.into(), PACKETS)?;
                tables.gather(&stbl, count, block).ok_or_else(damaged)?;
            }
            _ => {
                limits.check(Limit::VideoFrames, count.into(), PACKETS)?;
                tables.expand(&stbl, count as usize).ok_or_else(damaged)?;
            }
        }
        if movie.is_fragmented() {
            tables.read_fragments(file, movie, track_id, block, limits)?;
        }
        let ends = tables.offsets.iter().zip(&tables.sizes);
        match ends.map(|(offset, size)| offset.saturating_add((*size).into())).max() {
            Some(needed) if needed > file.len() => Err(cut_short(file.len(), needed)),
            _ => Ok(tables),
        }
    }

    fn expand(&mut self, stbl: &Mp4Box, count: usize) -> Option<()> {
        self.sizes = read_sizes(&stbl.child(b"stsz")?, count)?;
        self.offsets = read_offsets(stbl, &self.sizes)?;
        self.times.reserve(count);
        for sample_delta in expand_runs(&stbl.child(b"stts")?)?.take(count) {
            self.times.push(self.end);
            // Some muxers write a step backwards.
            self.end += i64::from(sample_delta as i32);
        }
        if self.times.len() == count { Some(()) } else { None }
    }

    fn gather(&mut self, stbl: &Mp4Box, mut left: u32, block: SoundBlock) -> Option<()> {
        let mut runs = stbl.child(b"stsc")?.entries::<3>()?.peekable();
        let mut samples_in_chunk = 0;
        for (chunk, offset) in (1..).zip(read_chunk_offsets(stbl)?) {
            while let Some([_, samples, _]) = runs.next_if(|[first, ..]| *first <= chunk) {
                samples_in_chunk = samples;
            }
            let samples = samples_in_chunk.min(left);
            left -= samples;
            self.push_blocks(offset, samples, block)?;
        }
        if left == 0 { Some(()) } else { None }
    }

    /// Adds samples that lie one after another and last a tick each, and returns where they end.
    fn push_blocks(&mut self, mut offset: u64, mut samples: u32, block: SoundBlock) -> Option<u64> {
        while samples > 0 {
            let taken = samples.min(block.samples_in_packet());
            let size = taken.div_ceil(block.samples).checked_mul(block.bytes)?;
            offset = self.push(offset, size, taken)?;
            samples -= taken;
        }
        Some(offset)
    }

    /// Adds a packet, and returns where it ends.
    fn push(&mut self, offset: u64, size: u32, duration: u32) -> Option<u64> {
        self.offsets.push(offset);
        self.sizes.push(size);
        self.times.push(self.end);
        self.end += i64::from(duration as i32);
        offset.checked_add(size.into())
    }

    /// Adds the packets that each `moof` box (8.8.4) lists.
    fn read_fragments(
        &mut self,
        file: &Blob,
        movie: &Movie,
        track_id: u32,
        block: Option<SoundBlock>,
        limits: &Limits,
    ) -> Result<()> {
        let mut offset = movie.moov_offset;
        loop {
            let available = file.len() - offset;
            let header = file.read(offset..offset + available.min(BoxHeader::MAX_SIZE))?;
            let header = BoxHeader::read(&header, available);
            let Some(header) = header.filter(|header| header.size <= available) else { break };
            if &header.box_type == b"moof" {
                limits.check(Limit::HeaderBytes, header.size, "the size of a fragment's index")?;
                let moof = file.read(offset..offset + header.size)?;
                let mut data_end = offset;
                for traf in Mp4Box::root(&moof).children().filter(|it| &it.box_type == b"traf") {
                    let defaults = Defaults::read(&traf, movie, offset, data_end);
                    let defaults = defaults.ok_or_else(damaged)?;
                    let is_ours = defaults.track_id == track_id;
                    let mut other = Self::default();
                    let (tables, block) =
                        if is_ours { (&mut *self, block) } else { (&mut other, None) };
                    data_end = tables.read_runs(&traf, &defaults, block, limits)?;
                }
            }
            offset += header.size;
        }
        Ok(())
    }

    /// Adds the packets of each `trun` box (8.8.8) of a `traf`, and returns where their data ends.
    fn read_runs(
        &mut self,
        traf: &Mp4Box,
        defaults: &Defaults,
        block: Option<SoundBlock>,
        limits: &Limits,
    ) -> Result<u64> {
        if let Some(tfdt) = traf.child(b"tfdt") {
            let mut fields = Fields::of(&tfdt);
            let time =
                if tfdt.has_wide_times() { fields.wide() } else { fields.next().map(u64::from) };
            self.end = time.filter(|time| *time < TICKS_LIMIT).ok_or_else(damaged)? as i64;
        }
        let mut offset = defaults.base_offset;
        for trun in traf.children().filter(|child| &child.box_type == b"trun") {
            let count = trun.entry_count().ok_or_else(damaged)?;
            let is_pcm = block == Some(SoundBlock::of_pcm(defaults.size)) && defaults.duration == 1;
            let is_gathered = is_pcm && Fields::of(&trun).flags & SAMPLE_FIELDS == 0;
            let packets = if is_gathered { count / PCM_PACKET_SAMPLES } else { count };
            limits.check(
                Limit::VideoFrames,
                self.sizes.len() as u64 + u64::from(packets),
                PACKETS,
            )?;
            offset = self.read_run(&trun, offset, defaults, is_gathered).ok_or_else(damaged)?;
        }
        Ok(offset)
    }

    fn read_run(
        &mut self,
        trun: &Mp4Box,
        mut offset: u64,
        defaults: &Defaults,
        is_gathered: bool,
    ) -> Option<u64> {
        let mut fields = Fields::of(trun);
        let sample_count = fields.next()?;
        if fields.flags & 0x1 != 0 {
            let data_offset = fields.next()? as i32;
            offset = defaults.base_offset.checked_add_signed(data_offset.into())?;
        }
        let _first_sample_flags = fields.optional(0x4, 0)?;
        if is_gathered {
            return self.push_blocks(offset, sample_count, SoundBlock::of_pcm(defaults.size));
        }
        for _ in 0..sample_count {
            let sample_duration = fields.optional(0x100, defaults.duration)?;
            let sample_size = fields.optional(0x200, defaults.size)?;
            let _sample_flags = fields.optional(0x400, 0)?;
            let _sample_composition_time_offset = fields.optional(0x800, 0)?;
            offset = self.push(offset, sample_size, sample_duration)?;
        }
        Some(offset)
    }
}

/// The flags of a `trun` that each add a field to every sample.
const SAMPLE_FIELDS: u32 = 0xF00;

/// What holds for the samples of a `traf`, by its `tfhd` (8.8.7) and the track's `trex` (8.8.3).
struct Defaults {
    track_id: u32,
    base_offset: u64,
    duration: u32,
    size: u32,
}

impl Defaults {
    /// `data_end` is where the data of the `traf` before it ends.
    fn read(traf: &Mp4Box, movie: &Movie, moof_offset: u64, data_end: u64) -> Option<Self> {
        const BASE_DATA_OFFSET_PRESENT: u32 = 0x1;
        const DEFAULT_BASE_IS_MOOF: u32 = 0x2_0000;
        let tfhd = traf.child(b"tfhd")?;
        let mut fields = Fields::of(&tfhd);
        let track_id = fields.next()?;
        let is_ours = |trex: &Mp4Box| &trex.box_type == b"trex" && trex.u32_at(4) == Some(track_id);
        let trex = movie.root().child(b"mvex")?.children().find(is_ours)?;
        let base_offset = match fields.flags {
            flags if flags & BASE_DATA_OFFSET_PRESENT != 0 => fields.wide()?,
            flags if flags & DEFAULT_BASE_IS_MOOF != 0 => moof_offset,
            _ => data_end,
        };
        let _sample_description_index = fields.optional(0x2, 0)?;
        let duration = fields.optional(0x8, trex.u32_at(12)?)?;
        let size = fields.optional(0x10, trex.u32_at(16)?)?;
        Some(Self { track_id, base_offset, duration, size })
    }
}

/// The fields of a full box, one after another.
struct Fields<'a> {
    flags: u32,
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    fn of(full_box: &Mp4Box<'a>) -> Self {
        let mut fields = Self { flags: 0, rest: full_box.data() };
        fields.flags = fields.next().unwrap_or(0) & 0xFF_FFFF;
        fields
    }

    fn next(&mut self) -> Option<u32> {
        let (field, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(u32::from_be_bytes(*field))
    }

    fn wide(&mut self) -> Option<u64> {
        Some(join_words(self.next()?, self.next()?))
    }

    /// A field that is there only if a flag is set.
    fn optional(&mut self, flag: u32, default: u32) -> Option<u32> {
        if self.flags & flag == 0 { Some(default) } else { self.next() }
    }
}

fn damaged() -> Error {
    Error::corrupt("the MP4's index of the sound is damaged")
}

fn read_timescale(track: &Mp4Box) -> Option<u32> {
    track.child(b"mdia")?.child(b"mdhd")?.field_after_dates().filter(|ticks| *ticks > 0)
}

/// Whether each entry of the tables lasts one tick, as those of PCM do.
fn lists_single_samples(stbl: &Mp4Box) -> bool {
    let runs = stbl.child(b"stts").and_then(|stts| stts.entries());
    runs.is_some_and(|mut runs| runs.all(|[_, sample_delta]| sample_delta == 1))
}

fn read_sound_edits(movie: &Movie, track: &Mp4Box, timescale: u32) -> Result<Vec<SoundEdit>> {
    let Some(elst) = track.child(b"edts").and_then(|edts| edts.child(b"elst")) else {
        return Ok(Vec::from_iter(read_itunes_edit(movie, timescale)));
    };
    let movie_timescale = movie.root().child(b"mvhd").and_then(|mvhd| mvhd.field_after_dates());
    let movie_timescale = movie_timescale.filter(|ticks| *ticks > 0).ok_or_else(damaged)?;
    let stored = read_edits(&elst).ok_or_else(damaged)?;
    let mut edits = Vec::with_capacity(stored.len());
    for edit in &stored {
        let mut duration = edit.segment_duration as f64 / f64::from(movie_timescale);
        if edit.media_time == EMPTY_EDIT {
            edits.push(SoundEdit { start: None, duration });
            continue;
        }
        if edit.media_rate != NORMAL_RATE {
            return Err(Error::unsupported("an edit plays the sound at another speed"));
        }
        // A file that is written in fragments does not know its length yet.
        if edit.segment_duration == 0 && edits.len() + 1 == stored.len() {
            duration = f64::INFINITY;
        }
        let start = edit.media_time as f64 / f64::from(timescale);
        edits.push(SoundEdit { start: Some(start), duration });
    }
    Ok(edits)
}

/// Apple's encoders write no edit, but a tag of hexadecimal numbers: zero, the priming, the padding
/// and the samples between them.
fn read_itunes_edit(movie: &Movie, timescale: u32) -> Option<SoundEdit> {
    const NAME: &[u8] = b"iTunSMPB";
    /// The header of the `data` box that follows the name, with its type and its locale.
    const BEFORE_TEXT: usize = 16;
    if movie.tracks().count() != 1 {
        return None;
    }
    let tags = movie.root().child(b"udta")?.data();
    let text = tags.get(memchr::memmem::find(tags, NAME)? + NAME.len() + BEFORE_TEXT..)?;
    let mut words = text.split(|byte| !byte.is_ascii_hexdigit()).filter(|word| !word.is_empty());
    let mut seconds = || {
        let samples = u64::from_str_radix(str::from_utf8(words.next()?).ok()?, 16).ok()?;
        Some(samples as f64 / f64::from(timescale))
    };
    let (_, priming, _, duration) = (seconds()?, seconds()?, seconds()?, seconds()?);
    let duration = if duration > 0.0 { duration } else { f64::INFINITY };
    Some(SoundEdit { start: Some(priming), duration })
}
