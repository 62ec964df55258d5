//! Sound: decoding exactly the samples that are asked for.
//!
//! An [`AudioReader`] shows a window on a `track`, which is the index of one stream. `container`
//! builds that index from a file, counting the samples of each packet as `codec` says. The track's
//! `timeline` tells which of the decoded samples are played, and when. A read decodes those and
//! their pre-roll with a new decoder, so that it depends on no earlier read. The samples pass through
//! a `sink`, which mixes the channels and has `resample` change the rate. `placed` gives the
//! packets themselves, for a copy.
//!
//! A position counts the samples that the packets decode to, priming included and gaps left out. A
//! sample's number counts those that are played.

mod metadata;
mod options;
mod sniff;

pub use metadata::AudioMetadata;
pub use options::AudioOptions;
pub(crate) use options::nearest_sample;
pub(crate) use sniff::{AUDIO_EXTENSIONS, looks_like_audio};

cfg_select! {
    feature = "video" => {
        mod codec;
        mod container;
        #[cfg(fuzzing)]
        pub(crate) mod fuzzing;
        mod packets;
        mod placed;
        mod reader;
        mod resample;
        mod sink;
        mod timeline;
        mod track;

        pub(crate) use placed::PlacedPackets;
        pub use reader::AudioReader;
        pub(crate) use track::AudioTrack;
    }
    _ => {
        mod absent;

        pub use absent::AudioReader;
    }
}
