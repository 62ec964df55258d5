//! `reelset info`: describes a dataset, a video, or a file of sound or of arrays.
//!
//! It first works out which of these the source is. A Zarr folder, or a file in one of the array
//! formats, holds arrays. Any other single file is a video or sound, unless it is an archive or a
//! table. All else is a dataset, of which it also says how its files were understood.

use serde_json::{Map, Value as Json, json};

use super::options::{SourceArgs, is_archive};
use super::progress::total_rows;
use super::table_options::ColumnTypeArgs;
use super::{Failure, Outcome, sound_info, step_info, terminal};
use crate::base::{Cancel, Error, ErrorKind, Result, format_size};
use crate::blob::{Blob, has_extension};
use crate::dataset::Dataset;
use crate::feature::{FeatureType, builtin};
use crate::format::file::Description;
use crate::format::{ArrayFile, Format, sharded, torch, zarr};
use crate::layout::{Findings, has_pictures};
use crate::storage::{Context, FileOrFolder, Folder};
use crate::video::{self, VideoMetadata, VideoOptions, VideoReader};

const MAX_CLASSES_SHOWN: usize = 8;
/// How far to look for a cell that is not null.
const ROWS_TRIED: usize = 20;
const MAX_UNUSED_SHOWN: usize = 1000;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  reelset info hf://datasets/acme/kitchen --json")]
pub(super) struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Decode the arrays of a msgpack file that Flax wrote
    #[arg(long)]
    flax: bool,

    #[command(flatten)]
    types: ColumnTypeArgs,
}

/// The splits of a dataset, and how its files were understood.
type Survey = (Vec<(String, Dataset)>, Findings);

impl Args {
    fn survey(&self) -> Result<Survey> {
        let mut metadata = self.source.metadata();
        self.types.apply(&mut metadata);
        let options = self.source.open_options(Cancel::new()).with_metadata(metadata);
        Dataset::survey(&self.source.src, &options)
    }
}

pub(super) fn run(args: Args) -> Outcome {
    let context = args.source.context();
    let found = args.source.find().or_else(|error| {
        // Over plain HTTP a store's folder looks like a missing file.
        let store = zarr::find_over_http(&args.source.src, &error, &context).ok_or(error)?;
        Ok::<_, Error>(Some(FileOrFolder::Folder(store)))
    })?;
    match found {
        Some(FileOrFolder::Folder(folder)) if zarr::is_store(&folder)? => {
            show_arrays(&ArrayFile::from_folder(&folder, &context)?, &args)
        }
        Some(FileOrFolder::File { blob, folder, name }) if sharded::is_index_name(&name) => {
            let index = FileOrFolder::File { blob, folder, name };
            show_arrays(&ArrayFile::from_found(index, &context)?, &args)
        }
        Some(FileOrFolder::File { blob, name, .. }) => show_file(blob, &name, &context, &args),
        Some(FileOrFolder::Folder(folder)) => show_folder(&folder, &context, &args),
        None => show_dataset(&args),
    }
}

/// A folder is a dataset if it can be, and otherwise may hold a model.
fn show_folder(folder: &Folder, context: &Context, args: &Args) -> Outcome {
    match args.survey() {
        Ok(survey) => show_splits(&survey, args),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            show_arrays(&ArrayFile::from_model_folder(folder, context)?.ok_or(error)?, args)
        }
        Err(error) => Err(error.into()),
    }
}

fn show_file(blob: Blob, name: &str, context: &Context, args: &Args) -> Outcome {
    torch::refuse(&blob)?;
    // A JSON file may be a table of videos, or hold arrays.
    if has_extension(name, &["json"])
        && let Ok(survey) = args.survey()
    {
        return show_splits(&survey, args);
    }
    let may_hold_arrays =
        Format::from_path(name).is_some() || Format::detect(&blob, context)?.is_some();
    if !may_hold_arrays {
        return if is_archive(name, &blob)? {
            show_dataset(args)
        } else if !has_pictures(blob.clone(), context)
            && sound_info::is_sound(name, &blob, context)?
        {
            sound_info::show_file(blob, context, args.json)
        } else {
            show_video(blob, context, args)
        };
    }
    let outcome = match ArrayFile::from_blob(blob.clone(), context) {
        Ok(file) => show_arrays(&file, args),
        Err(error) => Err(error.into()),
    };
    // A zip or a tar may hold videos instead.
    if matches!(&outcome, Err(Failure::Error(error)) if error.is_about_the_data())
        && is_archive(name, &blob)?
    {
        match args.survey() {
            Ok(survey) => return show_splits(&survey, args),
            Err(error) if !error.is_about_the_data() => return Err(error.into()),
            Err(_) => {}
        }
    }
    outcome
}

