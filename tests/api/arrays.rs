//! Tensors, array formats, codecs and parameters.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::Arc;

use reelset::bytes::Bytes;
use reelset::feature::Array;
use reelset::format::msgpack::{self, Layout, Value};
use reelset::format::zarr::{self, Codec, Pipeline, codec_from_config};
use reelset::format::{ArrayFile, Format, SaveOptions, npy, npz};
use reelset::ndarray::{Array2, ShapeBuilder, array, s};
use reelset::{
    Blob, Context, DType, ErrorKind, Example, Feature, FeatureType, Limit, Limits, Order,
    ParameterConfig, Parameters, Result, Tensor, TensorInfo,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

const NUMBERS: [&str; 8] = ["|b1", "|i1", ">u2", "<i4", "<u8", "<f2", ">f8", "<c8"];
const OTHERS: [&str; 6] = [
    ">c16",
    "|S3",
    "|V2",
    ">M8[15m]",
    "<m8",
    r#"[["a", ">i2", [2]], ["", "|V3"], ["né", [["b", "<f4"], ["", "|V1"]], [1, 2]]]"#,
];

fn random_tensor(rng: &mut fastrand::Rng, dtype: &str) -> Tensor {
    let dtype: DType = dtype.parse().unwrap();
    let shape: Vec<usize> = (0..rng.usize(..4)).map(|_| rng.usize(..6)).collect();
    let len = shape.iter().product::<usize>() * dtype.item_size().unwrap();
    let data: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
    let order = if rng.bool() { Order::C } else { Order::Fortran };
    Tensor::from_bytes(TensorInfo::new(dtype, shape).unwrap(), order, data).unwrap()
}

fn written(file: &ArrayFile, format: Format, options: &SaveOptions) -> Blob {
    let mut out = Cursor::new(Vec::new());
    file.write(&mut out, format, options).unwrap();
    out.into_inner().into()
}

#[test]
fn random_tensors_come_back_from_every_format_whole_and_in_slices() {
    let mut rng = fastrand::Rng::with_seed(1);
    for format in [Format::Npy, Format::Npz, Format::Msgpack, Format::Zarr, Format::Safetensors] {
        let more = if format == Format::Safetensors { &["bfloat16"][..] } else { &OTHERS };
        for dtype in NUMBERS.iter().chain(more).cycle().take(150) {
            let tensor = random_tensor(&mut rng, dtype);
            let grid = zarr::Options::new()
                .with_chunks([rng.usize(1..5), rng.usize(1..5)])
                .with_order(if rng.bool() { Order::C } else { Order::Fortran });
            let options = SaveOptions::new();
            let options = if format == Format::Zarr { options.with_zarr(grid) } else { options };
            let blob = written(&tensor.clone().into(), format, &options);
            assert_eq!(Format::detect(&blob, &Context::new()).unwrap(), Some(format));
            let file = ArrayFile::from_blob(blob, &Context::new()).unwrap();
            assert_eq!(file.get("arr_0").unwrap(), tensor, "{format}");
            if let Some(&len) = tensor.shape().first() {
                let start = rng.usize(..=len);
                let rows = start..rng.usize(start..=len);
                let part = file.get_rows("arr_0", rows.clone()).unwrap();
                assert_eq!(part, tensor.slice(rows).unwrap(), "{format}");
                let outside = file.get_rows("arr_0", 0..len + 1).unwrap_err();
                assert_eq!(outside.kind(), ErrorKind::OutOfRange);
            }
        }
    }
}

#[test]
fn a_view_borrows_where_alignment_and_byte_order_allow() {
    let values = Array2::from_shape_vec((2, 3).f(), vec![1u32, 2, 3, 4, 5, 6]).unwrap();
    let (expected, address) = (values.clone().into_dyn(), values.as_ptr());
    let tensor = Tensor::try_from(values).unwrap();
    assert_eq!((tensor.order(), tensor.view::<u32>().unwrap().as_ptr()), (Order::Fortran, address));
    assert_eq!(tensor.to_vec::<u32>().unwrap(), [1, 3, 5, 2, 4, 6]);
    assert!(tensor.view::<i32>().is_err());

    let shifted = Bytes::from([&[0], tensor.data()].concat()).slice(1..);
    let misaligned = Tensor::from_bytes(tensor.info().clone(), Order::Fortran, shifted).unwrap();
    for copied in [misaligned, tensor.cast(&">u4".parse().unwrap()).unwrap()] {
        assert!(copied.view::<u32>().unwrap().is_owned());
        assert_eq!(copied.view::<u32>().unwrap(), expected);
    }

    let file = npy::to_bytes(&tensor).unwrap();
    let read = npy::read(&file.clone().into(), &Limits::default()).unwrap();
    assert!(file.as_ptr_range().contains(&read.data().as_ptr()));
    let lower_half = Tensor::try_from(array![[1u8, 2], [3, 4]].slice_move(s![1.., ..])).unwrap();
    assert_eq!(lower_half.data(), [3, 4]);
}

#[test]
fn records_and_strings_can_be_taken_apart() {
    let dtype: DType = r#"[["tag", "|S2"], ["", "|V1"], ["xy", ">u2", [2]]]"#.parse().unwrap();
    assert_eq!(dtype.to_string().parse::<DType>().unwrap(), dtype);
    let info = TensorInfo::new(dtype, [2]).unwrap();
    let records =
        Tensor::from_bytes(info, Order::C, &b"a\0?\0\x01\0\x02bc?\x01\0\0\x04"[..]).unwrap();
    assert_eq!(records.field("xy").unwrap().to_vec::<u16>().unwrap(), [1, 2, 256, 4]);
    assert_eq!(records.field("tag").unwrap().to_byte_strings().unwrap(), ["a", "bc"]);
    assert_eq!(records.field("z").unwrap_err().kind(), ErrorKind::NotFound);

    let words = Tensor::from_strings([2], ["猫🐈", ""]).unwrap();
    assert_eq!(words.cast(&">U2".parse().unwrap()).unwrap().to_strings().unwrap(), ["猫🐈", ""]);
    assert!(words.cast(&"<U1".parse().unwrap()).is_err());
}

#[test]
fn a_cast_rounds_once() {
    // Just past the middle of two halves, but exactly on it once it has been rounded to an f32.
    let cases = [(DType::F16, 11, 0x3c01u16), (DType::BF16, 8, 0x3f81)];
    for (dtype, bits, expected) in cases {
        let value = Tensor::scalar(1.0 + 0.5f64.powi(bits) + 0.5f64.powi(40));
        assert_eq!(value.cast(&dtype).unwrap().data(), expected.to_le_bytes());
    }
    assert_eq!(Tensor::scalar(u64::MAX).cast(&DType::I8).unwrap(), Tensor::scalar(-1i8));
    assert_eq!(Tensor::scalar(-2.7f32).cast(&DType::I64).unwrap(), Tensor::scalar(-2i64));
    assert!(Tensor::scalar(1u8).cast(&DType::C64).unwrap().cast(&DType::F32).is_err());
}

#[test]
fn serde_and_documents_agree_on_msgpack() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Episode {
        steps: Vec<BTreeMap<String, Option<Tensor>>>,
        rest: Value,
    }
    let mut rng = fastrand::Rng::with_seed(2);
    let mut step =
        |dtype: &&str| BTreeMap::from([("x".into(), Some(random_tensor(&mut rng, dtype)))]);
    let lookalike = [("nd", Value::Bool(true)), ("data", Value::Text("x".into()))];
    let episode = Episode {
        steps: NUMBERS.iter().chain(&OTHERS).map(&mut step).collect(),
        rest: Value::List(vec![
            Value::Extension(-1, Bytes::from_static(b"abcd")),
            Value::Map(lookalike.map(|(key, value)| (Value::Text(key.into()), value)).into()),
            Value::Scalar(Tensor::scalar(3i16)),
            Value::Complex(-1.5e-9, f64::INFINITY),
            Value::UInt(u64::MAX),
            Value::F32(0.5),
            Value::Nil,
        ]),
    };
    let bytes = msgpack::to_vec(&episode).unwrap();
    assert_eq!(msgpack::from_slice::<Episode>(&bytes).unwrap(), episode);
    let document = msgpack::read(&bytes.clone().into(), &Limits::default()).unwrap();
    assert_eq!(document.get("rest"), Some(&episode.rest));

    for layout in [Layout::Current, Layout::Legacy] {
        let mut again = Vec::new();
        msgpack::write(&mut again, &document, layout).unwrap();
        assert_eq!(again == bytes, layout == Layout::Current);
        assert_eq!(again.windows(4).any(|key| key == b"kind"), layout == Layout::Current);
        assert_eq!(msgpack::from_slice::<Episode>(&again).unwrap(), episode);
    }
    assert!(msgpack::from_slice::<Value>(&[0x91; 100_000]).is_err());
}

