//! Samples that are stored as they are, channel by channel in turn, with the low byte first.

/// How one sample is stored.
#[derive(Clone, Copy)]
pub(in crate::audio) enum Pcm {
    U8,
    I16,
    I24,
    I32,
    F32,
    F64,
    /// The two laws of ITU-T G.711.
    ALaw,
    MuLaw,
}

const I16_SCALE: f32 = 1.0 / (1u32 << 15) as f32;
const I32_SCALE: f32 = 1.0 / (1u32 << 31) as f32;

impl Pcm {
    /// FFmpeg's name for it.
    pub(in crate::audio) fn name(self) -> &'static str {
        match self {
            Self::U8 => "pcm_u8",
            Self::I16 => "pcm_s16le",
            Self::I24 => "pcm_s24le",
            Self::I32 => "pcm_s32le",
            Self::F32 => "pcm_f32le",
            Self::F64 => "pcm_f64le",
            Self::ALaw => "pcm_alaw",
            Self::MuLaw => "pcm_mulaw",
        }
    }

    /// Puts the samples of `data` in place of those in `planes`, which has a list for each channel.
    pub(in crate::audio) fn decode(self, data: &[u8], planes: &mut [Vec<f32>]) {
        let short = |sample: i16| f32::from(sample) * I16_SCALE;
        let long = |bytes| i32::from_le_bytes(bytes) as f32 * I32_SCALE;
        match self {
            Self::U8 => split(data, planes, |[byte]| f32::from(byte) / 128.0 - 1.0),
            Self::I16 => split(data, planes, |bytes| short(i16::from_le_bytes(bytes))),
            Self::I24 => split(data, planes, |[low, middle, high]| long([0, low, middle, high])),
            Self::I32 => split(data, planes, long),
            Self::F32 => split(data, planes, f32::from_le_bytes),
            Self::F64 => split(data, planes, |bytes| f64::from_le_bytes(bytes) as f32),
            Self::ALaw => split(data, planes, |[byte]| short(expand_a_law(byte))),
            Self::MuLaw => split(data, planes, |[byte]| short(expand_mu_law(byte))),
        }
    }
}

/// One and two channels have loops of their own, which the compiler can vectorise.
fn split<const N: usize>(data: &[u8], planes: &mut [Vec<f32>], value: impl Fn([u8; N]) -> f32) {
    let (samples, _) = data.as_chunks::<N>();
    let channels = planes.len();
    for (channel, plane) in planes.iter_mut().enumerate() {
        plane.clear();
        let pairs = samples.as_chunks::<2>().0.iter();
        match (channels, channel) {
            (1, _) => plane.extend(samples.iter().map(|sample| value(*sample))),
            (2, 0) => plane.extend(pairs.map(|[left, _]| value(*left))),
            (2, _) => plane.extend(pairs.map(|[_, right]| value(*right))),
            _ => plane.extend(samples.chunks_exact(channels).map(|all| value(all[channel]))),
        }
    }
}

fn expand_a_law(byte: u8) -> i16 {
    let byte = i16::from(byte ^ 0x55);
    let (segment, step) = (byte >> 4 & 7, (byte & 15) * 16 + 8);
    let magnitude = if segment == 0 { step } else { (step + 256) << (segment - 1) };
    if byte & 0x80 != 0 { magnitude } else { -magnitude }
}

fn expand_mu_law(byte: u8) -> i16 {
    const BIAS: i16 = 132;
    let byte = i16::from(!byte);
    let magnitude = (((byte & 15) * 8 + BIAS) << (byte >> 4 & 7)) - BIAS;
    if byte & 0x80 != 0 { -magnitude } else { magnitude }
}
