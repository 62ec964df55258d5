//! Which codec a stream has, as far as reading it depends on that.

/// The families of codecs that are told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    H264,
    Hevc,
    Av1,
    Vp8,
    Vp9,
    /// MPEG-1 as well.
    Mpeg2,
    Mpeg4,
    Ffv1,
    /// Every picture stands alone, as in MJPEG and ProRes.
    Intra,
    /// Every picture is drawn over the one before.
    Gif,
    Other,
}
