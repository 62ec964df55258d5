//! Loads two epochs of clips: `cargo run --release --example loader -- DATASET`.

#[cfg(feature = "video")]
fn main() -> reelset::Result<()> {
    use reelset::{ClipLayout, ClipLoader, Dataset, LoaderOptions, RandomResizedCrop};

    let source = std::env::args().nth(1).unwrap_or("data/clips".into());
    let options = LoaderOptions::new()
        .with_frames(16)
        .with_stride(4)
        .with_resized_crop(RandomResizedCrop::new())
        .with_flip(0.5)
        .with_mean([0.485, 0.456, 0.406])
        .with_std([0.229, 0.224, 0.225])
        .with_layout(ClipLayout::Ncthw)
        .with_batch_size(4);
    let loader = ClipLoader::new(&Dataset::open(source)?, &options)?;
    for epoch in 0..2 {
        loader.set_epoch(epoch);
        for batch in &loader {
            let batch = batch?;
            let clips = batch.clips().stacked_floats::<f32>()?;
            println!("epoch {epoch}: rows {:?} as {:?}", batch.rows(), clips.shape());
        }
    }
    Ok(())
}

#[cfg(not(feature = "video"))]
fn main() {
    eprintln!("this example needs the `video` feature");
}
