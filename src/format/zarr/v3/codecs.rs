//! The `codecs` of `zarr.json`, as the shards and the pipeline that both versions are read with.
//!
//! The list has codecs from array to array, then one serializer that turns the array into bytes,
//! and then codecs from bytes to bytes. Most become the codec of numcodecs that gives the same
//! bytes. The others only say where elements lie: `transpose` becomes the order of a chunk's axes,
//! and `sharding_indexed`, a serializer with a list of its own, becomes a level of shards.

use std::sync::Arc;

use serde_json::{Value, json};

use super::extension::Extension;
use crate::base::{Error, Result};
use crate::format::zarr::codec::{ByteSwap, Codec, find_codec, is_known, is_registered};
use crate::format::zarr::coding::ChunkCoding;
use crate::format::zarr::pipeline::Pipeline;
use crate::format::zarr::shard::Sharding;
use crate::tensor::{DType, Order, TensorInfo, shape_text, sizes_from_json, strides};

pub(super) const NUMCODECS_PREFIX: &str = "numcodecs.";
pub(super) const SHARDING: &str = "sharding_indexed";
/// Blosc's ways to shuffle, by the numbers that numcodecs has for them.
pub(super) const SHUFFLES: [&str; 3] = ["noshuffle", "shuffle", "bitshuffle"];
/// Filters that treat each element by itself, so that the order of the axes is nothing to them.
pub(super) const ELEMENTWISE: [&str; 4] = ["astype", "bitround", "fixedscaleoffset", "quantize"];
const SERIALIZERS: [&str; 4] = ["bytes", "vlen-utf8", "vlen-bytes", SHARDING];
/// An index must have a fixed size, so these are the only codecs that may follow its serializer.
const CHECKSUMS: [&str; 4] = ["crc32c", "crc32", "adler32", "fletcher32"];

/// The levels of shards in a file of this type and shape, and the coding of the chunks in them.
pub(super) fn parse(codecs: &Value, file: TensorInfo) -> Result<(Vec<Sharding>, ChunkCoding)> {
    let mut shards = Vec::new();
    let mut axes: Vec<usize> = (0..file.shape().len()).collect();
    let (mut codecs, mut info) = (codecs, file);
    loop {
        let chain = Chain::parse(codecs, axes)?;
        if chain.serializer.name != SHARDING {
            return Ok((shards, chain.into_coding(info)?));
        }
        let (sharding, inner) = chain.to_sharding(info)?;
        shards.push(sharding);
        (codecs, info, axes) = (&chain.serializer.configuration["codecs"], inner, chain.axes);
    }
}

/// One list of codecs, cut at its serializer.
struct Chain<'a> {
    /// The array's axes in the order in which the serializer sees them.
    axes: Vec<usize>,
    /// The codecs from array to array, other than `transpose`.
    filters: Vec<Arc<dyn Codec>>,
    serializer: Extension<'a>,
    /// The codecs from bytes to bytes.
    compressors: Vec<Arc<dyn Codec>>,
}

impl<'a> Chain<'a> {
    /// `axes` is the order that the lists around this one have given to the array's axes.
    fn parse(codecs: &'a Value, mut axes: Vec<usize>) -> Result<Self> {
        let misplaced = |codec: Extension<'_>| {
            Error::corrupt(format!("the codec {} is out of place in its list", codec.name))
        };
        let mut filters = Vec::new();
        let mut serializer = None;
        let mut compressors = Vec::new();
        for json in codecs.as_array().into_iter().flatten() {
            let codec = Extension::parse(json, "codec")?;
            let is_serializer = SERIALIZERS.contains(&codec.name);
            if serializer.is_some() {
                if is_serializer || codec.name == "transpose" {
                    return Err(misplaced(codec));
                }
                compressors.push(find(codec)?);
            } else if is_serializer {
                serializer = Some(codec);
            } else if codec.name == "transpose" {
                axes = transpose(&axes, codec, &filters)?;
            } else if matches!(codec.name, "zstd" | "gzip" | "blosc" | "crc32c") {
                return Err(misplaced(codec));
            } else {
                filters.push(find(codec)?);
            }
        }
        let Some(serializer) = serializer else {
            let why = format!("none of the codecs {codecs} turns the array into bytes");
            return Err(Error::corrupt(why));
        };
        Ok(Self { axes, filters, serializer, compressors })
    }

    fn into_coding(self, chunk: TensorInfo) -> Result<ChunkCoding> {
        let mut dtype = chunk.dtype().clone();
        for filter in &self.filters {
            dtype = filtered_type(filter.as_ref(), dtype)?;
        }
        if dtype.is_variable() == (self.serializer.name == "bytes") {
            let why = format!("the codec {} cannot store the type {dtype}", self.serializer.name);
            return Err(Error::corrupt(why));
        }
        let mut pipeline = Pipeline { filters: self.filters, compressor: None };
        let endian = &self.serializer.configuration["endian"];
        if dtype.is_variable() {
            pipeline.filters.push(find_codec(&json!({"id": self.serializer.name}))?);
        } else if endian == "big" {
            pipeline.filters.push(Arc::new(ByteSwap::new(dtype)));
        } else if endian != "little" && !endian.is_null() {
            return Err(self.serializer.wrong("endian"));
        }
        pipeline.filters.extend(self.compressors);
        pipeline.compressor = pipeline.filters.pop_if(|last| is_compressor(last.id()));
        pipeline.check(chunk.dtype())?;
        Ok(ChunkCoding::transposed(chunk, self.axes, pipeline))
    }

    /// The level of shards of this type and shape, and the type and shape of what they hold.
    fn to_sharding(&self, shard: TensorInfo) -> Result<(Sharding, TensorInfo)> {
        let codec = self.serializer;
        if let Some(filter) = self.filters.first() {
            let why = format!("the codec {} is supported only inside {SHARDING}", filter.id());
            return Err(Error::unsupported(why));
        }
        // The inner shape and the index have the axes as the serializer sees them.
        let given = sizes_from_json(&codec.configuration["chunk_shape"])?;
        let seen: Vec<_> = self.axes.iter().map(|axis| shard.shape()[*axis]).collect();
        if given.len() != seen.len() || seen.iter().zip(&given).any(|(a, b)| !a.is_multiple_of(*b))
        {
            let in_shard = format!("in a shard of {}", shape_text(&seen));
            return Err(codec.wrong("chunk_shape").during(in_shard));
        }
        let mut index_shape: Vec<_> = seen.iter().zip(&given).map(|(a, b)| a / b.max(&1)).collect();
        let index_strides = strides(&index_shape, Order::C);
        let (mut inner, mut counts, mut strides) = (given.clone(), given.clone(), given.clone());
        for (position, &axis) in self.axes.iter().enumerate() {
            inner[axis] = given[position];
            counts[axis] = index_shape[position];
            strides[axis] = index_strides[position];
        }
        index_shape.push(2);

        let location = &codec.configuration["index_location"];
        if location != "start" && location != "end" && !location.is_null() {
            return Err(codec.wrong("index_location"));
        }
        let outer = Pipeline { filters: self.compressors.clone(), compressor: None };
        let inner = TensorInfo::new(shard.dtype().clone(), inner)?;
        let sharding = Sharding {
            info: shard,
            counts,
            strides,
            index: index_coding(codec, index_shape)?,
            is_index_first: location == "start",
            outer: if outer.filters.is_empty() { None } else { Some(outer) },
        };
        Ok((sharding, inner))
    }
}

