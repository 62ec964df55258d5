//! An index from reading every packet's headers.

use std::collections::BTreeSet;
use std::sync::Mutex;

use bytes::Bytes;

use super::packets::{Cursor, Mark, Notes, Packets, Store};
use super::replay::{first_picture, replay};
use super::times::Times;
use super::{Clock, Track, gops_keep_apart};
use crate::error::{Error, Result};
use crate::limits::Limit;
use crate::video::bitstream::{Entry, Inspector, Traits, inspector};
use crate::video::container::Container;
use crate::video::ffmpeg::{Demuxer, Packet};

/// The packets of a file up to this size are kept, which saves demuxing them again.
const KEPT_FILE_BYTES: u64 = 8 << 20;
const USUAL_FRAME_RATE: f64 = 25.0;

/// What the container and the bitstream say about one packet.
pub(super) struct Scanned {
    pub(super) pts: Option<i64>,
    pub(super) dts: Option<i64>,
    pub(super) duration: Option<i64>,
    pub(super) key: bool,
    pub(super) discarded: bool,
    pub(super) after_loss: bool,
    pub(super) near_skip: bool,
    pub(super) traits: Traits,
}

pub(super) struct Scan {
    pub(super) scanned: Vec<Scanned>,
    pub(super) notes: Notes,
    inspector: Box<dyn Inspector>,
    may_reorder: bool,
}

impl Scan {
    /// `headers` are those in force before the first packet, beyond the container's own.
    pub(super) fn new(container: &Container, headers: &[u8]) -> Self {
        let parameters = &container.stream.parameters;
        let mut inspector = inspector(parameters.codec(), parameters.extradata());
        inspector.inspect(headers);
        let notes = Notes { headers: [(0, inspector.headers())].into(), ..Notes::default() };
        Self { scanned: Vec::new(), notes, inspector, may_reorder: false }
    }

    pub(super) fn push(&mut self, packet: &Packet) {
        let number = self.scanned.len();
        let extradata = packet.new_extradata();
        if let Some(extradata) = &extradata {
            self.inspector.configure(extradata);
            self.notes.outside_headers.insert(number);
        }
        let mut traits = self.inspector.inspect(packet.data());
        if traits.new_headers || extradata.is_some() {
            self.notes.headers.insert(number, self.inspector.headers());
        }
        self.notes.palettes.extend(packet.palette().map(|palette| (number, palette)));
        // What a loss has garbled says nothing about the form of the stream.
        if packet.after_loss || self.scanned.iter().rev().take(3).any(|earlier| earlier.after_loss)
        {
            traits.damaged |= std::mem::take(&mut traits.irregular);
        }
        self.notes.keys.push(packet.is_key());
        self.may_reorder |= self.inspector.may_reorder();
        self.scanned.push(Scanned {
            pts: packet.pts(),
            dts: packet.dts(),
            duration: packet.duration(),
            key: packet.is_key(),
            discarded: packet.is_discarded(),
            after_loss: packet.after_loss,
            near_skip: packet.near_skip,
            traits,
        });
    }

    /// The order that the headers prove. With `by_times_only`, only if the container's times agree.
    pub(super) fn order(&self, by_times_only: bool) -> Option<Order> {
        let all = &self.scanned;
        // A damaged key frame still counts, so that the frames after it keep their numbers.
        let is_entry =
            |packet: &Scanned| packet.traits.is_entry() || (packet.key && packet.traits.damaged);
        let start =
            all.iter().position(is_entry).filter(|_| !all.iter().all(|p| p.traits.damaged))?;
        if all[..start].iter().any(|packet| packet.key)
            || all[start..].iter().any(|p| p.traits.irregular)
        {
            return None;
        }
        let numbers = start as u32..all.len() as u32;
        let pictures: Vec<u32> =
            numbers.clone().filter(|packet| !all[*packet as usize].traits.hidden).collect();
        let sorted_by = |key: fn(&Scanned) -> Option<i64>| {
            let keyed = pictures.iter().map(|packet| Some((key(&all[*packet as usize])?, *packet)));
            let mut keyed = keyed.collect::<Option<Vec<_>>>()?;
            keyed.sort_unstable();
            let distinct = keyed.windows(2).all(|pair| pair[0].0 != pair[1].0);
            distinct.then(|| keyed.into_iter().map(|(_, packet)| packet).collect::<Vec<_>>())
        };
        let sound =
            all[start..].iter().all(|p| !(p.traits.damaged || p.traits.after_loss || p.after_loss));
        let coded =
            if self.may_reorder { sorted_by(|p| p.traits.order) } else { Some(pictures.clone()) };
        let in_turn = || pictures.iter().map(|packet| &all[*packet as usize]);
        let times: Vec<i64> = in_turn().filter_map(|packet| packet.pts).collect();
        let entries =
            in_turn().enumerate().filter_map(|(place, packet)| is_entry(packet).then_some(place));
        let stated = sorted_by(|packet| packet.pts).filter(|_| gops_keep_apart(&times, entries));
        let pictures = match (stated, coded) {
            (Some(stated), Some(coded)) if stated == coded => stated,
            _ if by_times_only => return None,
            // Times that run in decoding order, against the bitstream, were made up by a muxer.
            (Some(stated), _) if self.may_reorder && (!stated.is_sorted() || !sound) => stated,
            (_, coded) => coded.filter(|_| sound || !self.may_reorder)?,
        };
        let leading = match all[start].traits.entry {
            Entry::Open => {
                pictures.iter().position(|packet| *packet as usize == start).unwrap_or(0)
            }
            _ => 0,
        };
        let shown = pictures.iter().enumerate().filter(|(place, packet)| {
            let packet = &all[**packet as usize];
            !packet.discarded && (*place >= leading || packet.traits.decodable_leading)
        });
        Some(Order {
            frames: shown.map(|(_, packet)| *packet).collect(),
            entries: numbers.filter(|packet| is_entry(&all[*packet as usize])).collect(),
            pictures,
        })
    }
}

