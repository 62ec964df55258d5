//! Ogg files (RFC 3533) of Opus, Vorbis or FLAC.
//!
//! FFmpeg reads the codec's headers. One pass then counts the samples of each packet and notes the
//! pages, whose checksums are tested only when they are decoded. A page's granule position is the
//! time at which its last whole packet ends: the first tells where the stream starts, and the last
//! how much of the end is padding.

use std::ops::Range;

use bytes::Bytes;
use symphonia_core::checksum::Crc32;
use symphonia_core::io::Monitor;

use super::cursor::Cursor;
use super::describe;
use crate::audio::codec::{Codec, Counter};
use crate::audio::packets::{PacketSource, Packets, Starts, fetch_bytes};
use crate::audio::timeline::{Stretches, Timeline};
use crate::audio::track::AudioTrack;
use crate::base::{Cancel, Error, Limit, Limits, Result};
use crate::blob::Blob;
use crate::media::{Container, cut_short};

const HEADER_BYTES: usize = 27;
const MAX_SEGMENTS: usize = 255;
/// A segment of this size is not the last of its packet.
const FULL_SEGMENT: u8 = 255;

// The flags of a page.
const CONTINUES_PACKET: u8 = 1;
const BEGINS_STREAM: u8 = 2;
const ENDS_STREAM: u8 = 4;

struct Page<'a> {
    flags: u8,
    /// Negative if no packet ends here.
    granule: i64,
    serial: u32,
    sequence: u32,
    segments: &'a [u8],
    /// It may be cut short.
    body: &'a [u8],
    /// Of the whole page.
    len: usize,
}

impl<'a> Page<'a> {
    /// `None` unless `data` begins with a page's whole header.
    fn read(data: &'a [u8]) -> Option<Self> {
        let (header, rest) = data.split_first_chunk::<HEADER_BYTES>()?;
        let (segments, body) = rest.split_at_checked(header[26].into())?;
        let body_len: usize = segments.iter().map(|size| usize::from(*size)).sum();
        let word = |at: usize| Some(u32::from_le_bytes(*header[at..].first_chunk()?));
        Some(Self {
            flags: header.strip_prefix(b"OggS\0")?[0],
            granule: i64::from_le_bytes(*header[6..].first_chunk()?),
            serial: word(14)?,
            sequence: word(18)?,
            segments,
            body: &body[..body.len().min(body_len)],
            len: HEADER_BYTES + segments.len() + body_len,
        })
    }

