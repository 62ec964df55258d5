//! What is particular to each codec: how many samples a packet holds, and what must be decoded
//! before it.
//!
//! A [`Counter`] reads the first bytes of each packet in turn, and learns the stream's format from
//! the first. It ends as a [`CodecSetup`], from which each read opens its decoder. `frames` has the
//! headers of MPEG audio, ADTS and AC-3, and `flac` that of a FLAC frame. `pcm` needs no decoder.

pub(super) mod flac;
pub(super) mod frames;
pub(super) mod pcm;

use super::packets::Starts;
use super::track::Format;
use crate::base::{Error, Result, big_endian};
use crate::media::{CodecParameters, SoundDecoder, VorbisCounter};
use frames::Framing;

const OPUS_RATE: u32 = 48_000;
/// After half a second, a new Opus decoder is within 2e-5 of one that has run all along.
const OPUS_PRE_ROLL_SAMPLES: u64 = 24_000;
/// HE-AAC repeats the set-up of its upper band only now and then, and the other profiles predict.
const LONG_AAC_PRE_ROLL_PACKETS: usize = 32;
/// An MP3 frame's data may begin this many bytes before it, in the frames before.
const MP3_RESERVOIR_BYTES: u32 = 511;
/// At most this much of an MP3 frame is its header and side information.
const MP3_OVERHEAD_BYTES: u32 = 38;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Codec {
    /// PCM, and the kinds of ADPCM whose blocks each stand alone.
    Blocks,
    Flac,
    Alac,
    Aac,
    /// Layers I to III.
    Mpeg,
    /// E-AC-3 as well.
    Ac3,
    Opus,
    Vorbis,
}

impl Codec {
    /// From FFmpeg's name for it.
    pub(super) fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "adpcm_ima_wav" | "adpcm_ms" => Self::Blocks,
            _ if name.starts_with("pcm_") && !matches!(name, "pcm_dvd" | "pcm_bluray") => {
                Self::Blocks
            }
            "flac" => Self::Flac,
            "alac" => Self::Alac,
            "aac" => Self::Aac,
            "mp1" | "mp2" | "mp3" => Self::Mpeg,
            "ac3" | "eac3" => Self::Ac3,
            "opus" => Self::Opus,
            "vorbis" => Self::Vorbis,
            _ => {
                return Err(Error::unsupported(format!(
                    "sound in {name} cannot be read exactly; convert it to PCM, FLAC, ALAC, AAC, \
                     MP3, AC-3, Opus or Vorbis"
                )));
            }
        })
    }

    fn open_decoder(self, parameters: Option<&CodecParameters>) -> Result<SoundDecoder> {
        match self {
            // This decodes every layer. The fixed-point decoders never repeat exactly after a seek.
            Self::Mpeg => SoundDecoder::open(Some(c"mp3float"), None, false),
            Self::Ac3 => SoundDecoder::open(Some(c"eac3"), None, true),
            Self::Aac => SoundDecoder::open(Some(c"aac"), parameters, false),
            Self::Opus => SoundDecoder::open(Some(c"opus"), parameters, false),
            Self::Vorbis => SoundDecoder::open(Some(c"vorbis"), parameters, false),
            Self::Flac => SoundDecoder::open(None, parameters, true),
            Self::Blocks | Self::Alac => SoundDecoder::open(None, parameters, false),
        }
    }
}

/// All that decoding a stream's packets takes.
pub(super) struct CodecSetup {
    pub(super) codec: Codec,
    pub(super) format: Format,
    parameters: Option<CodecParameters>,
    /// For AAC, whose packets do not state it: the samples in each.
    aac_samples: u32,
    is_low_complexity: bool,
}

