//! Frames: decoding exactly the ones that are asked for, and encoding new videos.
//!
//! A [`VideoReader`] chooses a stream (`open`) and builds an `index` of which packet shows which
//! frame. `decode` groups wanted frames by GOP and sends the decoder only the packets that they
//! need, as far as the headers that `bitstream` parses can prove. `convert` makes a finished frame of
//! each picture. `writer` goes the other way, and `transcode` joins the two. `cut` saves a segment
//! without decoding it. Nothing here knows of Arrow.

mod encode_options;
mod metadata;
mod options;
mod recent;

pub use encode_options::{EncodeOptions, TrainPreset};
pub use metadata::VideoMetadata;
pub(crate) use metadata::VideoSummary;
pub(crate) use options::Corrections;
pub use options::{ClipLayout, FloatType, Interpolation, PixelFormat, VideoOptions};
pub(crate) use recent::RecentVideos;

cfg_select! {
    feature = "video" => {
        mod bitstream;
        mod convert;
        mod cut;
        mod decode;
        #[cfg(fuzzing)]
        pub(crate) mod fuzzing;
        mod index;
        mod inspect;
        mod open;
        mod proxy;
        mod reader;
        mod sampling;
        mod spread;
        mod transcode;
        mod writer;

        pub(crate) use convert::{Crop, Normalize, OutputSpec, ScaledPicture, Still, convert_stills};
        pub use cut::SaveOptions;
        pub(crate) use decode::{AccessPattern, DecodeEngine};
        pub(crate) use inspect::{check, check_stored_index, decode_all, index_to_store, summarize};
        pub(crate) use proxy::{PROXY_GOP_FRAMES, ProxyEncoder, ProxyGop, ProxyLayout};
        pub(crate) use reader::ClipTarget;
        pub use reader::{ContainerClock, SampledClip, Selection, VideoReader};
        pub use sampling::SampleOptions;
        pub(crate) use spread::spread;
        pub(crate) use transcode::transcode;
        pub use writer::VideoWriter;
        pub(crate) use writer::encode_frames;
    }
    _ => {
        mod absent;

        pub use absent::VideoReader;
        pub(crate) use absent::{
            check, check_stored_index, decode_all, encode_frames, index_to_store, summarize, transcode,
        };
    }
}
