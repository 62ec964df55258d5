//! What a packet's own headers prove about it, without decoding it.
//!
//! An [`Inspector`] reads the packets of one stream in decoding order, and gives a [`PacketInfo`] for
//! each. The index uses them to number frames and to find where decoding may begin, and the decoder
//! uses them to drop packets that no wanted picture needs. There is one module for each family of
//! codecs. They share `bits` for syntax elements, `nal` for start codes and NAL units, and
//! `order_count` for the display order of H.264 and HEVC.
//!
//! A parser reads a header only as far as the last element that matters here, and calls each element
//! by the name in its standard. Every doubt resolves towards decoding: a packet that cannot be read
//! counts as a reference.

mod av1;
mod bits;
mod h264;
mod hevc;
mod mpeg;
mod nal;
mod order_count;
mod orientation;
mod sei;
#[cfg(test)]
mod test_writer;
mod vpx;

pub(super) use mpeg::MAX_PLACEHOLDER_BYTES;
pub(super) use orientation::display_matrix;

use crate::media::{Codec, Container, StatedTags};

/// Whether decoding can begin at a packet. A packet where it can is called an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum RandomAccess {
    #[default]
    No,
    /// It begins an open GOP: its leading pictures, which are decoded after it and shown before it,
    /// may need the GOP before.
    Open,
    /// It begins a closed GOP: nothing after it refers to anything before it.
    Clean,
    /// Only the decoder can tell.
    Unknown,
}

/// What the headers in one packet say.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PacketInfo {
    pub(super) entry: RandomAccess,
    /// It yields no picture.
    pub(super) hidden: bool,
    /// It is hidden because it holds only headers or side messages. Decoders reject such a packet.
    pub(super) pictureless: bool,
    /// It carries a parameter set or a sequence header, new or not.
    pub(super) has_headers: bool,
    /// One of its pictures is a B picture of MPEG-1, MPEG-2 or MPEG-4 part 2.
    pub(super) has_b_picture: bool,
    /// No picture of its own or a lower temporal layer refers to its picture.
    pub(super) disposable: bool,
    /// How many of its first bytes later packets need even if the picture is disposable.
    pub(super) needed_bytes: usize,
    /// Its temporal layer, from 0.
    pub(super) layer: u8,
    /// A key that sorts the pictures of the stream into display order.
    pub(super) order: Option<i64>,
    /// It changed [`Inspector::headers`].
    pub(super) new_headers: bool,
    /// It is shown before its entry, yet needs nothing from before that entry.
    pub(super) decodable_leading: bool,
    /// Packets and pictures may not pair one to one, so only decoding can count them.
    pub(super) irregular: bool,
    /// Its headers cannot be read, or a part of it is missing.
    pub(super) damaged: bool,
    /// A reference picture is missing before it.
    pub(super) after_loss: bool,
}

impl PacketInfo {
    /// For a codec whose only entries are key frames that begin a closed GOP.
    fn key(is_key: bool) -> Self {
        let entry = if is_key { RandomAccess::Clean } else { RandomAccess::No };
        Self { entry, ..Self::default() }
    }

    fn damaged() -> Self {
        Self { damaged: true, ..Self::default() }
    }

    pub(super) fn is_entry(&self) -> bool {
        matches!(self.entry, RandomAccess::Open | RandomAccess::Clean)
    }
}

/// What the types of a packet's units say, which costs far less to find than a [`PacketInfo`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Skim {
    /// False also if too little of the packet is at hand to tell.
    pub(super) has_picture: bool,
    /// How many of its first bytes have to be inspected to follow the stream's headers.
    pub(super) header_bytes: usize,
}

impl Skim {
    const PICTURE: Self = Self { has_picture: true, header_bytes: 0 };
}

/// Reads the packets of one stream in decoding order.
pub(super) trait Inspector: Send {
    /// Reads the next packet, or as much of its start as is at hand.
    fn inspect(&mut self, packet: &[u8]) -> PacketInfo;

    /// Looks over any packet, or over its start unless `is_whole`.
    fn skim(&self, _packet: &[u8], _is_whole: bool) -> Skim {
        Skim::PICTURE
    }

