//! The Rust calls of the loader. Sampling and ordering are covered from Python.

#![cfg(feature = "video")]

use reelset::{BatchColumn, ClipLoader, Dataset, LoaderOptions, Video};

#[test]
fn clips_at_their_own_size_equal_the_readers_frames_and_resume() {
    let dataset = Dataset::open("data/clips").unwrap();
    let videos = dataset.column::<Video>("video").unwrap();
    let options =
        LoaderOptions::new().with_size(None).with_frames(2).with_stride(9).with_batch_size(4);
    let loader = ClipLoader::new(&dataset, &options).unwrap();
    let first = loader.iter().next().unwrap().unwrap();
    assert!(first.clips().stacked::<u8>().is_err());
    assert!(
        matches!(first.column("label"), Some(BatchColumn::Stacked(labels)) if labels.shape() == [4])
    );
    for (place, row) in first.rows().iter().enumerate() {
        let frames = first.clips().frame_indices().row(place).to_vec();
        let expected = videos.get(*row).unwrap().unwrap().get_batch(&frames).unwrap();
        assert_eq!(first.clips().clip::<u8>(place).unwrap(), expected);
    }

    let resumed = ClipLoader::new(&dataset, &options).unwrap();
    resumed.load_state(&loader.state()).unwrap();
    let mut rows: Vec<usize> =
        resumed.iter().flat_map(|batch| batch.unwrap().rows().to_vec()).collect();
    rows.extend(first.rows());
    rows.sort_unstable();
    assert_eq!(rows, [0, 1, 2, 3, 4, 5]);
}
