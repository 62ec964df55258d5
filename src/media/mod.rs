//! Containers, packets and clocks, for a stream of any kind, and the border with FFmpeg.
//!
//! [`Container`] opens a file, refuses what is cut short or is no media at all, and selects the
//! stream that its caller chooses. `mp4` reads sample tables without FFmpeg, and `packets` gives a
//! stream's packets back by number, by byte range where it can. `ffmpeg` wraps the demuxers, codecs
//! and muxers, and lends decoded pictures out as plain planes. Which stream to read, and what its
//! packets mean, is for the layer above to say.

mod sample;
mod size;
mod sniff;
mod stream_info;

pub use sample::Sample;
pub use size::Size;
pub(crate) use sniff::looks_like_video;
pub use stream_info::StreamInfo;

cfg_select! {
    feature = "video" => {
        mod clock;
        mod codec;
        mod container;
        mod ffmpeg;
        mod mp4;
        mod packets;
        mod planes;
        mod pool;
        mod refusal;

        pub(crate) use clock::Clock;
        pub(crate) use codec::Codec;
        pub(crate) use container::{Container, IndexSource, StreamChoice};
        pub(crate) use ffmpeg::{
            Decoder, Demuxer, PictureDescription, Encoder, EncoderSettings, Muxer, Packet, Picture,
            SOUND_FORMATS, Stream, encoder_names,
        };
        #[cfg(fuzzing)]
        pub(crate) use mp4::Movie;
        pub(crate) use mp4::{SampleTables, move_index_first};
        pub(crate) use packets::{DemuxCursor, PacketId, StreamState, PacketTable, Preloaded, PacketStore};
        pub(crate) use planes::{ColorMatrix, ColorModel, PicturePlanes, Plane, Planes};
        pub use pool::FrameBuffer;
        pub(crate) use refusal::cut_short;
    }
    _ => {}
}
