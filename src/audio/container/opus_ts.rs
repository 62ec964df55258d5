//! The marks of priming and padding that Opus has in MPEG-TS, which FFmpeg's demuxer drops.
//!
//! There each packet of Opus has a control header before it, with the samples to trim at either end
//! (ETSI's "Opus in MPEG-2 TS", 6.2). Several such packets share a PES packet, which is spread over
//! the stream's transport packets.

use crate::base::Result;
use crate::blob::Blob;

const TRANSPORT_BYTES: usize = 188;
/// Blu-ray adds a time to each transport packet, and DVB a checksum.
const STRIDES: [usize; 3] = [TRANSPORT_BYTES, 192, 204];
const SYNC_BYTE: u8 = 0x47;
/// A PES packet is looked for this far, since pictures may lie between its parts.
const MAX_SPAN_BYTES: u64 = 1 << 20;

/// The samples that are trimmed from the starts and from the ends of the packets in one PES packet.
/// `offset` is the one that FFmpeg gives for it.
pub(in crate::audio) fn trimmed_samples(file: &Blob, offset: u64) -> Result<(u64, u64)> {
    let offset = offset.min(file.len());
    let pes = gather_pes(&file.read(offset..file.len().min(offset + MAX_SPAN_BYTES))?);
    let header_bytes = pes.get(8).map_or(0, |optional| 9 + usize::from(*optional));
    let mut rest = pes.get(header_bytes..).unwrap_or_default();
    let (mut at_start, mut at_end) = (0, 0);
    while let Some((start, end)) = take_packet(&mut rest) {
        at_start += start;
        at_end += end;
    }
    Ok((at_start, at_end))
}

/// The PES packet that begins in the first transport packet.
fn gather_pes(data: &[u8]) -> Vec<u8> {
    // FFmpeg counts a stride back from the end of a transport packet.
    let packets = |stride: usize| {
        data.chunks_exact(stride).map(move |chunk| &chunk[stride - TRANSPORT_BYTES..])
    };
    let fits = |stride: &usize| packets(*stride).take(4).all(|packet| packet[0] == SYNC_BYTE);
    let mut pes = Vec::new();
    let Some(stride) = STRIDES.into_iter().find(fits) else { return pes };
    let mut stream = None;
    for packet in packets(stride) {
        let id = u16::from_be_bytes([packet[1], packet[2]]) & 0x1FFF;
        let (begins_pes, has_payload) = (packet[1] & 0x40 != 0, packet[3] & 0x10 != 0);
        if *stream.get_or_insert(id) != id || !has_payload {
            continue;
        }
        if begins_pes && !pes.is_empty() {
            break;
        }
        let adaptation_bytes = if packet[3] & 0x20 != 0 { 1 + usize::from(packet[4]) } else { 0 };
        pes.extend_from_slice(packet.get(4 + adaptation_bytes..).unwrap_or_default());
    }
    pes
}

/// Passes one whole packet of Opus, and gives what is trimmed from its start and from its end.
fn take_packet(rest: &mut &[u8]) -> Option<(u64, u64)> {
    let &[0x7F, flags @ 0xE0..=0xFF] = rest.split_off(..2)? else { return None };
    let mut size = 0;
    loop {
        let part = *rest.split_off_first()?;
        size += usize::from(part);
        if part != 0xFF {
            break;
        }
    }
    let mut trims = [0; 2];
    for (trim, flag) in trims.iter_mut().zip([0x10, 0x08]) {
        if flags & flag != 0 {
            let field = rest.split_off(..2)?;
            *trim = u64::from(u16::from_be_bytes([field[0], field[1]]) & 0x1FFF);
        }
    }
    let has_extension = flags & 0x04 != 0;
    if has_extension {
        size += usize::from(*rest.split_off_first()?);
    }
    rest.split_off(..size)?;
    Some((trims[0], trims[1]))
}
