//! `zlib`, `gzip`, `bz2` and `zstd`: the usual streams, which do not say how long they are.
//!
//! So a decoder is read up to the size that the chunk may have, and then for one byte more, which
//! shows whether the data was too long.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use zstd::zstd_safe::CParameter;

use super::{
    Codec, check_bound, check_range, check_size, compressed_bound, damaged, from_byte_vec,
    too_large,
};
use crate::base::{Error, Result};
use crate::tensor::Tensor;

fn from_decoder_error(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::OutOfMemory { error.into() } else { damaged(error) }
}

pub(super) fn read_all(mut encoder: impl Read) -> Result<Tensor> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes)?;
    Ok(from_byte_vec(bytes))
}

/// All that a decoder gives, stopping as soon as that is too much.
pub(super) fn inflate(decoder: impl Read, max_size: usize) -> Result<Tensor> {
    let mut bytes = Vec::new();
    decoder
        .take((max_size as u64).saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(from_decoder_error)?;
    check_bound(bytes.len(), max_size)?;
    Ok(from_byte_vec(bytes))
}

/// Fills `out`, and reads on to the stream's end, where its checksum is.
pub(super) fn inflate_into(mut decoder: impl Read, out: &mut [u8]) -> Result<()> {
    let mut len = 0;
    while len < out.len() {
        match decoder.read(&mut out[len..]).map_err(from_decoder_error)? {
            0 => return check_size(len, out.len()),
            more => len += more,
        }
    }
    if decoder.read(&mut [0]).map_err(from_decoder_error)? == 0 {
        Ok(())
    } else {
        Err(too_large(len))
    }
}

/// The members of [`Codec`] that follow from a `decoder` method.
macro_rules! decodes_as_stream {
    () => {
        fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
            inflate(self.decoder(buffer.data())?, max_size)
        }

        fn decode_into(&self, buffer: Tensor, out: &mut [u8]) -> Result<()> {
            inflate_into(self.decoder(buffer.data())?, out)
        }

        fn max_encoded_size(&self, size: usize) -> usize {
            compressed_bound(size)
        }
    };
}

pub(super) use decodes_as_stream;

/// `zlib`, `gzip` and `bz2`, whose only option is a level.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct LeveledStream {
    id: String,
    #[serde(default = "default_level")]
    level: i32,
}

fn default_level() -> i32 {
    1
}

impl LeveledStream {
    fn decoder<'a>(&self, data: &'a [u8]) -> Result<Box<dyn Read + 'a>> {
        Ok(match self.id() {
            "zlib" => Box::new(flate2::bufread::ZlibDecoder::new(data)),
            "gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(data)),
            _ => Box::new(bzip2::bufread::MultiBzDecoder::new(data)),
        })
    }
}

impl Codec for LeveledStream {
    described_as!(id_field);
    decodes_as_stream!();

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let data = buffer.data();
        if self.id == "bz2" {
            let level = bzip2::Compression::new(check_range("level", self.level, 1..=9)? as u32);
            return read_all(bzip2::bufread::BzEncoder::new(data, level));
        }
        let level = match check_range("level", self.level, -1..=9)? {
            -1 => flate2::Compression::default(),
            // This library's level 1 gives up on much that zlib's finds.
            1 => flate2::Compression::new(2),
            level => flate2::Compression::new(level as u32),
        };
        match self.id() {
            "zlib" => read_all(flate2::bufread::ZlibEncoder::new(data, level)),
            _ => read_all(flate2::bufread::GzEncoder::new(data, level)),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Zstd {
    level: i32,
    /// Left out unless given, since older readers reject the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<bool>,
}

impl Codec for Zstd {
    described_as!("zstd");

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let mut compressor = zstd::bulk::Compressor::new(self.level)?;
        compressor.set_parameter(CParameter::ChecksumFlag(self.checksum == Some(true)))?;
        Ok(from_byte_vec(compressor.compress(buffer.data())?))
    }

    fn decode(&self, buffer: Tensor, max_size: usize) -> Result<Tensor> {
        inflate(zstd::Decoder::with_buffer(buffer.data())?, max_size)
    }

    fn decode_into(&self, buffer: Tensor, out: &mut [u8]) -> Result<()> {
        match zstd::bulk::decompress_to_buffer(buffer.data(), out) {
            Ok(len) => check_size(len, out.len()),
            // The slower way tells data that is too long from data that is damaged.
            Err(_) => inflate_into(zstd::Decoder::with_buffer(buffer.data())?, out),
        }
    }

    fn max_encoded_size(&self, size: usize) -> usize {
        compressed_bound(size)
    }
}
