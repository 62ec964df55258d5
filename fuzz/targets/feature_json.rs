//! Features as `datasets` spells them. What parses must be written so that it parses again.

#![no_main]

use reelset::Features;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(features) = serde_json::from_slice::<Features>(data) else { return };
    let json = serde_json::to_string(&features).expect("features as JSON");
    let again: Features = serde_json::from_str(&json).expect("our own JSON");
    assert_eq!(again.arrow_schema().fields(), features.arrow_schema().fields());
    let _ = Features::from_arrow_schema(&features.arrow_schema());
    let _ = features.to_yaml().and_then(|yaml| Features::from_yaml(&yaml));
    let _ = features.flatten();
});
