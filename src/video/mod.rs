//! Decoding and encoding video. Nothing here knows of Arrow.

mod encode_options;
mod metadata;
mod options;
mod sniff;

pub use encode_options::{EncodeOptions, TrainPreset};
pub(crate) use metadata::VideoSummary;
pub use metadata::{StreamInfo, VideoMetadata};
pub use options::{PixelFormat, Sample, Size, VideoOptions};
pub(crate) use sniff::looks_like_video;

cfg_select! {
    feature = "video" => {
        mod bitstream;
        mod container;
        mod convert;
        mod decode;
        mod ffmpeg;
        #[cfg(fuzzing)]
        pub(crate) mod fuzzing;
        mod index;
        mod inspect;
        mod mp4;
        mod pool;
        mod reader;
        mod refusal;
        mod sheet;
        mod transcode;
        mod writer;

        pub(crate) use convert::{Crop, View};
        pub(crate) use decode::{Access, Engine};
        pub(crate) use inspect::{check, decode_all};
        #[doc(hidden)]
        pub use pool::FrameBuffer;
        #[doc(hidden)]
        pub use reader::Selection;
        pub use reader::VideoReader;
        pub(crate) use sheet::{BACKGROUND, contact_sheet, spread};
        pub(crate) use transcode::transcode;
        pub use writer::VideoWriter;
        pub(crate) use writer::encode_frames;
    }
    _ => {
        mod absent;

        pub use absent::VideoReader;
        pub(crate) use absent::{check, decode_all, encode_frames, transcode};
    }
}
