//! `lzma`: xz, the older `.lzma`, or a raw stream, with the options of Python's `lzma` module.

use std::io::Read;

use liblzma::bufread::{XzDecoder, XzEncoder};
use liblzma::stream::{CONCATENATED, Check, Filters, LzmaOptions, Stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stream::{decodes_as_stream, inflate, inflate_into, read_all};
use super::{Codec, check_range, compressed_bound};
use crate::base::{Error, Result};
use crate::tensor::Tensor;

// The constants of Python's `lzma` module, which a config holds as numbers.
const FORMAT_XZ: u8 = 1;
const FORMAT_ALONE: u8 = 2;
const FORMAT_RAW: u8 = 3;
const CHECK_NONE: i32 = 0;
const CHECK_CRC32: i32 = 1;
const CHECK_CRC64: i32 = 4;
const CHECK_SHA256: i32 = 10;
const FILTER_DELTA: u64 = 3;
const FILTER_X86: u64 = 4;
const FILTER_LZMA1: u64 = 0x4000_0000_0000_0001;
const FILTER_LZMA2: u64 = 0x21;

/// Stands for the format's own default.
const DEFAULT_CHECK: i32 = -1;
const DEFAULT_PRESET: u32 = 6;
/// The largest dictionary that an encoder can be set to, with room to spare.
const MAX_MEMORY: u32 = 1600 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Lzma {
    format: u8,
    check: i32,
    preset: Option<u32>,
    filters: Option<Vec<Value>>,
}

impl Default for Lzma {
    fn default() -> Self {
        Self { format: FORMAT_XZ, check: DEFAULT_CHECK, preset: None, filters: None }
    }
}

impl Lzma {
    fn decoder<'a>(&self, data: &'a [u8]) -> Result<impl Read + 'a> {
        let stream = match self.format {
            FORMAT_RAW => Stream::new_raw_decoder(&self.filter_chain()?),
            FORMAT_ALONE => Stream::new_lzma_decoder(MAX_MEMORY.into()),
            _ => Stream::new_auto_decoder(MAX_MEMORY.into(), CONCATENATED),
        };
        Ok(XzDecoder::new_stream(data, stream.map_err(Error::invalid)?))
    }

    /// The filters of a raw stream, which has no header to name them.
    fn filter_chain(&self) -> Result<Filters> {
        let mut chain = Filters::new();
        let Some(filters) = &self.filters else {
            return Err(Error::invalid("the raw format needs filters"));
        };
        for filter in filters {
            match filter["id"].as_u64() {
                Some(FILTER_LZMA1) => chain.lzma1(&lzma_options(filter)?),
                Some(FILTER_LZMA2) => chain.lzma2(&lzma_options(filter)?),
                Some(FILTER_DELTA) => {
                    let distance =
                        check_range("dist", filter["dist"].as_u64().unwrap_or(1), 1..=256)?;
                    chain.delta_properties(&[(distance - 1) as u8]).map_err(Error::invalid)?
                }
                Some(FILTER_X86) if filter["start_offset"].as_u64().unwrap_or(0) == 0 => {
                    chain.x86()
                }
                _ => {
                    return Err(Error::unsupported(format!(
                        "the filter {filter} is not supported"
                    )));
                }
            };
        }
        Ok(chain)
    }
}

/// The options of an LZMA1 or LZMA2 filter: its preset, changed by whatever else it sets.
fn lzma_options(filter: &Value) -> Result<LzmaOptions> {
    let number = |key: &str| filter[key].as_u64().map(|value| value.min(u32::MAX.into()) as u32);
    let preset = number("preset").unwrap_or(DEFAULT_PRESET);
    let mut options = LzmaOptions::new_preset(preset).map_err(Error::invalid)?;
    check_range("dict_size", number("dict_size").unwrap_or(0), 0..=MAX_MEMORY)?;
    type Setter = fn(&mut LzmaOptions, u32) -> &mut LzmaOptions;
    let setters: [(&str, Setter); 6] = [
        ("dict_size", LzmaOptions::dict_size),
        ("lc", LzmaOptions::literal_context_bits),
        ("lp", LzmaOptions::literal_position_bits),
        ("pb", LzmaOptions::position_bits),
        ("nice_len", LzmaOptions::nice_len),
        ("depth", LzmaOptions::depth),
    ];
    for (key, set) in setters {
        if let Some(value) = number(key) {
            set(&mut options, value);
        }
    }
    Ok(options)
}

impl Codec for Lzma {
    described_as!("lzma");
    decodes_as_stream!();

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        let check = match self.check {
            CHECK_NONE => Check::None,
            CHECK_CRC32 => Check::Crc32,
            DEFAULT_CHECK | CHECK_CRC64 => Check::Crc64,
            CHECK_SHA256 => Check::Sha256,
            other => return Err(Error::invalid(format!("there is no check {other}"))),
        };
        let preset = self.preset.unwrap_or(DEFAULT_PRESET);
        let stream = match check_range("format", self.format, FORMAT_XZ..=FORMAT_RAW)? {
            FORMAT_RAW => Stream::new_raw_encoder(&self.filter_chain()?),
            // numcodecs would write such a chunk, but could not read it.
            _ if self.filters.is_some() => {
                return Err(Error::invalid("filters go only with the raw format, 3"));
            }
            FORMAT_ALONE => {
                LzmaOptions::new_preset(preset).and_then(|o| Stream::new_lzma_encoder(&o))
            }
            _ => Stream::new_easy_encoder(preset, check),
        };
        read_all(XzEncoder::new_stream(buffer.data(), stream.map_err(Error::invalid)?))
    }
}
