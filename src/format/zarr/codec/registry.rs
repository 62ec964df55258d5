//! Codecs by id: the built-in ones, and those that users add.
//!
//! An id leads to a factory, which makes a codec from the text of its config. A registered factory
//! wins over a built-in one. No factory runs under the registry's lock, since it may be a user's
//! code.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Codec, bits, blosc, checksum, delta, lossy, lz4, lzma, stream, strings};
use crate::base::{Error, Result, lock};
use crate::tensor::pickle_refusal;

type CodecFactory = Arc<dyn Fn(&str) -> Result<Arc<dyn Codec>> + Send + Sync>;
type BuiltInFactory = fn(&str) -> Result<Arc<dyn Codec>>;

static REGISTERED: Mutex<BTreeMap<String, CodecFactory>> = Mutex::new(BTreeMap::new());

fn make<C: Codec + 'static>(config: &str) -> Result<Arc<dyn Codec>> {
    Ok(Arc::new(C::from_config(config)?))
}

fn built_in(id: &str) -> Option<BuiltInFactory> {
    Some(match id {
        "blosc" => make::<blosc::Blosc>,
        "zstd" => make::<stream::Zstd>,
        "zlib" | "gzip" | "bz2" => make::<stream::LeveledStream>,
        "lz4" => make::<lz4::Lz4>,
        "lzma" => make::<lzma::Lzma>,
        "delta" => make::<delta::Delta>,
        "fixedscaleoffset" => make::<lossy::FixedScaleOffset>,
        "quantize" => make::<lossy::Quantize>,
        "astype" => make::<lossy::AsType>,
        "bitround" => make::<bits::BitRound>,
        "packbits" => make::<bits::PackBits>,
        "shuffle" => make::<bits::Shuffle>,
        "crc32" | "adler32" | "crc32c" | "fletcher32" => make::<checksum::Checksum>,
        "categorize" => make::<strings::Categorize>,
        "vlen-utf8" | "vlen-bytes" => make::<strings::VariableLength>,
        _ => return None,
    })
}

/// Makes a codec known to the whole process under `id`, in place of any that had that id.
///
/// The id `pickle` is refused: reading a file must never run it.
pub fn register_codec<C: Codec + 'static>(id: &str) -> Result<()> {
    register_with(id, make::<C>)
}

/// [`register_codec`] for codecs that have no Rust type of their own.
pub fn register_with(
    id: &str,
    make: impl Fn(&str) -> Result<Arc<dyn Codec>> + Send + Sync + 'static,
) -> Result<()> {
    if id == "pickle" {
        return Err(Error::denied(
            "the pickle codec cannot be registered: it would run a file's code",
        ));
    }
    let replaced = lock(&REGISTERED).insert(id.to_owned(), Arc::new(make));
    // Dropped only now that the lock is free, since it may hold anything.
    drop(replaced);
    Ok(())
}

/// The codec that a config such as `{"id": "zstd", "level": 3}` describes.
pub fn codec_from_config(config: &str) -> Result<Arc<dyn Codec>> {
    find_codec(&parse_config(config)?)
}

pub(in crate::format::zarr) fn parse_config(text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|why| Error::invalid(format!("{text:?} is not JSON: {why}")))
}

pub(in crate::format::zarr) fn find_codec(config: &Value) -> Result<Arc<dyn Codec>> {
    let Some(id) = config["id"].as_str() else {
        return Err(Error::invalid(format!("the codec config {config} has no \"id\"")));
    };
    let registered = lock(&REGISTERED).get(id).cloned();
    let made = if let Some(make) = registered {
        make(&config.to_string())
    } else if let Some(make) = built_in(id) {
        make(&config.to_string())
    } else if id == "pickle" {
        return Err(pickle_refusal());
    } else {
        return Err(Error::unsupported(format!("the codec {id:?} is unknown")));
    };
    made.map_err(|error| error.during(format_args!("the config of the codec {id}")))
}

/// Whether a user has added a codec of this id.
pub(in crate::format::zarr) fn is_registered(id: &str) -> bool {
    lock(&REGISTERED).contains_key(id)
}

/// Whether [`find_codec`] has a codec of this id, or a reason of its own to refuse it.
pub(in crate::format::zarr) fn is_known(id: &str) -> bool {
    is_registered(id) || built_in(id).is_some() || id == "pickle"
}

/// Refuses a misspelt option. Reading lets it pass, as it may come from a newer writer.
pub(in crate::format::zarr) fn check_options(config: &Value) -> Result<()> {
    let codec = find_codec(config)?;
    if is_registered(codec.id()) {
        return Ok(());
    }
    // A built-in codec writes back every option that it has understood.
    let known = parse_config(&codec.config())?;
    let Some(given) = config.as_object() else { return Ok(()) };
    for (key, value) in given {
        if known.get(key).is_none() && !value.is_null() {
            return Err(Error::invalid(format!("the codec {} has no option {key:?}", codec.id())));
        }
    }
    Ok(())
}
