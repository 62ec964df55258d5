//! An index from an MP4's sample tables, once a few packets have shown that they can be believed.

use super::{Timeline, Track, gops_keep_apart};
use crate::base::{Error, Result};
use crate::media::{
    Clock, Codec, Container, PacketStore, PacketTable, SampleTables, StreamState, cut_short,
};
use crate::video::bitstream::{
    Inspector, MAX_PLACEHOLDER_BYTES, PacketInfo, RandomAccess, inspector,
};

/// Enough of a packet for its headers and an encoder's banner.
const HEAD_BYTES: u32 = 2048;
/// Packets looked at to see whether a file without composition times should have had them.
const ORDER_SAMPLE: usize = 16;

/// `None` if the packets have to be scanned.
pub(super) fn trust(container: &Container, tables: SampleTables) -> Result<Option<Track>> {
    let ends =
        tables.offsets.iter().zip(&tables.sizes).map(|(offset, size)| offset + u64::from(*size));
    if let Some(end) = ends.max().filter(|end| *end > container.blob.len()) {
        return Err(cut_short(container.blob.len(), end));
    }
    let parameters = &container.stream.parameters;
    let codec = parameters.codec();
    let least_size = if codec == Codec::Mpeg4 { MAX_PLACEHOLDER_BYTES as u32 + 1 } else { 1 };
    let count = tables.times.len() as u32;
    let mut order: Vec<u32> = (0..count).collect();
    order.sort_by_key(|packet| tables.times[*packet as usize]);
    let time = |packet: &u32| tables.times[*packet as usize];
    let steps = order.windows(2).map(|pair| time(&pair[1]) - time(&pair[0]));
    let (shortest, longest) = (steps.clone().min().unwrap_or(2), steps.max().unwrap_or(2));
    let starts_at_key = tables.keys.as_ref().is_none_or(|keys| keys.first() == Some(&0));
    if shortest == 0
        || container.stream.time_base != (1, tables.ticks_per_second)
        || !starts_at_key
        || !gops_keep_apart(&tables.times, tables.keys.iter().flatten().map(|key| *key as usize))
        || matches!(codec, Codec::Other | Codec::Gif | Codec::Vp8)
        || tables.sizes.iter().any(|size| *size < least_size)
    {
        return Ok(None);
    }

    let mut inspector = inspector(codec, parameters.extradata());
    let stated_in_order = tables.times.is_sorted();
    let sampled = match (stated_in_order && inspector.may_reorder(), &tables.keys) {
        _ if codec == Codec::Intra => 0,
        (true, _) => ORDER_SAMPLE,
        (false, None) => 2,
        (false, Some(_)) => 1,
    };
    let (heads, headers) = inspect_heads(container, &tables, sampled, &mut *inspector)?;
    let frames: Vec<u32> =
        order.iter().copied().filter(|packet| tables.shown.contains(&time(packet))).collect();
    let shows_leading = frames.first().is_some_and(|first| time(first) < tables.times[0]);
    let doubts = [
        heads.iter().any(|head| head.irregular || head.hidden),
        heads.first().is_some_and(|first| {
            !first.is_entry() || (shows_leading && first.entry == RandomAccess::Open)
        }),
        tables.keys.is_none() && !heads.iter().all(PacketInfo::is_entry),
        stated_in_order && !heads.iter().filter_map(|head| head.order).is_sorted(),
        !stated_in_order && !inspector.may_reorder(),
        // A hidden frame or a lone field is given little time of its own.
        inspector.may_hide() && shortest * 2 <= longest + 1,
    ];
    if doubts.contains(&true) {
        return Ok(None);
    }

    let ticks: Vec<i64> = frames.iter().map(time).collect();
    let last =
        *ticks.last().ok_or_else(|| Error::corrupt("the video's edit list shows no frame"))?;
    let next = order.get(order.partition_point(|packet| time(packet) <= last)).map(time);
    let end = next
        .unwrap_or(last + if tables.last_duration > 0 { tables.last_duration } else { shortest });
    let timeline = Timeline::new(ticks, end, Clock::new(container.stream.time_base));
    let entries =
        tables.keys.filter(|_| codec != Codec::Intra).unwrap_or_else(|| (0..count).collect());
    let notes = StreamState { headers: [(0, headers)].into(), ..StreamState::default() };
    let packets = PacketTable {
        store: PacketStore::Ranges { offsets: tables.offsets, sizes: tables.sizes },
        notes,
    };
    Ok(Some(Track::new(packets, &order, frames, entries, timeline)))
}

/// What the first packets say of themselves, and the headers in force after the very first.
fn inspect_heads(
    container: &Container,
    tables: &SampleTables,
    count: usize,
    inspector: &mut dyn Inspector,
) -> Result<(Vec<PacketInfo>, Vec<u8>)> {
    let start_of = |packet: usize, most: u32| {
        tables.offsets[packet]..tables.offsets[packet] + u64::from(tables.sizes[packet].min(most))
    };
    let ranges: Vec<_> =
        (0..count.min(tables.sizes.len())).map(|packet| start_of(packet, HEAD_BYTES)).collect();
    let (mut heads, mut headers) = (Vec::new(), Vec::new());
    for (packet, head) in container.blob.read_ranges(&ranges)?.iter().enumerate() {
        let mut traits = inspector.inspect(head);
        if packet == 0 {
            // Long side messages may stand before the picture, and a second field behind it.
            if !traits.is_entry() || traits.hidden || (traits.damaged && inspector.may_hide()) {
                traits = inspector.inspect(&container.blob.read(start_of(0, u32::MAX))?);
            }
            headers = inspector.headers();
        }
        // The rest of a packet may well hold its picture.
        traits.hidden &= packet == 0 || head.len() == tables.sizes[packet] as usize;
        heads.push(traits);
    }
    Ok((heads, headers))
}