/// Appends its byte, and checks that it is still the last.
#[derive(Debug)]
struct Stamp(u8);

impl Codec for Stamp {
    fn id(&self) -> &str {
        "stamp"
    }

    fn config(&self) -> String {
        json!({"id": "stamp", "byte": self.0}).to_string()
    }

    fn from_config(config: &str) -> Result<Self> {
        let config: serde_json::Value = serde_json::from_str(config).unwrap();
        Ok(Self(config["byte"].as_u64().unwrap() as u8))
    }

    fn encode(&self, buffer: Tensor) -> Result<Tensor> {
        Ok(Bytes::from([buffer.data(), &[self.0]].concat()).into())
    }

    fn decode(&self, buffer: Tensor, _: usize) -> Result<Tensor> {
        assert_eq!(buffer.data().last(), Some(&self.0));
        buffer.slice(0..buffer.len() - 1)
    }
}

#[test]
fn filters_run_in_order_and_then_the_compressor() {
    let pipeline = Pipeline::new().with_compressor(Arc::new(Stamp(3)));
    let pipeline = pipeline.with_filter(Arc::new(Stamp(1))).with_filter(Arc::new(Stamp(2)));
    let chunk = Tensor::scalar(9u8);
    let stored = pipeline.encode(&chunk).unwrap();
    assert_eq!(stored[..], [9, 1, 2, 3]);
    assert_eq!(pipeline.decode(stored, chunk.info(), &Limits::default()).unwrap(), chunk);

    let words = Tensor::from_strings([1], ["a"]).unwrap();
    let decoded = pipeline.decode(Bytes::new(), words.info(), &Limits::default());
    for error in [pipeline.encode(&words).unwrap_err(), decoded.unwrap_err()] {
        assert!(error.to_string().contains("object codec"), "{error}");
    }

    zarr::register_codec::<Stamp>("stamp").unwrap();
    let feature =
        Array::new().with_zarr(zarr::Options::new().with_filter(&Stamp(7).config()).unwrap());
    let cell = feature.encode_example(Example::Value(words.clone())).unwrap();
    assert_eq!(Array::new().decode_example(&cell, &Context::new()).unwrap(), words);
}