/// Packets by their part in showing the stream.
pub(super) struct Order {
    /// Those with a picture, in display order.
    pub(super) pictures: Vec<u32>,
    /// Those of `pictures` that are shown.
    pub(super) frames: Vec<u32>,
    pub(super) entries: Vec<u32>,
}

pub(super) fn index(
    container: &Container,
    mut demuxer: Demuxer,
    by_decoding: bool,
) -> Result<Track> {
    let keeps = container.blob.len() <= KEPT_FILE_BYTES;
    let (mut scan, mut kept, mut marks) = (Scan::new(container, &[]), Vec::new(), Vec::new());
    while let Some(packet) = demuxer.read()? {
        scan.push(&packet);
        container.limits.check(
            Limit::VideoFrames,
            scan.scanned.len() as u64,
            "the number of frames",
        )?;
        if keeps {
            kept.push(Bytes::copy_from_slice(packet.data()))
        } else {
            marks.push(Mark::of(&packet))
        }
    }
    let (clock_may_jump, is_raw) = (demuxer.clock_may_jump(), demuxer.is_raw());
    let lost_until = demuxer.stated_duration().filter(|_| demuxer.ended_early());
    let store = match keeps {
        true => Store::Memory(kept),
        false => Store::Demuxed { marks, cursor: Mutex::new(Cursor { demuxer, next: None }) },
    };
    let packets = Packets { store, notes: std::mem::take(&mut scan.notes) };

    let clock = Clock::new(container.stream.time_base);
    let mut frame_rate = container.stream.frame_rate;
    if is_raw {
        frame_rate = first_picture(container, &packets, 0)?
            .and_then(|first| first.frame_rate)
            .or(frame_rate);
        scan.scanned
            .iter_mut()
            .for_each(|packet| (packet.pts, packet.dts, packet.duration) = (None, None, None));
    }
    let times = Times::new(clock, frame_rate.unwrap_or(USUAL_FRAME_RATE));
    if clock_may_jump {
        times.mend_jumps(&mut scan.scanned);
    }
    let proven = if by_decoding { None } else { scan.order(false) };
    let (mut order, fingerprints) = match proven {
        Some(order) => (order, Vec::new()),
        None => replay(container, &packets, &scan.scanned)?,
    };
    let Some(&first_picture) = order.pictures.iter().min().filter(|_| !order.frames.is_empty())
    else {
        return Err(Error::corrupt("the video stream holds no picture that can be decoded"));
    };
    let timeline = times.assign(&scan.scanned, &mut order.frames, lost_until);
    let mut track = Track::new(packets, &order.pictures, order.frames, order.entries, timeline);
    track.broken = broken_packets(&scan.scanned, clock_may_jump);
    track.replayed_from = (!fingerprints.is_empty()).then_some(first_picture as usize);
    track.fingerprints = fingerprints;
    Ok(track)
}

/// The packets on either side of a loss.
fn broken_packets(scanned: &[Scanned], is_transport_stream: bool) -> BTreeSet<usize> {
    let mut broken = BTreeSet::new();
    for (number, packet) in
        scanned.iter().enumerate().skip(1).filter(|(_, packet)| packet.after_loss)
    {
        if !is_transport_stream {
            // Timed by their slots alone, the pictures before a loss may be shown after it.
            broken.extend(number.saturating_sub(if packet.pts.is_some() { 1 } else { 4 })..number);
            broken.extend((!packet.traits.is_entry()).then_some(number));
        // Joined transport streams look like a loss, which is reported a packet or two early.
        } else if !scanned[number..].iter().take(3).any(|packet| packet.traits.is_entry()) {
            broken.extend(number - 1..=number + 1);
        }
    }
    broken
}
