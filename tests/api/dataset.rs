//! Writing and reading datasets.

use std::path::Path;
use std::sync::Arc;

use reelset::arrow::array::{Array, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use reelset::arrow::datatypes::{DataType, Int64Type};
use reelset::bytes::Bytes;
use reelset::{
    Blob, Cell, ClassLabel, Dataset, DatasetWriter, ErrorKind, FeatureType, Features, Image,
    OpenOptions, Source, Value, Video, WriteOptions,
};

fn features() -> Features {
    Features::new()
        .with("video", Video::new())
        .with("views", FeatureType::list(Video::new()))
        .with("label", ClassLabel::new(["cat", "dog"]).unwrap())
}

fn write(out: &Path, rows: impl IntoIterator<Item = Vec<(&'static str, Value)>>) -> Dataset {
    let mut writer =
        DatasetWriter::create(out, &features(), &WriteOptions::new().with_shard_size(1 << 20))
            .unwrap();
    rows.into_iter().for_each(|row| writer.write_row("train", row).unwrap());
    writer.finish().unwrap();
    Dataset::open(out).unwrap()
}

fn content(dataset: &Dataset, row: usize, column: &str, item: Option<usize>) -> Option<Bytes> {
    dataset.blob(row, column, item).unwrap().map(|blob| blob.read_all().unwrap())
}

/// Sizes on both sides of the size at which a cell gets its own page.
fn random_content(random: &mut fastrand::Rng) -> Option<Bytes> {
    let len = match random.u8(..5) {
        0 => return None,
        1 => random.usize(..3),
        2 => random.usize(..30_000),
        3 => random.usize(65_528..65_540),
        _ => random.usize(..200_000),
    };
    let mut content = vec![random.u8(..); len];
    random.fill(&mut content[..len.min(16)]);
    Some(content.into())
}

#[test]
fn any_cells_come_back_from_any_thread() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut contents =
            |count| (0..count).map(|_| random_content(&mut random)).collect::<Vec<_>>();
        let rows: Vec<_> = (0..80).map(|row| (contents(1).remove(0), contents(row % 4))).collect();
        let folder = tempfile::tempdir().unwrap();
        let values = rows
            .iter()
            .cloned()
            .map(|(video, views)| vec![("video", video.into()), ("views", views.into())]);
        let dataset = write(folder.path(), values);
        std::thread::scope(|scope| {
            for step in [1, 3, 7] {
                let (dataset, rows) = (dataset.clone(), &rows);
                scope.spawn(move || {
                    for row in (0..rows.len()).map(|place| place * step % rows.len()) {
                        assert!(
                            content(&dataset, row, "video", None) == rows[row].0,
                            "seed {seed}, row {row}"
                        );
                        for (item, view) in rows[row].1.iter().enumerate() {
                            assert!(
                                content(&dataset, row, "views", Some(item)) == *view,
                                "seed {seed}, row {row}"
                            );
                        }
                    }
                });
            }
        });
    }
}

/// Zeros that refuse to be read in large pieces, or past `sound` bytes.
#[derive(Debug)]
struct Trickle {
    sound: u64,
}

impl Source for Trickle {
    fn read_ranges(&self, ranges: &[std::ops::Range<u64>]) -> reelset::Result<Vec<Bytes>> {
        let read = |range: &std::ops::Range<u64>| {
            assert!(range.end - range.start <= 1 << 20, "the file is not streamed");
            match range.end <= self.sound {
                true => Ok(vec![0; (range.end - range.start) as usize].into()),
                false => Err(reelset::Error::new(ErrorKind::Io, "the disk failed")),
            }
        };
        ranges.iter().map(read).collect()
    }
}

#[test]
fn a_file_is_streamed_and_a_failed_copy_spoils_the_write() {
    let file = |sound| Value::from(Blob::from_source(Trickle { sound }, 5 << 20));
    let folder = tempfile::tempdir().unwrap();
    let dataset =
        write(&folder.path().join("sound"), [vec![("views", vec![file(u64::MAX)].into())]]);
    assert_eq!(dataset.blob(0, "views", Some(0)).unwrap().unwrap().len(), 5 << 20);

    let out = folder.path().join("failed");
    let mut writer = DatasetWriter::create(&out, &features(), &WriteOptions::new()).unwrap();
    let error = writer.write_row("train", [("video", file(2 << 20))]).unwrap_err();
    assert_eq!((error.row(), error.column()), (Some(0), Some("video")));
    assert_eq!(writer.finish().unwrap_err().kind(), ErrorKind::Io);
    assert!(!out.exists());
}

