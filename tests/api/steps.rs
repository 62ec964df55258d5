//! A dataset that lerobot 0.7.1 wrote, and from which it then deleted episodes.

#![cfg(feature = "video")]

use reelset::{Dataset, Image, VerifyOptions};

const TOP: &str = "observation.images.top";

#[test]
fn a_lerobot_dataset_has_episodes_and_frames() -> reelset::Result<()> {
    let dataset = Dataset::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/lerobot"))?;
    let steps = dataset.steps().unwrap();
    assert_eq!((steps.version(), steps.fps()), ("v3.0", 15.0));
    assert_eq!(Vec::from_iter(steps.camera_names()), [TOP]);
    assert_eq!((steps.episodes()[1].index(), steps.episodes()[1].rows()), (1, 20..29));
    assert_eq!(steps.stats()?["action"]["mean"].shape(), [3]);

    let episode = dataset.select(steps.episodes()[1].rows())?;
    assert_eq!(episode.row(0)?["task"].as_str(), Some("Räume den \"Tisch\" ab"));
    assert_eq!(episode.column::<Image>(TOP)?.get(8)?.unwrap().shape(), [64, 96, 3]);
    assert!(reelset::verify(&dataset, &VerifyOptions::new())?.bad.is_empty());
    Ok(())
}
