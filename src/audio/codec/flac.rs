//! A FLAC frame (RFC 9639, section 9): its header, its checksum and its samples.
//!
//! Symphonia decodes the frames of a `.flac` file, since it is quicker at that than FFmpeg.

use symphonia_bundle_flac::FlacDecoder;
use symphonia_core::audio::{Audio, GenericAudioBufferRef};
use symphonia_core::checksum::{Crc8Ccitt, Crc16Ansi};
use symphonia_core::codecs::audio::well_known::CODEC_ID_FLAC;
use symphonia_core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia_core::io::Monitor;
use symphonia_core::packet::PacketRef;
use symphonia_core::units::{Duration, Timestamp};

use crate::base::{Error, Result, big_endian};

#[derive(Clone, Copy)]
pub(in crate::audio) struct FrameHeader {
    /// The number of the frame, or of its first sample if the size of blocks varies.
    pub(in crate::audio) number: u64,
    pub(in crate::audio) is_variable: bool,
    pub(in crate::audio) samples: u32,
    /// Bits that are equal in two frames if their rates and channels are.
    pub(in crate::audio) form: u32,
    pub(in crate::audio) channels: usize,
}

impl FrameHeader {
    /// The header that begins `data`, if one does and its checksum is right.
    pub(in crate::audio) fn read(data: &[u8]) -> Option<Self> {
        let &[0xFF, sync @ (0xF8 | 0xF9), sizes, layout, lead, ..] = data else { return None };
        let (block_size_bits, sample_rate_bits) = (sizes >> 4, sizes & 15);
        let channels = match layout >> 4 {
            separate @ 0..8 => usize::from(separate) + 1,
            8..=10 => 2,
            _ => return None,
        };
        if block_size_bits == 0 || sample_rate_bits == 15 || layout & 1 != 0 {
            return None;
        }

        // The number is coded as UTF-8 codes a character.
        let mut rest = &data[5..];
        let following = match lead.leading_ones() {
            0 => 0,
            ones @ 2..8 => ones as usize - 1,
            _ => return None,
        };
        let mut number = u64::from(lead & 0x7F >> lead.leading_ones());
        for byte in rest.split_off(..following)? {
            if byte >> 6 != 2 {
                return None;
            }
            number = number << 6 | u64::from(byte & 63);
        }

        let mut field = |bytes: usize| Some(big_endian(rest.split_off(..bytes)?) as u32);
        let samples = match block_size_bits {
            1 => 192,
            2..=5 => 144 << block_size_bits,
            6 | 7 => field(usize::from(block_size_bits) - 5)? + 1,
            _ => 1 << block_size_bits,
        };
        let uncommon_rate = match sample_rate_bits {
            12 => field(1)?,
            13 | 14 => field(2)?,
            _ => 0,
        };
        let _crc = field(1)?;
        let mut crc = Crc8Ccitt::new(0);
        crc.process_buf_bytes(&data[..data.len() - rest.len()]);
        if crc.crc() != 0 {
            return None;
        }
        let form = uncommon_rate << 8 | u32::from(sample_rate_bits) << 4 | channels as u32;
        Some(Self { number, is_variable: sync == 0xF9, samples, form, channels })
    }
}

/// The checksum of some bytes that follow those whose checksum is `crc`. A whole frame's is 0.
pub(in crate::audio) fn crc16(crc: u16, data: &[u8]) -> u16 {
    let mut crc = Crc16Ansi::new(crc);
    crc.process_buf_bytes(data);
    crc.crc()
}

pub(in crate::audio) struct FrameDecoder(FlacDecoder);

impl FrameDecoder {
    pub(in crate::audio) fn new(streaminfo: &[u8]) -> Result<Self> {
        let mut parameters = AudioCodecParameters::new();
        parameters.for_codec(CODEC_ID_FLAC).with_extra_data(streaminfo.into());
        match FlacDecoder::try_new(&parameters, &AudioDecoderOptions::default()) {
            Ok(decoder) => Ok(Self(decoder)),
            Err(error) => Err(Error::corrupt(error).during("the FLAC header is damaged")),
        }
    }

    /// Puts a frame's samples in place of those in `planes`, which has one list for each channel.
    pub(in crate::audio) fn decode(&mut self, frame: &[u8], planes: &mut [Vec<f32>]) -> Result<()> {
        let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, frame);
        let decoded = self.0.decode_ref(&packet).map_err(Error::corrupt)?;
        let GenericAudioBufferRef::S32(decoded) = decoded else {
            return Err(Error::unsupported("the decoder gives samples of an unknown type"));
        };
        for (plane, samples) in planes.iter_mut().zip(decoded.iter_planes()) {
            plane.clear();
            plane.extend(samples.iter().map(|sample| *sample as f32 / -(i32::MIN as f32)));
        }
        Ok(())
    }
}
