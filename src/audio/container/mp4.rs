//! The sound of MP4 and QuickTime files, from their tables.
//!
//! The durations there are times, which may jitter, and not counts. Most codecs put as many samples
//! into each packet, so the first tells for all. The others are taken at their word only if every
//! duration agrees with the first packet, and are otherwise read through and counted.

use std::ops::Range;

use bytes::Bytes;

use super::{SOUND, choose_stream, describe};
use crate::audio::codec::{Codec, Counter};
use crate::audio::packets::{InFile, PacketSource, Packets, Starts};
use crate::audio::timeline::{Stretches, Timeline};
use crate::audio::track::AudioTrack;
use crate::base::{Cancel, Error, Result};
use crate::blob::Blob;
use crate::media::{CodecParameters, Demuxer, Movie, OpenMode, SoundBlock, SoundTables};
use crate::storage::Context;

pub(super) fn open(
    file: &Blob,
    head: &Bytes,
    stream: Option<usize>,
    context: &Context,
) -> Result<AudioTrack> {
    let movie = Movie::read(file, head, SOUND.noun, context.limits())?;
    let mut demuxer = Demuxer::open(&movie.outline().into(), OpenMode::Mp4, SOUND)?;
    let streams = demuxer.streams();
    let stream = demuxer.select(choose_stream(&streams, stream)?)?;
    // First, since the tables of a codec that is refused may look damaged.
    let counter = Counter::new(&stream.parameters)?;
    let pcm_bytes = stream.parameters.pcm_sample_bytes();
    let block = match pcm_bytes {
        Some(bytes) => Some(SoundBlock::of_pcm(bytes)),
        None if counter.codec == Codec::Blocks => adpcm_block(&stream.parameters),
        None => None,
    };
    let SoundTables { offsets, sizes, times, end, timescale, edits } =
        SoundTables::read(file, &movie, stream.id, block, context.limits())?;
    let Some(&last_time) = times.last() else {
        return Err(Error::corrupt("the stream of sound has no packet"));
    };

    let mut packets = PacketCounter {
        file,
        source: InFile::new(offsets, sizes),
        counter,
        cancel: context.cancel(),
    };
    let starts = packets.count(&times, timescale, pcm_bytes)?;
    let (source, setup) = (packets.source, packets.counter.finish()?);
    let format = setup.format;

    let seconds = |ticks: i64| ticks as f64 / f64::from(timescale);
    let mut stretches = Stretches::default();
    for (packet, time) in times.iter().enumerate() {
        if starts.of(packet + 1) > starts.of(packet) {
            stretches.note(starts.of(packet), seconds(*time), format.rate);
        }
    }
    let media = Timeline::new(&stretches, setup.pre_skip()..starts.end(), format.rate);
    // A last packet with no duration is played whole.
    let end = if end > last_time { seconds(end) } else { f64::INFINITY };
    let timeline = media.edited(&edits, end, format.rate)?;
    let description = describe(file, "mp4", &stream, &streams);
    Ok(AudioTrack::new(description, format, timeline, Packets { setup, starts, source }))
}

fn adpcm_block(codec: &CodecParameters) -> Option<SoundBlock> {
    let bytes = codec.block_bytes();
    Some(SoundBlock { samples: codec.samples_in(bytes as usize)?.try_into().ok()?, bytes })
}

struct PacketCounter<'a> {
    file: &'a Blob,
    source: InFile,
    counter: Counter<'a>,
    cancel: &'a Cancel,
}

impl PacketCounter<'_> {
    /// Counts the packets that begin at these times, and reads as few of them as it can.
    fn count(&mut self, times: &[i64], timescale: u32, pcm_bytes: Option<u32>) -> Result<Starts> {
        let mut starts = Starts::new();
        self.read(0..1, &mut starts)?;
        let (usual, rate) = (starts.end() as u32, self.counter.rate().unwrap_or(0));
        let lasts_as_usual = |[time, next]: &[i64; 2]| {
            i128::from(next - time) * i128::from(rate) == i128::from(usual) * i128::from(timescale)
        };
        let last = times.len() - 1;
        if let Some(bytes) = pcm_bytes {
            (1..=last).for_each(|packet| starts.push(self.source.size(packet) / bytes));
        } else if matches!(self.counter.codec, Codec::Aac | Codec::Mpeg | Codec::Ac3) && usual > 0 {
            starts = Starts::even(times.len(), usual);
        } else if last > 0 && times.array_windows().all(lasts_as_usual) {
            starts = Starts::even(last, usual);
            self.read(last..times.len(), &mut starts)?;
        } else {
            self.read(1..times.len(), &mut starts)?;
        }
        Ok(starts)
    }

    fn read(&mut self, mut packets: Range<usize>, starts: &mut Starts) -> Result<()> {
        while !packets.is_empty() {
            self.cancel.check()?;
            for packet in self.source.fetch(self.file, packets.clone())? {
                starts.push(self.counter.count_whole(&packet)?);
                packets.start += 1;
            }
        }
        Ok(())
    }
}
