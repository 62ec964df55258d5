//! Features as a Rust user meets them.

use std::sync::Arc;

use reelset::arrow::array::{Array, BinaryArray, Int32Array, RecordBatch, StringArray};
use reelset::arrow::datatypes::DataType;
use reelset::bytes::Bytes;
use reelset::ndarray::Array3;
use reelset::serde::{Deserialize, Serialize};
use reelset::{
    Blob, Cell, Context, ErrorKind, Example, Feature, FeatureType, Features, Image, Pixels, Result,
    Video,
};

const CLIP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/clips/pattern/counter.mp4");

/// A user's feature, with an option whose name the declaration uses too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(crate = "reelset::serde")]
struct Raw {
    r#type: String,
}

impl Feature for Raw {
    const NAME: &'static str = "Raw";
    type Input = Bytes;
    type Output = Bytes;

    fn to_file(&self, value: Bytes) -> Result<Bytes> {
        Ok(value)
    }

    fn open_file(&self, file: Blob, _: &Context) -> Result<Bytes> {
        file.read_all()
    }
}

fn content(cell: &Cell) -> Option<Bytes> {
    cell.bytes().map(|bytes| bytes.read_all().unwrap())
}

/// What every feature must do with one of its files.
fn check_feature<F: Feature + PartialEq>(feature: F, file: &[u8]) {
    let (folder, context) = (tempfile::tempdir().unwrap(), Context::new());
    let path = folder.path().join("file.bin").to_str().unwrap().to_owned();
    std::fs::write(&path, file).unwrap();

    let linked = feature.cast_storage(&StringArray::from(vec![Some(&*path), None])).unwrap();
    assert_eq!(linked[0].data_type(), &feature.storage_type());
    let embedded = feature.embed_storage(&linked[0], &context).unwrap();
    let cell = Cell::from_arrow(&embedded[0], 0).unwrap().unwrap();
    assert_eq!((content(&cell).as_deref(), cell.path()), (Some(file), Some("file.bin")));
    assert!(Cell::from_arrow(&embedded[0], 1).unwrap().is_none());
    assert!(feature.decode_example(&cell, &context).is_ok());
    assert!(feature.decode_example(&Cell::link(&path), &context).is_ok());

    let pair = |bytes: &[u8]| Cell::new(Some(bytes.to_vec().into()), Some(path.clone())).unwrap();
    assert_eq!(content(&feature.encode_example(pair(file).into()).unwrap()), None);
    let other: Vec<u8> = file.iter().map(|byte| !byte).collect();
    assert_eq!(content(&feature.encode_example(pair(&other).into()).unwrap()).unwrap(), other);

    let refusal = feature.cast_storage(&Int32Array::from(vec![1])).unwrap_err().to_string();
    assert!(refusal.contains("int32") && refusal.contains(F::NAME), "{refusal}");

    let features = Features::new().with("one", feature.clone());
    let features = features.with("many", FeatureType::list(feature.clone()));
    let by_schema = Features::from_arrow_schema(&features.arrow_schema()).unwrap();
    for read in [by_schema, Features::from_yaml(&features.to_yaml().unwrap()).unwrap()] {
        assert_eq!(read, features);
        assert_eq!(read.get("one").unwrap().downcast::<F>().as_ref(), Some(&feature));
    }
}

fn png() -> Bytes {
    Image::new().to_file(Array3::<u8>::zeros((2, 3, 3)).into()).unwrap()
}

#[test]
fn every_feature_keeps_the_contract() {
    check_feature(Raw { r#type: "x".into() }, b"anything");
    check_feature(Image::new().with_id("mask"), &png());
    #[cfg(feature = "video")]
    check_feature(Video::new().with_stream_index(0), &std::fs::read(CLIP).unwrap());
}

#[test]
fn deep_images_round_trip() {
    let pixels = Pixels::from(Array3::from_shape_fn((3, 5, 1), |(y, x, _)| (y * 9001 + x) as u16));
    let cell = Image::new().encode_example(Example::Value(pixels.clone())).unwrap();
    assert_eq!(Image::new().decode_example(&cell, &Context::new()).unwrap(), pixels);
}

#[test]
fn a_feature_that_does_not_decode_says_how_to_and_flattens() {
    let video = Video::new().with_decode(false);
    let Err(error) = video.decode_example(&Cell::link(CLIP), &Context::new()) else { panic!() };
    assert!(error.to_string().contains("decode=True"), "{error}");
    let fields = Features::new().with("bytes", DataType::Binary).with("path", DataType::Utf8);
    assert_eq!(video.flatten(), fields.into());
    assert_eq!(Cell::new(None, None).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_file_is_known_by_its_content() {
    let detect = |file: Blob| FeatureType::detect(&file, &Context::new()).unwrap();
    assert_eq!(detect(Blob::from_file(CLIP).unwrap()), Some(Video::new().into()));
    assert_eq!(detect(png().into()), Some(Image::new().into()));
    assert_eq!(detect(b"a caption".to_vec().into()), None);
}

#[test]
fn embedding_from_outside_a_dataset_needs_leave() {
    let root = tempfile::tempdir().unwrap();
    let context = Context::new().with_root(root.path().to_str().unwrap()).unwrap();
    let paths = Arc::new(StringArray::from(vec![None, Some(CLIP)]));
    let batch = RecordBatch::try_from_iter([("clip", paths as _)]).unwrap();
    let features = Features::new().with("clip", Video::new());

    let error = features.embed_batch(&batch, &context).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    assert_eq!((error.row(), error.column()), (Some(1), Some("clip")));
    let embedded = features.embed_batch(&batch, &context.allow(env!("CARGO_MANIFEST_DIR")));
    let cell = Cell::from_arrow(embedded.unwrap()[0].column(0), 1).unwrap().unwrap();
    assert_eq!(content(&cell).unwrap(), std::fs::read(CLIP).unwrap());
}

#[test]
fn a_cell_lends_the_bytes_of_its_column() {
    let column = BinaryArray::from(vec![&b"first"[..], b"second"]);
    let cell = Cell::from_arrow(&column, 1).unwrap().unwrap();
    assert_eq!(content(&cell).unwrap().as_ptr(), column.value(1).as_ptr());
    assert_eq!(Cell::from_arrow(&column, 2).unwrap_err().kind(), ErrorKind::OutOfRange);
}