    /// Takes in the container's copy of the stream's headers.
    fn configure(&mut self, _extradata: &[u8]) {}

    /// The headers in force, in the form of a packet, for a decoder that begins here.
    fn headers(&self) -> Vec<u8> {
        Vec::new()
    }

    /// What the headers in force say of the pictures, unless that is in doubt.
    fn tags(&self) -> Option<StatedTags> {
        None
    }

    /// The same without the messages among them, such as an encoder's banner.
    fn parameter_sets(&self) -> Vec<u8> {
        self.headers()
    }

    /// Whether display order may differ from decoding order.
    fn may_reorder(&self) -> bool {
        false
    }

    /// Whether a packet may hold no picture, or half of one.
    fn may_hide(&self) -> bool {
        false
    }

    /// The highest temporal layer that the stream may have.
    fn top_layer(&self) -> u8 {
        0
    }

    /// The packet without the SEI messages that a strict decoder may stumble over.
    fn essentials(&self, _packet: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

/// An inspector for a stream whose container holds the headers `extradata`.
pub(super) fn inspector(codec: Codec, extradata: &[u8]) -> Box<dyn Inspector> {
    let mut inspector: Box<dyn Inspector> = match codec {
        Codec::H264 => Box::<h264::H264Inspector>::default(),
        Codec::Hevc => Box::<hevc::HevcInspector>::default(),
        Codec::Av1 => Box::<av1::Av1Inspector>::default(),
        Codec::Vp8 => Box::new(vpx::Vp8Inspector),
        Codec::Vp9 => Box::new(vpx::Vp9Inspector),
        Codec::Mpeg2 => Box::new(mpeg::MpegInspector::new(mpeg::Standard::Mpeg2)),
        Codec::Mpeg4 => Box::new(mpeg::MpegInspector::new(mpeg::Standard::Mpeg4)),
        Codec::Ffv1 | Codec::Intra | Codec::Gif | Codec::Other => Box::new(PlainInspector(codec)),
    };
    inspector.configure(extradata);
    inspector
}

/// An inspector for the stream of `container`, which knows these `headers` beyond the container's.
pub(super) fn inspector_with(container: &Container, headers: &[u8]) -> Box<dyn Inspector> {
    let parameters = &container.stream.parameters;
    let mut inspector = inspector(parameters.codec(), parameters.extradata());
    if !headers.is_empty() {
        inspector.inspect(headers);
    }
    inspector
}

/// For codecs of which at most a key frame flag is read.
struct PlainInspector(Codec);

impl Inspector for PlainInspector {
    fn inspect(&mut self, packet: &[u8]) -> PacketInfo {
        match self.0 {
            Codec::Intra => PacketInfo::key(true),
            // Only the first packet holds the file's header.
            Codec::Gif => PacketInfo::key(packet.starts_with(b"GIF8")),
            // `keyframe` is the range coder's first bit, coded at even odds (RFC 9043).
            Codec::Ffv1 => PacketInfo::key(packet >= &[0x7F, 0x80][..]),
            _ => PacketInfo {
                entry: RandomAccess::Unknown,
                irregular: true,
                ..PacketInfo::default()
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{RandomAccess, inspector};
    use crate::media::Codec;

    #[test]
    fn plain_codecs_tell_their_key_frames_or_leave_it_to_the_decoder() {
        let entry = |codec, packet: &[u8]| inspector(codec, &[]).inspect(packet).entry;
        assert_eq!(entry(Codec::Intra, b"any"), RandomAccess::Clean);
        assert_eq!(entry(Codec::Gif, b"GIF89a"), RandomAccess::Clean);
        assert_eq!(entry(Codec::Gif, b"\x21\xF9"), RandomAccess::No);
        // The coder's range starts at 0xFF00, and a 1 takes its upper half.
        assert_eq!(entry(Codec::Ffv1, &[0x7F, 0x80, 0]), RandomAccess::Clean);
        assert_eq!(entry(Codec::Ffv1, &[0x7F, 0x7F, 0xFF]), RandomAccess::No);
        assert_eq!(entry(Codec::Other, b"any"), RandomAccess::Unknown);
    }
}
