//! The headers of frames that state their own length, and so need no container.

/// No header is longer.
pub(in crate::audio) const HEADER_BYTES: usize = 7;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::audio) enum Framing {
    /// ISO/IEC 11172-3 and 13818-3, layers I to III.
    Mpeg,
    /// ISO/IEC 13818-7, which frames AAC.
    Adts,
    /// ATSC A/52, with E-AC-3.
    Ac3,
}

#[derive(Clone, Copy)]
pub(in crate::audio) struct Frame {
    /// With the header. It is never less than [`HEADER_BYTES`].
    pub(in crate::audio) bytes: usize,
    /// For ADTS, the blocks. It is 0 for a frame that only adds channels to the one before.
    pub(in crate::audio) samples: u32,
    /// Bits that are equal in two frames if their rates and channels are.
    pub(in crate::audio) form: u32,
    /// FFmpeg's name for the codec.
    pub(in crate::audio) codec: &'static str,
}

impl Framing {
    /// The frame that begins `data`, if one does. It need not be whole.
    pub(in crate::audio) fn frame(self, data: &[u8]) -> Option<Frame> {
        let header = data.first_chunk()?;
        let frame = match self {
            Self::Mpeg => mpeg_frame(header),
            Self::Adts => adts_frame(header),
            Self::Ac3 => ac3_frame(header),
        };
        frame.filter(|frame| frame.bytes >= HEADER_BYTES)
    }

    /// The samples and the form of a packet, if it holds whole frames and at most zeros after them.
    pub(super) fn count(self, packet: &[u8]) -> Option<(u32, u32)> {
        let form = self.frame(packet)?.form;
        let (mut samples, mut rest) = (0u32, packet);
        while let Some(frame) = self.frame(rest) {
            samples = samples.checked_add(frame.samples)?;
            rest = rest.get(frame.bytes..)?;
        }
        if rest.iter().all(|byte| *byte == 0) { Some((samples, form)) } else { None }
    }
}

/// The rate and the channels that an MPEG frame states.
pub(super) fn mpeg_format(frame: &[u8]) -> (u32, usize) {
    match frame.first_chunk() {
        Some(header) => (mpeg_rate(header).unwrap_or(0), if is_mono(header) { 1 } else { 2 }),
        None => (0, 0),
    }
}

/// Where the side information of a layer III frame ends, which is where an encoder's tag begins.
pub(in crate::audio) fn mp3_side_info_end(header: &[u8; HEADER_BYTES]) -> usize {
    match (is_mpeg_1(header), is_mono(header)) {
        (true, false) => 36,
        (true, true) | (false, false) => 21,
        (false, true) => 13,
    }
}

fn is_mpeg_1(header: &[u8; HEADER_BYTES]) -> bool {
    header[1] >> 3 & 3 == 3
}

fn is_mono(header: &[u8; HEADER_BYTES]) -> bool {
    header[3] >> 6 == 3
}

fn mpeg_rate(header: &[u8; HEADER_BYTES]) -> Option<u32> {
    let sampling_frequency = [44_100, 48_000, 32_000].get(usize::from(header[2] >> 2 & 3))?;
    match header[1] >> 3 & 3 {
        3 => Some(*sampling_frequency),
        2 => Some(sampling_frequency / 2),
        0 => Some(sampling_frequency / 4), // MPEG 2.5
        _ => None,
    }
}

fn mpeg_frame(header: &[u8; HEADER_BYTES]) -> Option<Frame> {
    const KILOBITS: [[u32; 14]; 5] = [
        [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448],
        [32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384],
        [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
        [32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256],
        [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
    ];
    if header[0] != 0xFF || header[1] < 0xE0 {
        return None;
    }
    let layer = header[1] >> 1 & 3;
    let (codec, table, samples, slot_bytes) = match (layer, is_mpeg_1(header)) {
        (3, true) => ("mp1", 0, 384, 4),
        (2, true) => ("mp2", 1, 1152, 1),
        (1, true) => ("mp3", 2, 1152, 1),
        (3, false) => ("mp1", 3, 384, 4),
        (2, false) => ("mp2", 4, 1152, 1),
        (1, false) => ("mp3", 4, 576, 1),
        _ => return None,
    };
    // A `bitrate_index` of 0 leaves the rate free, and then no header tells a frame's length.
    let kilobits = KILOBITS[table].get(usize::from(header[2] >> 4).checked_sub(1)?)?;
    let rate = mpeg_rate(header)?;
    let padding_bit = u32::from(header[2] >> 1 & 1);
    let slots = samples / 8 / slot_bytes * kilobits * 1000 / rate + padding_bit;
    let form = rate << 3 | u32::from(layer) << 1 | u32::from(is_mono(header));
    Some(Frame { bytes: (slots * slot_bytes) as usize, samples, form, codec })
}

fn adts_frame(header: &[u8; HEADER_BYTES]) -> Option<Frame> {
    let [sync, id, b2, b3, b4, b5, b6] = header.map(u32::from);
    let sampling_frequency_index = b2 >> 2 & 15;
    if sync != 0xFF || id & 0xF6 != 0xF0 || sampling_frequency_index > 12 {
        return None;
    }
    let channel_configuration = (b2 & 1) << 2 | b3 >> 6;
    let frame_length = (b3 & 3) << 11 | b4 << 3 | b5 >> 5;
    let form = sampling_frequency_index << 3 | channel_configuration;
    Some(Frame { bytes: frame_length as usize, samples: (b6 & 3) + 1, form, codec: "aac" })
}

fn ac3_frame(header: &[u8; HEADER_BYTES]) -> Option<Frame> {
    const KILOBITS: [usize; 19] =
        [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640];
    let [0x0B, 0x77, b2, b3, b4, b5, b6] = header.map(usize::from) else { return None };
    let (fscod, bsid) = (b4 >> 6, b5 >> 3);
    let (codec, words, blocks, acmod) = match bsid {
        0..=10 => {
            let frmsizecod = b4 & 63;
            let kilobits = KILOBITS.get(frmsizecod / 2)?;
            let words = [kilobits * 2, kilobits * 320 / 147 + frmsizecod % 2, kilobits * 3];
            ("ac3", *words.get(fscod)?, 6, b6 >> 5)
        }
        11..=16 => {
            let (strmtyp, substreamid) = (b2 >> 6, b2 >> 3 & 7);
            let blocks = match fscod {
                _ if strmtyp == 1 || substreamid != 0 => 0,
                3 => 6,
                _ => [1, 2, 3, 6][b4 >> 4 & 3],
            };
            ("eac3", ((b2 & 7) << 8 | b3) + 1, blocks, b4 >> 1 & 7)
        }
        _ => return None,
    };
    Some(Frame {
        bytes: words * 2,
        samples: blocks * 256,
        form: (fscod << 3 | acmod) as u32,
        codec,
    })
}
