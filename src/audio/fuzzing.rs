//! Our own parsers of sound. Those of WAV, FLAC and frames have no FFmpeg in front of them.

use super::codec::frames::Framing;
use super::container::{bare, flac, flv, opus_ts, wav};
use super::sink::Sink;
use super::track::AudioTrack;
use crate::blob::Blob;
use crate::media::{Movie, SoundBlock, SoundTables};
use crate::storage::Context;

/// Reads a file as WAV, as FLAC, as each kind of frames, as MPEG-TS, as FLV and as MP4, whatever it is.
pub fn sound_files(file: &Blob, context: &Context) {
    let mut tracks = vec![wav::open(file, 0).ok().flatten(), flac::open(file, 0).ok().flatten()];
    for framing in [Framing::Mpeg, Framing::Adts, Framing::Ac3] {
        tracks.push(bare::open(file, 0, framing, context).ok());
    }
    for track in tracks.into_iter().flatten() {
        read_some(&track, context);
    }
    let _ = opus_ts::trimmed_samples(file, 0);
    let _ = flv::has_lost_sound(file, 0, context.cancel());

    let head = file.head(4096).expect("bytes in memory");
    let Ok(movie) = Movie::read(file, &head, "sound file", context.limits()) else { return };
    let (pcm, adpcm) = (SoundBlock::of_pcm(2), SoundBlock { samples: 505, bytes: 256 });
    for (track_id, block) in [(1, None), (1, Some(pcm)), (1, Some(adpcm)), (2, None)] {
        if let Ok(tables) = SoundTables::read(file, &movie, track_id, block, context.limits()) {
            assert!(tables.offsets.len() == tables.sizes.len());
            assert!(tables.times.len() == tables.sizes.len());
        }
    }
}

fn read_some(track: &AudioTrack, context: &Context) {
    const SAMPLES: usize = 500;
    for start in [0, track.timeline.len / 2, track.timeline.len - SAMPLES as i64] {
        let mut mean = [0.0; SAMPLES];
        let mut out = [&mut mean[..]];
        let mut sink = Sink::new(&mut out, None, context.cancel());
        let _ = track.read(start..start + SAMPLES as i64, &mut sink);
    }
}
