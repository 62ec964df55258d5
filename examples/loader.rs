//! Loads two epochs of clips: `cargo run --release --example loader -- DATASET`.

#[cfg(feature = "video")]
fn main() -> reelset::Result<()> {
    use reelset::{ClipLoader, Dataset, LoaderOptions, Placement};

    let source = std::env::args().nth(1).unwrap_or("data/clips".into());
    let options = LoaderOptions::new()
        .with_frames(16)
        .with_stride(4)
        .with_short_side(256)
        .with_crop(Placement::Random)
        .with_batch_size(4);
    let loader = ClipLoader::new(&Dataset::open(source)?, &options)?;
    for epoch in 0..2 {
        loader.set_epoch(epoch);
        for batch in &loader {
            let batch = batch?;
            let clips = batch.clips().stacked::<u8>()?;
            println!("epoch {epoch}: rows {:?} as {:?}", batch.rows(), clips.shape());
        }
    }
    Ok(())
}

#[cfg(not(feature = "video"))]
fn main() {
    eprintln!("this example needs the `video` feature");
}
