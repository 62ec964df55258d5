//! What a packet's own headers prove about it, without decoding it.
//!
//! Every doubt resolves towards decoding: a packet that cannot be read counts as a reference.

mod av1;
mod bits;
mod h264;
mod hevc;
mod mpeg;
mod nal;
mod vpx;

use crate::media::Codec;

pub(super) use mpeg::MAX_PLACEHOLDER_BYTES;

/// Whether decoding can begin at a packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum RandomAccess {
    #[default]
    No,
    /// Yes, but pictures that are shown before it may need the GOP before.
    Open,
    /// Yes, and nothing after it refers to anything before it.
    Clean,
    /// Only the decoder can tell.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PacketInfo {
    pub(super) entry: RandomAccess,
    /// It yields no picture.
    pub(super) hidden: bool,
    /// No picture of its own or a lower temporal layer refers to its picture.
    pub(super) disposable: bool,
    /// The leading bytes that others need even if the picture is disposable.
    pub(super) needed_bytes: usize,
    pub(super) layer: u8,
    /// Sorts pictures into display order.
    pub(super) order: Option<i64>,
    /// It changed [`Inspector::headers`].
    pub(super) new_headers: bool,
    /// It is shown before its entry, yet needs nothing from before that entry.
    pub(super) decodable_leading: bool,
    /// Packets and pictures may not pair one to one, so only decoding can count them.
    pub(super) irregular: bool,
    pub(super) damaged: bool,
    /// A reference picture is missing before it.
    pub(super) after_loss: bool,
}

impl PacketInfo {
    fn key(is_key: bool) -> Self {
        Self {
            entry: if is_key { RandomAccess::Clean } else { RandomAccess::No },
            ..Self::default()
        }
    }

    fn damaged() -> Self {
        Self { damaged: true, ..Self::default() }
    }

    pub(super) fn is_entry(&self) -> bool {
        matches!(self.entry, RandomAccess::Open | RandomAccess::Clean)
    }
}

/// Reads the packets of one stream in decoding order.
pub(super) trait Inspector: Send {
    fn inspect(&mut self, packet: &[u8]) -> PacketInfo;

    /// Takes in the container's copy of the stream's headers.
    fn configure(&mut self, _extradata: &[u8]) {}

    /// The headers in force, in the form of a packet, for a decoder that begins here.
    fn headers(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Whether display order may differ from decoding order.
    fn may_reorder(&self) -> bool {
        false
    }

    /// Whether a packet may hold no picture, or half of one.
    fn may_hide(&self) -> bool {
        false
    }

    fn top_layer(&self) -> u8 {
        0
    }

    /// The packet without the side messages that a strict decoder may stumble over.
    fn essentials(&self, _packet: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

pub(super) fn inspector(codec: Codec, extradata: &[u8]) -> Box<dyn Inspector> {
    let mut inspector: Box<dyn Inspector> = match codec {
        Codec::H264 => Box::<h264::H264>::default(),
        Codec::Hevc => Box::<hevc::Hevc>::default(),
        Codec::Av1 => Box::<av1::Av1>::default(),
        Codec::Vp8 => Box::new(vpx::Vp8),
        Codec::Vp9 => Box::new(vpx::Vp9),
        Codec::Mpeg2 | Codec::Mpeg4 => Box::new(mpeg::Mpeg::new(codec == Codec::Mpeg4)),
        Codec::Ffv1 | Codec::Intra | Codec::Gif | Codec::Other => Box::new(Stateless(codec)),
    };
    inspector.configure(extradata);
    inspector
}

struct Stateless(Codec);

impl Inspector for Stateless {
    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        match self.0 {
            Codec::Intra => PacketInfo::key(true),
            Codec::Gif => PacketInfo::key(packet.starts_with(b"GIF8")),
            // The key frame flag is the range coder's first bit, at even odds.
            Codec::Ffv1 => PacketInfo::key(packet >= &[0x7F, 0x80][..]),
            _ => PacketInfo {
                entry: RandomAccess::Unknown,
                irregular: true,
                ..PacketInfo::default()
            },
        }
    }
}

/// Extends the low bits of picture order counts, which H.264 and HEVC do alike.
#[derive(Default)]
struct OrderCounter {
    period: i64,
    previous: i64,
}

impl OrderCounter {
    fn restart(&mut self) {
        *self = Self { period: self.period + 1, previous: 0 };
    }

    fn order(&mut self, low: u32, width: u32, remember: bool) -> i64 {
        let range = 1i64 << width;
        let step = (i64::from(low) - self.previous).rem_euclid(range);
        let count = self.previous + if step > range / 2 { step - range } else { step };
        if remember {
            self.previous = count;
        }
        (self.period << 34).wrapping_add(count)
    }
}