impl CodecSetup {
    /// Containers misstate the format or leave it out, so a decoder is shown the first packet.
    pub(super) fn new(
        codec: Codec,
        parameters: Option<&CodecParameters>,
        first_packet: &[u8],
    ) -> Result<Self> {
        let stated_channels = parameters.map_or(0, CodecParameters::channel_count);
        let (mut aac_samples, mut is_low_complexity) = (0, false);
        let (rate, channels) = match codec {
            Codec::Aac if let Some(format) = parameters.and_then(plain_aac_format) => {
                (aac_samples, is_low_complexity) = (1024, true);
                format
            }
            Codec::Opus if stated_channels > 0 => (OPUS_RATE, stated_channels),
            Codec::Mpeg => frames::mpeg_format(first_packet),
            _ => {
                let mut decoder = codec.open_decoder(parameters)?;
                let mut planes = Vec::new();
                let decoded =
                    decoder.send(first_packet).and_then(|()| decoder.receive(&mut planes));
                decoded.map_err(|error| error.during("the sound's first packet is damaged"))?;
                aac_samples = planes.first().map_or(0, Vec::len) as u32;
                is_low_complexity = decoder.is_low_complexity();
                decoder.format()
            }
        };
        if codec == Codec::Aac && aac_samples == 0 {
            return Err(Error::corrupt("the sound's first packet is damaged"));
        }
        let parameters = parameters.map(CodecParameters::duplicate).transpose()?;
        let format = Format::new(rate, channels)?;
        Ok(Self { codec, format, parameters, aac_samples, is_low_complexity })
    }

    pub(super) fn open_decoder(&self) -> Result<SoundDecoder> {
        self.codec.open_decoder(self.parameters.as_ref())
    }

    /// The samples in a block of AAC.
    pub(super) fn aac_samples(&self) -> u32 {
        self.aac_samples
    }

    /// The samples that the codec's own header marks as priming.
    pub(super) fn pre_skip(&self) -> u64 {
        match self.parameters.as_ref().map(CodecParameters::extradata) {
            Some(&[_, _, _, _, _, _, _, _, _, _, low, high, ..]) if self.codec == Codec::Opus => {
                u16::from_le_bytes([low, high]).into()
            }
            _ => 0,
        }
    }

    /// The packet at which a new decoder must begin, so that `packet` comes out right.
    pub(super) fn pre_roll(
        &self,
        packet: usize,
        starts: &Starts,
        size: impl Fn(usize) -> u32,
    ) -> usize {
        match self.codec {
            Codec::Blocks | Codec::Flac | Codec::Alac => packet,
            Codec::Aac if !self.is_low_complexity => {
                packet.saturating_sub(LONG_AAC_PRE_ROLL_PACKETS)
            }
            Codec::Aac | Codec::Ac3 => packet.saturating_sub(1),
            // The packet before, but for empty ones.
            Codec::Vorbis if starts.of(packet) == 0 => 0,
            Codec::Vorbis => starts.packet_at(starts.of(packet) - 1),
            Codec::Opus => {
                starts.packet_at(starts.of(packet).saturating_sub(OPUS_PRE_ROLL_SAMPLES))
            }
            Codec::Mpeg => {
                // One frame fills the overlap of the transform, and the next the filter bank.
                let mut first = packet.saturating_sub(2);
                let mut reservoir = 0;
                while first > 0 && reservoir < MP3_RESERVOIR_BYTES {
                    first -= 1;
                    reservoir += size(first).saturating_sub(MP3_OVERHEAD_BYTES).clamp(1, 1 << 16);
                }
                first
            }
        }
    }
}

/// Counts the samples of a stream's packets, in order.
pub(super) struct Counter<'a> {
    pub(super) codec: Codec,
    parameters: &'a CodecParameters,
    vorbis: Option<VorbisCounter>,
    /// Known once a packet has been counted.
    setup: Option<CodecSetup>,
    /// The bits of the first packet's header that tell its rate and channels.
    form: u32,
    counted: u64,
}

impl<'a> Counter<'a> {
    pub(super) fn new(parameters: &'a CodecParameters) -> Result<Self> {
        let codec = Codec::named(&parameters.codec_name())?;
        let vorbis =
            if codec == Codec::Vorbis { Some(VorbisCounter::new(parameters)?) } else { None };
        Ok(Self { codec, parameters, vorbis, setup: None, form: 0, counted: 0 })
    }

    /// `None` if the packet is not whole, or is not of this codec.
    pub(super) fn count(&mut self, packet: &[u8]) -> Result<Option<u32>> {
        let Some((mut samples, form)) = self.read_header(packet) else { return Ok(None) };
        let setup = match &self.setup {
            Some(setup) if form != self.form => return Err(setup.format.changes_at(self.counted)),
            Some(setup) => setup,
            None => {
                self.form = form;
                if self.codec == Codec::Vorbis {
                    // Its first packet only fills the overlap.
                    samples = 0;
                }
                self.setup.insert(CodecSetup::new(self.codec, Some(self.parameters), packet)?)
            }
        };
        if self.codec == Codec::Aac {
            samples = samples.saturating_mul(setup.aac_samples);
        }
        self.counted += u64::from(samples);
        Ok(Some(samples))
    }