fn is_compressor(id: &str) -> bool {
    matches!(id, "blosc" | "zstd" | "gzip" | "zlib" | "bz2" | "lz4" | "lzma")
}

fn index_coding(sharding: Extension<'_>, shape: Vec<usize>) -> Result<ChunkCoding> {
    let chain = Chain::parse(&sharding.configuration["index_codecs"], (0..shape.len()).collect())?;
    let has_fixed_size = chain.filters.is_empty()
        && chain.serializer.name == "bytes"
        && chain.compressors.iter().all(|codec| CHECKSUMS.contains(&codec.id()));
    if !has_fixed_size {
        return Err(sharding.wrong("index_codecs"));
    }
    chain.into_coding(TensorInfo::new(DType::U64, shape)?)
}

/// The order of the axes after one more `transpose`, which follows these filters.
fn transpose(axes: &[usize], codec: Extension<'_>, after: &[Arc<dyn Codec>]) -> Result<Vec<usize>> {
    if let Some(filter) = after.iter().find(|filter| !ELEMENTWISE.contains(&filter.id())) {
        let why = format!("the codec transpose is supported only before {}", filter.id());
        return Err(Error::unsupported(why));
    }
    let order = sizes_from_json(&codec.configuration["order"]).map_err(|_| codec.wrong("order"))?;
    if order.len() != axes.len() || !(0..axes.len()).all(|axis| order.contains(&axis)) {
        return Err(codec.wrong("order"));
    }
    Ok(order.iter().map(|position| axes[*position]).collect())
}

/// The type that a filter makes of `dtype`.
pub(super) fn filtered_type(filter: &dyn Codec, dtype: DType) -> Result<DType> {
    if filter.id() == "packbits" {
        return Ok(DType::U8);
    }
    let config: Value = serde_json::from_str(&filter.config()).map_err(Error::invalid)?;
    let mut made = dtype;
    for option in ["dtype", "decode_dtype", "astype", "encode_dtype"] {
        if let Some(Ok(named)) = config[option].as_str().map(str::parse::<DType>) {
            made = named;
        }
        // Whether it, or the serializer, would then swap the bytes is not laid down.
        if made.is_big_endian() {
            let why = format!("in Zarr v3, the codec {} cannot have the type {made}", filter.id());
            return Err(Error::unsupported(why));
        }
    }
    Ok(made)
}

/// The codec of numcodecs that does what this one does.
fn find(codec: Extension<'_>) -> Result<Arc<dyn Codec>> {
    let id = match codec.name.strip_prefix(NUMCODECS_PREFIX) {
        Some(id) if is_known(id) => id,
        None if matches!(codec.name, "zstd" | "gzip" | "blosc" | "crc32c") => codec.name,
        // Other names that numcodecs also has, such as `packbits`, stand for other bytes here.
        None if is_registered(codec.name) => codec.name,
        _ => return Err(codec.unknown()),
    };
    let mut config = codec.configuration.clone();
    config["id"] = id.into();
    if codec.name == "blosc"
        && let Some(name) = codec.configuration["shuffle"].as_str()
    {
        let number = SHUFFLES.iter().position(|known| *known == name);
        config["shuffle"] = number.ok_or_else(|| codec.wrong("shuffle"))?.into();
    }
    find_codec(&config)
}