fn show_arrays(file: &ArrayFile, args: &Args) -> Outcome {
    let file = if args.flax { &file.clone().decode_flax()? } else { file };
    let description = file.describe()?;
    if args.json {
        return terminal::print_json(format_args!("{:#}", json!(description)));
    }
    for line in description.to_string().lines() {
        terminal::print(terminal::printable(line))?;
    }
    Ok(())
}

fn show_video(blob: Blob, context: &Context, args: &Args) -> Outcome {
    let frames = video::check(&blob, false, context)?.frames;
    let size = blob.len();
    let metadata = VideoReader::from_blob(blob, &VideoOptions::new())?.metadata()?;
    if args.json {
        let mut json = json!(metadata);
        json["frames"] = frames.into();
        json["size"] = size.into();
        return terminal::print_json(format_args!("{json:#}"));
    }
    terminal::print_table(&video_table(&metadata, frames, size))
}

fn video_table(video: &VideoMetadata, frames: usize, size: u64) -> Vec<Vec<String>> {
    let mut picture = format!("{}x{}, {}", video.width, video.height, video.pixel_format);
    if video.rotation != 0 {
        picture += &format!(", turned {}°", video.rotation);
    }
    let timing = format!("{frames} in {:.3} s, {:.3} a second", video.duration, video.frame_rate);
    let mut table = vec![
        vec!["container".to_owned(), format!("{}, {}", video.container, format_size(size))],
        vec!["picture".to_owned(), picture],
        vec!["frames".to_owned(), timing],
    ];
    for stream in &video.streams {
        let mut text = format!("{}, {}", stream.kind, stream.codec);
        if let (Some(width), Some(height)) = (stream.width, stream.height) {
            text += &format!(", {width}x{height}");
        }
        if stream.index == video.stream {
            text += " (read by default)";
        }
        table.push(vec![format!("stream {}", stream.index), text]);
    }
    table
}

fn show_dataset(args: &Args) -> Outcome {
    show_splits(&args.survey()?, args)
}

fn show_splits((splits, findings): &Survey, args: &Args) -> Outcome {
    // The columns are described from one split, which should have a row to look at.
    let with_rows = splits.iter().find(|(_, split)| !split.is_empty());
    let Some((_, example)) = with_rows.or(splits.first()) else {
        return Err(Error::not_found("the dataset has no splits").into());
    };
    if args.json {
        let mut json = dataset_json(splits, example)?;
        json["layout"] = layout_json(splits, findings);
        if let Some(steps) = example.steps() {
            json["lerobot"] = step_info::summary_json(steps);
        }
        return terminal::print_json(format_args!("{json:#}"));
    }
    terminal::print_table(&splits_table(splits)?)?;
    terminal::print("")?;
    let robot_lines = example.steps().map(step_info::summary_lines).unwrap_or_default();
    for line in layout_lines(splits, findings).into_iter().chain(robot_lines) {
        terminal::print(terminal::printable(line))?;
    }
    terminal::print("")?;
    terminal::print_table(&columns_table(example)?)
}

/// Each split that is shown, and what decided it.
fn split_reasons<'a>(
    splits: &'a [(String, Dataset)],
    findings: &'a Findings,
) -> impl Iterator<Item = (&'a String, &'a String)> {
    splits.iter().filter_map(|(name, _)| findings.split_reasons.get_key_value(name))
}

fn layout_json(splits: &[(String, Dataset)], findings: &Findings) -> Json {
    let reasons = split_reasons(splits, findings).map(|(name, why)| (name.clone(), json!(why)));
    json!({
        "kind": findings.layout,
        "reason": findings.reason,
        "splits": Map::from_iter(reasons),
        "unused": findings.unused,
        "notes": findings.notes_with_faults(),
    })
}

