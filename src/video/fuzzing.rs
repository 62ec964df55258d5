//! Our own parsers of video, with no FFmpeg in front of them.

use super::bitstream::inspector;
use crate::base::Limits;
use crate::blob::Blob;
use crate::media::{Codec, Movie, SampleTables, move_index_first};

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