#[test]
fn a_refused_row_leaves_the_writer_sound() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer =
        DatasetWriter::create(folder.path(), &features(), &WriteOptions::new()).unwrap();
    let video = || ("video", Value::from(Bytes::from_static(b"clip")));
    for bad in
        [("label", Value::from(0.5)), ("label", 2.into()), ("views", 1.into()), ("other", 1.into())]
    {
        assert_eq!(writer.write_row("train", [video(), bad]).unwrap_err().row(), Some(0));
    }
    writer.write_row("train", [video(), ("label", "dog".into())]).unwrap();
    let labels =
        RecordBatch::try_from_iter([("label", Arc::new(StringArray::from(vec!["cat"])) as _)])
            .unwrap();
    writer.write_batch("test", &labels).unwrap();
    assert!(Dataset::open(folder.path()).unwrap_err().to_string().contains("unfinished"));
    writer.finish().unwrap();

    let splits = Dataset::open_splits(folder.path(), &OpenOptions::new()).unwrap();
    let summary = splits.iter().map(|(name, split)| {
        (name.as_str(), split.len(), split.value(0, "label").unwrap().as_i64())
    });
    assert_eq!(summary.collect::<Vec<_>>(), [("train", 1, Some(1)), ("test", 1, Some(0))]);
}

#[test]
fn derived_datasets_read_no_cell() {
    let folder = tempfile::tempdir().unwrap();
    let rows = (0..6).map(|row| {
        vec![("video", Bytes::from(vec![row as u8; 400_000]).into()), ("label", (row % 2).into())]
    });
    let dataset = write(folder.path(), rows);
    std::fs::remove_file(folder.path().join("data/train-00001-of-00003.parquet")).unwrap();

    let ends =
        dataset.filter(&BooleanArray::from(vec![true, true, false, false, false, true])).unwrap();
    let joined = Dataset::concat([&ends, &dataset.select([2, 4]).unwrap()]).unwrap();
    let joined =
        joined.with_column("rank", Arc::new(Int64Array::from_iter_values(10..15))).unwrap();
    let joined = joined
        .cast_column("rank", DataType::Int8)
        .unwrap()
        .cast_column("video", Image::new())
        .unwrap();
    assert_eq!(joined.features().get("video"), Some(&Image::new().into()));

    let batch = joined.take(&[4, 2], &["label", "video", "rank"]).unwrap();
    assert_eq!(batch.column(0).as_primitive::<Int64Type>().values(), &[0, 1]);
    assert_eq!(batch.column(1).as_struct().column(0).as_binary::<i32>().value(1), vec![5; 400_000]);
    assert_eq!(Value::from_arrow(batch.column(2), 0).unwrap().as_i64(), Some(14));

    let error = joined.row(3).unwrap_err();
    assert_eq!(
        (error.kind(), error.row(), error.column()),
        (ErrorKind::NotFound, Some(3), Some("video"))
    );
    let ranks = joined.select_columns(["rank"]).unwrap().batches();
    assert_eq!(ranks.map(|batch| batch.unwrap().column(0).len()).sum::<usize>(), 5);
}

#[test]
fn a_column_says_what_it_cannot_give() {
    let folder = tempfile::tempdir().unwrap();
    let cell = Cell::new(Some(vec![1].into()), Some("/home/me/a.mp4".into())).unwrap();
    let dataset =
        write(folder.path(), [vec![("video", cell.clone().into()), ("views", vec![cell].into())]]);
    let videos = dataset.column::<Video>("video").unwrap();
    assert_eq!(videos.cell(0).unwrap().unwrap().path(), Some("a.mp4"));
    assert_eq!(videos.cell(1).unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!(videos.get(0).err().unwrap().column(), Some("video"));
    assert_eq!(dataset.column::<Image>("video").unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(dataset.blob(0, "views", Some(1)).unwrap_err().kind(), ErrorKind::OutOfRange);
    assert!(dataset.blob(0, "views", None).unwrap_err().to_string().contains("--item"));
    assert!(dataset.only_column("Video").unwrap_err().to_string().ends_with("video, views"));
}
