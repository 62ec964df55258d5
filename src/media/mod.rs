//! Containers, packets and time bases, for a stream of any kind, and the border with FFmpeg.
//!
//! [`Container`] opens a file for the [`WantedMedia`] of its caller. It refuses what is cut short or
//! is no media at all (`refusal`), and selects the stream that the caller chooses. A [`PacketTable`]
//! then gives the offset, size, time and key flag of each of that stream's packets, and fetches them
//! by number. `mp4` makes one from sample tables, without reading a packet; for any other file it is
//! built while a [`Demuxer`] reads them all. `ffmpeg` wraps the demuxers, codecs and muxers, and
//! lends decoded pictures out as plain [`Planes`]. Which stream to read, and what its packets mean,
//! is for the layer above to say.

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
        mod aperture;
        mod clock;
        mod codec;
        mod container;
        mod container_format;
        mod demux_cursor;
        mod ffmpeg;
        mod ffv1;
        mod matroska;
        mod join;
        mod low_delay;
        mod mp4;
        mod packets;
        mod planes;
        mod pool;
        mod refusal;
        mod scanned_packets;
        mod stream_kind;
        mod stream_state;
        mod tags;

        pub(crate) use aperture::PlaneScratch;
        pub(crate) use clock::{Clock, unwrapped_seconds};
        pub(crate) use codec::Codec;
        pub(crate) use container::{Container, IndexSource};
        pub(crate) use container_format::ContainerFormat;
        pub(crate) use ffmpeg::{
            CodecParameters, Decoder, Demuxer, Encoder, EncoderSettings, Flavour, Muxer, OpenMode, Packet,
            PacketExtras, Picture, PictureDescription, Remuxer, SampleTimes, SoundTrack, Stream, VideoTrack,
            codec_library_version, encoder_names,
        };
        pub(crate) use ffmpeg::{PacketQueue, SoundCodec, SoundDecoder, SoundEncoder, VorbisCounter};
        pub(crate) use mp4::{Movie, SoundBlock, SoundEdit, SoundTables};
        pub(crate) use join::Join;
        pub(crate) use mp4::{
            FragmentIndex, Fragments, SampleTables, TrackEdit, common_timescale, move_index_first, with_edits,
        };
        pub(crate) use packets::{
            NO_TIME, PacketStore, PacketSupplier, PacketTable, PacketTableBuilder, Preloaded,
        };
        pub(crate) use planes::{ColorMatrix, ColorModel, PicturePlanes, Plane, Planes};
        pub use pool::FrameBuffer;
        pub(crate) use pool::PoolReservation;
        pub(crate) use refusal::cut_short;
        pub(crate) use refusal::refuse_lookalike;
        pub(crate) use sniff::is_mp4;
        pub(crate) use refusal::video_cut_short;
        pub(crate) use scanned_packets::ScannedPackets;
        pub(crate) use stream_kind::{StreamKind, WantedMedia};
        pub(crate) use tags::{Gamut, Hdr, HdrTransfer, StatedTags};
        pub(crate) use stream_state::{HeaderChanges, StreamState};
    }
    _ => {}
}
