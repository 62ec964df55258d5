//! `reelset info`

use serde_json::{Map, Value as Json, json};

use super::options::Source;
use super::{Outcome, terminal};
use crate::archive::looks_like_archive;
use crate::base::{Cancel, Result, format_size};
use crate::blob::Blob;
use crate::dataset::Dataset;
use crate::feature::{FeatureType, builtin};
use crate::format::file::Description;
use crate::format::{ArrayFile, Format, zarr};
use crate::storage::{Context, Found};
use crate::video::{self, VideoOptions, VideoReader};

const MAX_CLASSES_SHOWN: usize = 8;
/// How far to look for a cell that is not null.
const ROWS_TRIED: usize = 20;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset info hf://datasets/acme/kitchen --json")]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Outcome {
    let context = args.source.context();
    match args.source.find()? {
        Some(Found::Folder(folder)) if zarr::is_store(&folder)? => {
            arrays(&ArrayFile::from_folder(&folder, &context)?, args.json)
        }
        Some(Found::File { blob, name, .. }) => file(blob, &name, &context, &args),
        _ => dataset(&args),
    }
}

fn file(blob: Blob, name: &str, context: &Context, args: &Args) -> Outcome {
    if Format::from_path(name).is_some() || Format::detect(&blob, &args.source.context())?.is_some()
    {
        let shown = ArrayFile::from_blob(blob.clone(), context)
            .map_err(Into::into)
            .and_then(|file| arrays(&file, args.json));
        // A zip or a tar may hold videos instead.
        return match shown {
            Err(_)
                if looks_like_archive(&blob.head(512)?)
                    && args.source.open_splits(Cancel::new()).is_ok() =>
            {
                dataset(args)
            }
            shown => shown,
        };
    }
    if looks_like_archive(&blob.head(512)?) {
        dataset(args)
    } else {
        video(blob, context, args.json)
    }
}

fn arrays(file: &ArrayFile, as_json: bool) -> Outcome {
    let description = file.describe()?;
    if as_json {
        return terminal::print_json(format_args!("{:#}", json!(description)));
    }
    description.to_string().lines().try_for_each(|line| terminal::print(terminal::printable(line)))
}

fn video(blob: Blob, context: &Context, as_json: bool) -> Outcome {
    let (frames, size) = (video::check(&blob, context)?.frames, blob.len());
    let about = VideoReader::from_blob(blob, &VideoOptions::new())?.metadata()?;
    if as_json {
        let mut all = json!(about);
        (all["frames"], all["size"]) = (frames.into(), size.into());
        return terminal::print_json(format_args!("{all:#}"));
    }
    let turn =
        if about.rotation == 0 { String::new() } else { format!(", turned {}°", about.rotation) };
    let facts = [
        ("container", format!("{}, {}", about.container, format_size(size))),
        ("picture", format!("{}x{}, {}{turn}", about.width, about.height, about.pixel_format)),
        (
            "frames",
            format!("{frames} in {:.3} s, {:.3} a second", about.duration, about.frame_rate),
        ),
    ];
    let streams = about.streams.iter().map(|stream| {
        let size =
            stream.width.zip(stream.height).map(|(width, height)| format!(", {width}x{height}"));
        let chosen = if stream.index == about.stream { " (read by default)" } else { "" };
        let words =
            format!("{}, {}{}{chosen}", stream.kind, stream.codec, size.unwrap_or_default());
        vec![format!("stream {}", stream.index), words]
    });
    terminal::print_table(
        &facts
            .map(|(name, fact)| vec![name.to_owned(), fact])
            .into_iter()
            .chain(streams)
            .collect::<Vec<_>>(),
    )
}

fn dataset(args: &Args) -> Outcome {
    let splits = args.source.open_splits(Cancel::new())?;
    let (mut listed, mut table) =
        (Map::new(), vec![["split", "rows", "shards", "size"].map(str::to_owned).to_vec()]);
    for (name, split) in &splits {
        let (shards, size) = split.storage()?.unzip();
        listed.insert(name.clone(), json!({"rows": split.len(), "shards": shards, "size": size}));
        let storage = [shards.map(|count| count.to_string()), size.map(format_size)];
        table.push(
            [name.clone(), split.len().to_string()]
                .into_iter()
                .chain(storage.map(|text| text.unwrap_or("-".into())))
                .collect(),
        );
    }
    let Some((_, first)) = splits.iter().find(|(_, split)| !split.is_empty()).or(splits.first())
    else {
        return Err(crate::base::Error::not_found("the dataset has no splits").into());
    };
    let columns = first
        .features()
        .iter()
        .map(|(name, feature)| (name, feature, first_arrays(first, name, feature)));
    if args.json {
        let columns = columns.map(|(name, feature, arrays)| {
            let mut column = json!({"name": name, "type": feature.to_string()});
            arrays.into_iter().for_each(|description| column["arrays"] = json!(description.arrays));
            column
        });
        let rows: usize = splits.iter().map(|(_, split)| split.len()).sum();
        let (columns, features): (Json, _) = (columns.collect(), first.features().to_json());
        return terminal::print_json(format_args!(
            "{:#}",
            json!({"rows": rows, "splits": listed, "columns": columns, "features": features})
        ));
    }
    terminal::print_table(&table)?;
    terminal::print("")?;
    let mut table = vec![vec!["column".to_owned(), "type".to_owned()]];
    for (name, feature, arrays) in columns {
        table.push(vec![name.to_owned(), feature.to_string(), class_names(feature)]);
        let arrays = arrays.into_iter().flat_map(|description| description.arrays);
        table.extend(arrays.map(|array| vec![format!("  {}", array.name), array.info.to_string()]));
    }
    terminal::print_table(&table)
}

fn class_names(feature: &FeatureType) -> String {
    let FeatureType::ClassLabel(label) = feature else { return String::new() };
    let more = (label.names().len() > MAX_CLASSES_SHOWN).then_some("...");
    label.names().take(MAX_CLASSES_SHOWN).chain(more).collect::<Vec<_>>().join(", ")
}

/// What the first cell of an `Array` or `Parameters` column holds. `verify` reports a bad one.
fn first_arrays(dataset: &Dataset, column: &str, feature: &FeatureType) -> Option<Description> {
    if let FeatureType::List(list) = feature {
        return first_arrays(dataset, column, list.item());
    }
    if !builtin::ARRAY.describes(feature) && !builtin::PARAMETERS.describes(feature) {
        return None;
    }
    let describe = |row| -> Result<Option<Description>> {
        let (value, context) = (dataset.value(row, column)?, dataset.context_at(row));
        value
            .cells()
            .first()
            .map(|cell| ArrayFile::from_blob(cell.open(context)?, context)?.describe())
            .transpose()
    };
    (0..dataset.len().min(ROWS_TRIED)).find_map(|row| describe(row).transpose())?.ok()
}
