//! The Rust calls of the loader. Sampling and ordering are covered from Python.

#![cfg(feature = "video")]

use reelset::{
    BatchColumn, ClipLayout, ClipLoader, Dataset, LoaderOptions, RandomResizedCrop, Size, Spread,
    Video,
};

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

#[test]
fn a_recipe_gives_floats_of_its_type_alone() {
    let dataset = Dataset::open("data/clips").unwrap();
    let recipe = LoaderOptions::new()
        .with_frames(2)
        .with_spread(Spread::Random)
        .with_size(Some(Size { width: 20, height: 12 }))
        .with_resized_crop(RandomResizedCrop::new().with_scale(0.5, 1.0))
        .with_flip(1.0)
        .with_layout(ClipLayout::Ncthw)
        .with_batch_size(3);
    let first_batch = |options: &LoaderOptions| {
        ClipLoader::new(&dataset, options).unwrap().iter().next().unwrap().unwrap()
    };
    let integers = first_batch(&recipe);
    let floats = first_batch(&recipe.with_mean([0.5]).with_std([0.5, 0.5, 0.5]));
    let (integers, floats) = (integers.clips(), floats.clips());
    assert_eq!((floats.crops(), floats.flips()), (integers.crops(), &[true; 3][..]));

    let stacked = floats.stacked_floats::<f32>().unwrap();
    assert_eq!(stacked.shape(), [3, 3, 2, 12, 20]);
    for (float, integer) in stacked.iter().zip(integers.stacked::<u8>().unwrap()) {
        assert!((float - (f32::from(*integer) / 127.5 - 1.0)).abs() < 1e-5);
    }
    assert_eq!(floats.clip_floats::<f32>(2).unwrap(), stacked.outer_iter().nth(2).unwrap());
    assert!(floats.stacked::<u8>().is_err() && floats.stacked_floats::<i32>().is_err());
    assert!(integers.stacked_floats::<f32>().is_err());
}

#[test]
fn buckets_give_each_batch_one_shape() -> reelset::Result<()> {
    let dataset = Dataset::open("data/clips")?;
    let wide = reelset::ClipBucket::new(4, Size { width: 32, height: 16 }).with_batch_size(2);
    let too_long = reelset::ClipBucket::new(10_000, Size { width: 16, height: 16 });
    let options = LoaderOptions::new().with_buckets([wide, too_long]).with_drop_last(true);
    let loader = ClipLoader::new(&dataset, &options)?;
    assert_eq!(loader.len(), dataset.len() / 2);
    for batch in &loader {
        assert_eq!(batch?.clips().stacked::<u8>()?.shape(), [2, 4, 16, 32, 3]);
    }

    let labels = ClipLoader::new(&dataset, &options.with_cameras([]))?;
    let batch = labels.iter().next().unwrap()?;
    assert!(batch.column("label").is_some() && batch.cameras().is_empty());
    assert!(batch.clips().stacked::<u8>().unwrap_err().to_string().contains("no camera"));
    Ok(())
}