fn layout_lines(splits: &[(String, Dataset)], findings: &Findings) -> Vec<String> {
    let mut lines = vec![format!("layout: {}, because {}", findings.layout, findings.reason)];
    for (name, why) in split_reasons(splits, findings) {
        lines.push(format!("  {name}: {why}"));
    }
    lines.extend(findings.notes_with_faults().iter().map(|note| format!("note: {note}")));
    let (shown, rest) = findings.unused.split_at(findings.unused.len().min(MAX_UNUSED_SHOWN));
    if !shown.is_empty() {
        lines.push("in no row:".to_owned());
    }
    lines.extend(shown.iter().map(|name| format!("  {name}")));
    if !rest.is_empty() {
        lines.push(format!("  and {} more, which --json lists", rest.len()));
    }
    lines
}

fn dataset_json(splits: &[(String, Dataset)], example: &Dataset) -> Result<Json> {
    let mut by_name = Map::new();
    for (name, split) in splits {
        let (shards, size) = split.storage()?.unzip();
        by_name.insert(name.clone(), json!({"rows": split.len(), "shards": shards, "size": size}));
    }
    let mut columns = Vec::new();
    for (name, feature) in example.features().iter() {
        let mut column = json!({"name": name, "type": feature.to_string()});
        if let Some(description) = first_arrays(example, name, feature)? {
            column["arrays"] = json!(description.arrays);
        }
        if let Some(sound) = sound_info::first_sound(example, name, feature)? {
            column["audio"] = json!(sound);
        }
        columns.push(column);
    }
    let features = example.features().to_json();
    Ok(
        json!({"rows": total_rows(splits), "splits": by_name, "columns": columns, "features": features}),
    )
}

fn splits_table(splits: &[(String, Dataset)]) -> Result<Vec<Vec<String>>> {
    let mut table = vec![["split", "rows", "shards", "size"].map(str::to_owned).to_vec()];
    for (name, split) in splits {
        let (shards, size) = match split.storage()? {
            Some((shards, size)) => (shards.to_string(), format_size(size)),
            None => ("-".to_owned(), "-".to_owned()),
        };
        table.push(vec![name.clone(), split.len().to_string(), shards, size]);
    }
    Ok(table)
}

fn columns_table(dataset: &Dataset) -> Result<Vec<Vec<String>>> {
    let mut table = vec![vec!["column".to_owned(), "type".to_owned()]];
    for (name, feature) in dataset.features().iter() {
        table.push(vec![name.to_owned(), feature.to_string(), class_names(feature)]);
        if let Some(sound) = sound_info::first_sound(dataset, name, feature)? {
            table.push(vec!["  first cell".to_owned(), sound_info::in_words(&sound)]);
        }
        if let Some(description) = first_arrays(dataset, name, feature)? {
            for array in description.arrays {
                table.push(vec![format!("  {}", array.name), array.info.to_string()]);
            }
        }
    }
    Ok(table)
}

fn class_names(feature: &FeatureType) -> String {
    let FeatureType::ClassLabel(label) = feature else { return String::new() };
    let mut names: Vec<_> = label.names().take(MAX_CLASSES_SHOWN).collect();
    if label.names().len() > MAX_CLASSES_SHOWN {
        names.push("...");
    }
    names.join(", ")
}

/// What the first cell of an `Array` or `Parameters` column holds.
///
/// A bad cell gives `None`, since it is for `verify` to report that.
fn first_arrays(
    dataset: &Dataset,
    column: &str,
    feature: &FeatureType,
) -> Result<Option<Description>> {
    if let FeatureType::List(list) = feature {
        return first_arrays(dataset, column, list.item());
    }
    if !builtin::ARRAY.describes(feature) && !builtin::PARAMETERS.describes(feature) {
        return Ok(None);
    }
    match describe_first_cell(dataset, column) {
        Err(error) if error.is_about_the_data() => Ok(None),
        described => described,
    }
}

fn describe_first_cell(dataset: &Dataset, column: &str) -> Result<Option<Description>> {
    for row in 0..dataset.len().min(ROWS_TRIED) {
        let value = dataset.value(row, column)?;
        if let Some(cell) = value.cells().first() {
            let context = dataset.context_at(row);
            return ArrayFile::from_blob(cell.open(context)?, context)?.describe().map(Some);
        }
    }
    Ok(None)
}
