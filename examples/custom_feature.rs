//! A column type of one's own: subtitles, stored as WebVTT files that any player opens.
//!
//! `cargo run --example custom_feature`

use std::fmt::Write;
use std::sync::Arc;

use reelset::arrow::array::{RecordBatch, StringArray};
use reelset::bytes::Bytes;
use reelset::serde::{Deserialize, Serialize};
use reelset::{Blob, Cell, Context, Error, ErrorKind, Example, Feature, Features, Result};

/// The fields are the column's options. They are kept in the schema, and survive `datasets`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(crate = "reelset::serde")]
struct Subtitles {
    language: String,
}

/// Text that is shown from one second to another.
#[derive(Clone, Debug, PartialEq)]
struct Cue {
    seconds: [u32; 2],
    text: String,
}

impl Feature for Subtitles {
    const NAME: &'static str = "Subtitles";
    type Input = Vec<Cue>;
    type Output = Vec<Cue>;

    fn to_file(&self, cues: Vec<Cue>) -> Result<Bytes> {
        let mut file = String::from("WEBVTT");
        for Cue { seconds, text } in cues {
            let [start, end] = seconds.map(|at| format!("{:02}:{:02}.000", at / 60, at % 60));
            let _ = write!(file, "\n\n{start} --> {end}\n{text}");
        }
        Ok(file.into())
    }

    fn open_file(&self, file: Blob, _: &Context) -> Result<Vec<Cue>> {
        let bytes = file.read_all()?;
        let text = str::from_utf8(&bytes).ok().filter(|text| text.starts_with("WEBVTT"));
        text.and_then(|text| text.split("\n\n").skip(1).map(parse_cue).collect())
            .ok_or_else(|| Error::new(ErrorKind::Corrupt, "this is not a WebVTT file"))
    }
}

fn parse_cue(block: &str) -> Option<Cue> {
    let second = |stamp: &str| {
        let (minutes, seconds) = stamp.split_once('.')?.0.split_once(':')?;
        Some(minutes.parse::<u32>().ok()? * 60 + seconds.parse::<u32>().ok()?)
    };
    let (times, text) = block.split_once('\n')?;
    let (start, end) = times.split_once(" --> ")?;
    Some(Cue { seconds: [second(start)?, second(end)?], text: text.to_owned() })
}

fn main() -> Result<()> {
    let (english, context) = (Subtitles { language: "en".into() }, Context::new());
    let cues = vec![Cue { seconds: [1, 64], text: "Pour the water.".into() }];
    let cell = english.encode_example(Example::Value(cues.clone()))?;

    let path = std::env::temp_dir().join(format!("pour-{}.vtt", std::process::id()));
    std::fs::write(&path, cell.open(&context)?.read_all()?)?;

    // Casting and embedding come with the trait: a column of paths becomes a column of files.
    let paths = StringArray::from(vec![path.to_str(), None]);
    let batch = RecordBatch::try_from_iter([("subtitles", Arc::new(paths) as _)])?;
    let features = Features::new().with("subtitles", english.clone());
    let embedded = features.embed_batch(&batch, &context)?.remove(0);
    std::fs::remove_file(&path)?;

    // Whoever reads the batch finds the feature, with its options, in the schema.
    let found = Features::from_arrow_schema(&embedded.schema())?;
    let subtitles = found.get("subtitles").and_then(|column| column.downcast::<Subtitles>());
    assert_eq!(subtitles.as_ref(), Some(&english));
    for row in 0..embedded.num_rows() {
        match Cell::from_arrow(embedded.column(0), row)? {
            Some(cell) => println!("row {row}: {:?}", english.decode_example(&cell, &context)?),
            None => println!("row {row}: no subtitles"),
        }
    }
    print!("{}", found.to_yaml()?);
    Ok(())
}