    /// Each piece of a packet, and whether the packet ends with it. The page must be whole.
    fn pieces(&self) -> impl Iterator<Item = (&'a [u8], bool)> + use<'a> {
        let mut rest = self.body;
        self.segments.split_inclusive(|size| *size != FULL_SEGMENT).map(move |sizes| {
            let len = sizes.iter().map(|size| usize::from(*size)).sum();
            (rest.split_off(..len).unwrap_or_default(), sizes.last() != Some(&FULL_SEGMENT))
        })
    }
}

/// Joins the pieces of packets. The rest of a packet whose start it has not seen is dropped.
#[derive(Default)]
struct Joiner {
    started: Option<Vec<u8>>,
}

impl Joiner {
    fn join(&mut self, page: &Page, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for (index, (piece, is_last)) in page.pieces().enumerate() {
            if index > 0 || page.flags & CONTINUES_PACKET == 0 {
                self.started = if is_last { None } else { Some(piece.to_vec()) };
                if is_last {
                    take(piece)?;
                }
            } else if let Some(mut packet) = self.started.take() {
                packet.extend_from_slice(piece);
                if is_last {
                    take(&packet)?;
                } else {
                    self.started = Some(packet);
                }
            }
        }
        Ok(())
    }
}

/// Hands each page of the stream with this index to `take`, with its offset.
fn each_page(
    file: &Blob,
    index: u32,
    cancel: &Cancel,
    mut take: impl FnMut(u64, &Page) -> Result<()>,
) -> Result<()> {
    let mut cursor = Cursor::new(file, file.len(), fetch_bytes(file));
    let (mut offset, mut streams, mut serial) = (0, 0, None);
    let (mut has_data, mut has_ended) = (false, false);
    while offset < file.len() {
        cancel.check()?;
        let header = cursor.at(offset, HEADER_BYTES + MAX_SEGMENTS)?;
        let Some(Page { flags, len, serial: own_serial, .. }) = Page::read(header) else {
            if has_ended {
                // Taggers append to files of any kind.
                break;
            }
            let why = format!("the file is truncated or damaged: no Ogg page is at byte {offset}");
            return Err(Error::corrupt(why));
        };
        if offset + len as u64 > file.len() {
            return Err(cut_short(file.len(), offset + len as u64));
        }
        if flags & BEGINS_STREAM == 0 {
            has_data = true;
        } else if has_data {
            return Err(Error::unsupported(
                "the file is a chain of several Ogg streams; split it, or convert it to one",
            ));
        } else {
            serial = if streams == index { Some(own_serial) } else { serial };
            streams += 1;
        }
        if serial == Some(own_serial)
            && let Some(page) = Page::read(cursor.at(offset, len)?)
        {
            has_ended = flags & ENDS_STREAM != 0;
            take(offset, &page)?;
        }
        offset += len as u64;
    }
    Ok(())
}

pub(super) fn open(container: &Container) -> Result<AudioTrack> {
    let Container { blob: file, stream, limits, cancel, .. } = container;
    let mut scan = Scan {
        counter: Counter::new(&stream.parameters)?,
        joiner: Joiner::default(),
        headers: 0,
        starts: Starts::new(),
        pages: Vec::new(),
        sequence: 0,
        stretches: Stretches::default(),
        granule_at_start: None,
        padding: 0,
    };
    each_page(file, stream.id, cancel, |offset, page| scan.push(offset, page, limits))?;

    let Scan { counter, headers, starts, pages, mut stretches, granule_at_start, padding, .. } =
        scan;
    let setup = counter.finish()?;
    let format = setup.format;
    for stretch in &mut stretches.0 {
        stretch.seconds -= setup.pre_skip() as f64 / f64::from(format.rate);
    }
    // What comes before the granule position 0 is not played.
    let hidden = granule_at_start.unwrap_or(0).min(0).unsigned_abs();
    let kept = hidden + setup.pre_skip()..starts.end().saturating_sub(padding);
    let timeline = Timeline::new(&stretches, kept, format.rate);
    let source = describe(file, &container.name, stream, &container.streams);
    let packets = Packets { setup, starts, source: Pages { pages, headers } };
    Ok(AudioTrack::new(source, format, timeline, packets))
}

struct PageEntry {
    bytes: Range<u64>,
    /// The number of the first packet that begins on it or after it, counting the headers.
    next_packet: usize,
}

struct Scan<'a> {
    counter: Counter<'a>,
    joiner: Joiner,
    /// How many of the codec's headers have passed.
    headers: usize,
    starts: Starts,
    pages: Vec<PageEntry>,
    /// The number of the last page.
    sequence: u32,
    stretches: Stretches,
    /// The granule position of the first sample.
    granule_at_start: Option<i64>,
    padding: u64,
}