    /// As [`count`](Self::count), for a container in which every packet must be whole.
    pub(super) fn count_whole(&mut self, packet: &[u8]) -> Result<u32> {
        match self.count(packet)? {
            Some(samples) => Ok(samples),
            None if packet.is_empty() => Ok(0),
            None => Err(self.damaged()),
        }
    }

    /// The error for damage after the packets that have been counted.
    pub(super) fn damaged(&self) -> Error {
        match &self.setup {
            Some(setup) => Error::corrupt(setup.format.damaged_at(self.counted)),
            None => Error::corrupt("the sound's first packet is damaged"),
        }
    }

    /// The rate, once a packet has been counted.
    pub(super) fn rate(&self) -> Option<u32> {
        Some(self.setup.as_ref()?.format.rate)
    }

    pub(super) fn finish(self) -> Result<CodecSetup> {
        self.setup.ok_or_else(|| Error::corrupt("the stream of sound has no whole packet"))
    }

    /// The samples, or for AAC the blocks, and the bits that tell the format.
    fn read_header(&mut self, packet: &[u8]) -> Option<(u32, u32)> {
        if packet.is_empty() {
            return None;
        }
        let extradata = self.parameters.extradata();
        let samples = match self.codec {
            Codec::Mpeg => return Framing::Mpeg.count(packet),
            Codec::Ac3 => return Framing::Ac3.count(packet),
            Codec::Aac if extradata.is_empty() => return Framing::Adts.count(packet),
            Codec::Aac => 1,
            Codec::Flac => return flac::FrameHeader::read(packet).map(|it| (it.samples, it.form)),
            Codec::Blocks => self.parameters.samples_in(packet.len())?.try_into().ok()?,
            Codec::Alac => alac_samples(packet, extradata)?,
            Codec::Opus => opus_samples(packet)?,
            Codec::Vorbis => self.vorbis.as_mut()?.count(packet)?,
        };
        Some((samples, 0))
    }
}

/// The rate and the channels, if the `AudioSpecificConfig` (ISO/IEC 14496-3, 1.6.2.1) states plain
/// AAC in blocks of 1024 samples. Unless it rules out HE-AAC, only the packets can tell.
fn plain_aac_format(parameters: &CodecParameters) -> Option<(u32, usize)> {
    const LOW_COMPLEXITY: u8 = 2;
    const RATES: [u32; 12] =
        [96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000];
    // The last three bytes are the extension that says `sbrPresentFlag = 0`.
    let &[first, second, 0x56, 0xE5, 0] = parameters.extradata() else { return None };
    let rate = RATES.get(usize::from((first & 7) << 1 | second >> 7))?;
    let channels = usize::from(second >> 3 & 15);
    let is_plain = first >> 3 == LOW_COMPLEXITY && second & 7 == 0 && (1..=6).contains(&channels);
    if is_plain { Some((*rate, channels)) } else { None }
}

/// A packet states its length only if that is not the usual one, which the codec's header has.
fn alac_samples(packet: &[u8], extradata: &[u8]) -> Option<u32> {
    let has_size = packet.get(2)? & 0x10 != 0;
    if !has_size {
        return Some(u32::from_be_bytes(*extradata.get(12..)?.first_chunk()?));
    }
    // The field begins at bit 23.
    let bits = big_endian(packet.get(2..7)?);
    Some((bits >> 1) as u32)
}

/// By the TOC byte (RFC 6716, 3.1).
fn opus_samples(packet: &[u8]) -> Option<u32> {
    const MAX_SAMPLES: u32 = 5760;
    let config = usize::from(packet[0] >> 3);
    let frame = match config {
        0..12 => [480, 960, 1920, 2880][config % 4],
        12..16 => [480, 960][config % 2],
        _ => [120, 240, 480, 960][config % 4],
    };
    let frames = match packet[0] & 3 {
        0 => 1,
        1 | 2 => 2,
        _ => u32::from(packet.get(1)? & 63),
    };
    Some(frames * frame).filter(|samples| (1..=MAX_SAMPLES).contains(samples))
}