#[test]
fn every_decoder_keeps_to_the_size_that_it_may_produce() {
    let compressors = ["blosc", "zstd", "zlib", "gzip", "bz2", "lz4", "lzma", "packbits"];
    let narrow = json!({"id": "delta", "dtype": "<i8", "astype": "|i1"});
    for config in compressors.map(|id| json!({"id": id})).into_iter().chain([narrow]) {
        let codec = codec_from_config(&config.to_string()).unwrap();
        assert_eq!(codec_from_config(&codec.config()).unwrap().config(), codec.config());
        let encoded = codec.encode(Bytes::from(vec![0; 4096]).into()).unwrap();
        assert_eq!(codec.decode(encoded.clone(), 4096).unwrap().data(), [0; 4096]);
        assert!(codec.decode(encoded.clone(), 4095).is_err(), "{config}");
        for len in [4088, 4096, 4104] {
            let mut out = vec![1; len];
            let is_filled =
                codec.decode_into(encoded.clone(), &mut out).is_ok() && !out.contains(&1);
            assert_eq!(is_filled, len == 4096, "{config}");
        }
    }
}

#[test]
fn the_size_limit_is_on_what_is_read() {
    let file = ArrayFile::from(Tensor::from_vec([1000, 10], vec![1u8; 10_000]).unwrap());
    let context = Context::new().with_limits(Limits::default().with(Limit::InflatedBytes, 9000));
    let chunked = SaveOptions::new().with_zarr(zarr::Options::new().with_chunks([10]));
    let plain = [Format::Npy, Format::Npz, Format::Msgpack, Format::Safetensors];
    let plain = plain.map(|format| written(&file, format, &SaveOptions::new()));
    for blob in plain.into_iter().chain([written(&file, Format::Zarr, &chunked)]) {
        let limited = ArrayFile::from_blob(blob, &context).unwrap();
        assert_eq!(limited.get("arr_0").unwrap_err().kind(), ErrorKind::Limit);
        assert_eq!(limited.get_rows("arr_0", 5..25).unwrap().shape(), [20, 10]);
    }
}

#[test]
fn a_config_reads_packed_dims_and_keeps_what_it_does_not_know() {
    let config =
        ParameterConfig::from_protobuf(b"\x4a\x02\x02\x03\xf8\x07\x05\x10\x06\x0a\x01w").unwrap();
    assert_eq!((config.name(), config.shape()), ("w", &[2, 3][..]));
    let config: ParameterConfig = serde_json::from_value(json!(config)).unwrap();
    assert_eq!(config.to_protobuf(), b"\x0a\x01w\x10\x06\x48\x02\x48\x03\xf8\x07\x05");
}

#[test]
fn an_npz_that_was_not_finished_does_not_look_whole() {
    let mut out = Cursor::new(Vec::new());
    npz::Writer::new(&mut out).append(&Tensor::scalar(1u8)).unwrap();
    let error = ArrayFile::from_blob(out.into_inner().into(), &Context::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
}

#[test]
fn a_bare_cell_is_known_by_content() {
    let tensor = Tensor::from_vec([1], vec![1f32]).unwrap();
    let named = ArrayFile::from_tensors([("w", tensor.clone())]).unwrap();
    let detect = |blob: Blob| FeatureType::detect(&blob, &Context::new()).unwrap();
    for format in [Format::Npz, Format::Msgpack, Format::Zarr, Format::Safetensors] {
        let kind = |file: &ArrayFile| detect(written(file, format, &SaveOptions::new()));
        assert_eq!(kind(&tensor.clone().into()), Some(Array::new().into()));
        assert_eq!(kind(&named), Some(Parameters::new().into()));
    }
    assert_eq!(detect(b"\x93 not an array".to_vec().into()), None);
}

#[test]
fn strings_of_no_width_count_against_the_limit() {
    let header = "{'descr': '|S0', 'fortran_order': False, 'shape': (8589934592,)}\n";
    let file = [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    let strings =
        npy::read(&file.into(), &Limits::default()).and_then(|tensor| tensor.to_byte_strings());
    assert_eq!(strings.unwrap_err().kind(), ErrorKind::Limit);
}