impl Scan<'_> {
    fn push(&mut self, offset: u64, page: &Page, limits: &Limits) -> Result<()> {
        // A recording of a broadcast has the headers, and goes on with a later page.
        if page.sequence != self.sequence.wrapping_add(1) && self.starts.packets() > 0 {
            return Err(self.counter.damaged());
        }
        self.sequence = page.sequence;
        let is_continued = page.flags & CONTINUES_PACKET != 0 && self.joiner.started.is_some();
        let next_packet = self.headers + self.starts.packets() + usize::from(is_continued);
        self.pages.push(PageEntry { bytes: offset..offset + page.len as u64, next_packet });
        limits.check(Limit::VideoFrames, self.pages.len() as u64, "the number of Ogg pages")?;

        let (counter, starts, headers) = (&mut self.counter, &mut self.starts, &mut self.headers);
        self.joiner.join(page, |packet| {
            if starts.packets() == 0 && is_header(counter.codec, *headers, packet) {
                *headers += 1;
            } else {
                starts.push(counter.count_whole(packet)?);
            }
            Ok(())
        })?;
        let started = self.joiner.started.as_ref().map_or(0, Vec::len);
        limits.check(Limit::HeaderBytes, started as u64, "the size of an Ogg packet")?;
        self.starts.check(limits)?;
        if let Some(rate) = self.counter.rate()
            && (0..1 << 60).contains(&page.granule)
        {
            self.note_granule(page, rate);
        }
        Ok(())
    }

    fn note_granule(&mut self, page: &Page, rate: u32) {
        let position = self.starts.end();
        let seconds = |granule: i64| granule as f64 / f64::from(rate);
        let is_last = page.flags & ENDS_STREAM != 0;
        if self.granule_at_start.is_none() {
            // On the only page, a short count is the end's padding.
            let start = page.granule - position as i64;
            let start = if is_last { start.max(0) } else { start };
            self.granule_at_start = Some(start);
            self.stretches.note(0, seconds(start), rate);
        }
        if is_last {
            let counted = self.stretches.counted(position, rate).unwrap_or(0.0);
            self.padding = ((counted - seconds(page.granule)) * f64::from(rate)).round() as u64;
        } else {
            self.stretches.note(position, seconds(page.granule), rate);
        }
    }
}

/// Whether a packet that follows `headers` headers and no sound is one more.
fn is_header(codec: Codec, headers: usize, packet: &[u8]) -> bool {
    match codec {
        Codec::Opus => headers < 2,
        Codec::Vorbis => headers < 3,
        _ => packet.first() != Some(&0xFF),
    }
}

struct Pages {
    pages: Vec<PageEntry>,
    /// The packets that come before those of sound.
    headers: usize,
}

impl PacketSource for Pages {
    fn fetch(&self, file: &Blob, wanted: Range<usize>) -> Result<Vec<Bytes>> {
        let wanted = wanted.start + self.headers..wanted.end + self.headers;
        let page_of = |packet: usize| self.pages.partition_point(|page| page.next_packet <= packet);
        let first = page_of(wanted.start).saturating_sub(1);
        // The last packet has ended on the page where the next begins.
        let pages = &self.pages[first..page_of(wanted.end)];
        let (Some(start), Some(last)) = (pages.first(), pages.last()) else {
            return Err(changed());
        };
        let mut cursor = Cursor::new(file, last.bytes.end, fetch_bytes(file));
        let mut joiner = Joiner::default();
        let mut number = start.next_packet;
        let mut packets = Vec::new();
        for PageEntry { bytes, .. } in pages {
            if !packets.is_empty() && bytes.end - start.bytes.start > fetch_bytes(file) {
                break;
            }
            let data = cursor.at(bytes.start, (bytes.end - bytes.start) as usize)?;
            let page =
                Page::read(data).filter(|page| page.len == data.len()).ok_or_else(changed)?;
            if !has_right_checksum(data) {
                let why = format!("the sound is damaged in the Ogg page at byte {}", bytes.start);
                return Err(Error::corrupt(why));
            }
            joiner.join(&page, |packet| {
                if wanted.contains(&number) {
                    packets.push(Bytes::copy_from_slice(packet));
                }
                number += 1;
                Ok(())
            })?;
            if number >= wanted.end {
                break;
            }
        }
        if packets.is_empty() { Err(changed()) } else { Ok(packets) }
    }

    fn size(&self, _packet: usize) -> u32 {
        0
    }
}

fn has_right_checksum(page: &[u8]) -> bool {
    const FIELD: Range<usize> = 22..26;
    let mut crc = Crc32::new(0);
    for part in [&page[..FIELD.start], &[0; 4], &page[FIELD.end..]] {
        crc.process_buf_bytes(part);
    }
    crc.crc().to_le_bytes() == page[FIELD]
}

fn changed() -> Error {
    Error::corrupt("the file changed while it was being read")
}
