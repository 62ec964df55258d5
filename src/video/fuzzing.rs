//! Our own parsers of video. Only that of a stored index has FFmpeg in front of it.

use prost::Message;

use super::bitstream::inspector;
use super::index::{Record, Track};
use super::open::open_video;
use super::{VideoOptions, VideoReader};
use crate::base::Limits;
use crate::blob::Blob;
use crate::media::{Codec, Fragments, Movie, SampleTables, move_index_first};
use crate::storage::Context;

/// Reads the headers of packets, in the codec that `choice` picks.
pub fn bitstream<'a>(choice: u8, extradata: &[u8], packets: impl Iterator<Item = &'a [u8]>) {
    use Codec::{Av1, H264, Hevc, Mpeg2, Mpeg4, Vp8, Vp9};
    let codecs = [H264, Hevc, Av1, Vp8, Vp9, Mpeg2, Mpeg4];
    let mut inspector = inspector(codecs[usize::from(choice) % codecs.len()], extradata);
    for packet in packets {
        assert!(inspector.inspect(packet).needed_bytes <= packet.len());
        assert!(inspector.skim(packet, false).header_bytes <= packet.len());
        inspector.essentials(packet);
        inspector.headers();
    }
}

/// Reads the boxes and sample tables of an MP4.
pub fn mp4(file: &Blob, limits: &Limits) {
    fragments(file, limits);
    let head = file.head(4096).expect("bytes in memory");
    let Ok(movie) = Movie::read(file, &head, "video", limits) else { return };
    movie.outline();
    for track in 0..3 {
        if let Ok(Some(tables)) = SampleTables::read(&movie, track, "video", limits) {
            // This panics if the offsets fall short of the sizes, or the range overflows.
            tables.packets.byte_range(tables.packets.len() - 1);
            assert!(tables.packets.all_pts().len() == tables.packets.len());
        }
    }
    let _ = move_index_first(file, &mut std::io::sink());
}

/// Reads the index of a fragmented MP4, and some views that it leads to.
fn fragments(file: &Blob, limits: &Limits) {
    let Ok(Some(fragments)) = Fragments::find(file, limits) else { return };
    fragments.first().read_all().expect("a view lies in its file");
    let Ok(Some(index)) = fragments.index(1, 1000) else { return };
    let middle = index.entry_at(index.first_seconds() + 0.1);
    for entries in [0..1, middle..middle + 1, middle..index.len()] {
        if let Ok(Some(view)) = fragments.view(&index, entries) {
            view.blob.read_all().expect("a view lies in its file");
        }
    }
}

/// Reads `changes` as a stored index. Then it reads the video `file` by its own index, in which each
/// three bytes of `changes` give a place and the bits to flip there.
pub fn video_index(changes: &[u8], file: Blob, context: &Context) {
    let _ = Record::unseal(changes, 1 << 20);
    let Ok((container, source)) = open_video(file, None, context) else { return };
    let Ok(track) = Track::build(&container, source) else { return };
    let Some(record) = Record::of(&track, &container) else { return };
    let mut bytes = record.encode_to_vec();
    for &[high, low, bits] in changes.as_chunks::<3>().0 {
        let place = usize::from(u16::from_be_bytes([high, low])) % bytes.len();
        bytes[place] ^= bits;
    }
    let Ok(record) = Record::decode(&bytes[..]) else { return };
    if record.check(context.limits()).is_err() {
        return;
    }
    let track = record.into_track(&container);
    let options = VideoOptions::new().with_context(context.clone());
    let mut reader = VideoReader::from_parts(container, track, &options);
    let _ = (reader.metadata(), reader.key_frames(), reader.indices_at_seconds(&[0.1], None));
    let len = reader.len().expect("the index is at hand");
    let _ = reader.get_batch(&[len - 1, 0, len / 2]);
    let _ = reader.segment(0.1, 0.2).and_then(|segment| segment.cut_to_bytes());
}
