//! The id that tells one build from another.
//!
//! A journal records the id of the build that wrote it, so that the same command, run again after a
//! kill, knows that its work is done. The id is a hash of the source and of every option that
//! decides the dataset's content. A later release must give the same id, so the hashed text is
//! spelled out here and depends on the name of no type or field. A new option adds to the text only
//! when it is set.

use super::options::BuildOptions;
use super::task::id_of;
use crate::base::Result;
use crate::metadata::MetadataOptions;
use crate::video::TrainPreset;
use crate::write::IfExists;

pub(super) fn job_id(source: &str, options: &BuildOptions) -> Result<String> {
    id_of(&(source, options_text(options)))
}

fn options_text(options: &BuildOptions) -> String {
    let BuildOptions { shard_size, max_cell_size, link, details, skip_bad, split, name, .. } =
        options;
    let preset = preset_text(options.preset.as_ref());
    let metadata = metadata_text(&options.metadata);
    let existing = match options.existing() {
        IfExists::Refuse => "Refuse",
        IfExists::Replace => "Replace",
        IfExists::Extend => "Extend",
    };
    let mut later = String::from(if options.share { "share: true, " } else { "" });
    let BuildOptions { start, end, cut, .. } = options;
    if start.is_some() || end.is_some() || *cut {
        later += &format!("start: {start:?}, end: {end:?}, cut: {cut}, ");
    }
    if options.lenient {
        later += "strict: false, ";
    }
    if options.episodes {
        later += "episodes: true, ";
    }
    format!(
        "BuildOptions {{ shard_size: {shard_size}, max_cell_size: {max_cell_size}, link: {link}, \
         preset: {preset}, details: {details}, skip_bad: {skip_bad}, existing: {existing}, \
         split: {split:?}, name: {name:?}, metadata: {metadata}, {later}.. }}"
    )
}

fn preset_text(preset: Option<&TrainPreset>) -> String {
    let Some(TrainPreset { short_side, quality, keep_audio, tone_map, square_pixels }) = preset
    else {
        return "None".into();
    };
    let mut later = String::new();
    if *tone_map || *square_pixels {
        later = format!(", tone_map: {tone_map}, square_pixels: {square_pixels}");
    }
    format!(
        "Some(TrainPreset {{ short_side: {short_side}, quality: {quality}, \
         keep_audio: {keep_audio}{later} }})"
    )
}

fn metadata_text(metadata: &MetadataOptions) -> String {
    let mut columns = Vec::new();
    for (name, column_type) in &metadata.columns {
        // The type as the command line spells it, with a capital.
        let mut word = column_type.to_string();
        word[..1].make_ascii_uppercase();
        columns.push(format!("{name:?}: {word}"));
    }
    let columns = columns.join(", ");
    let encoding = &metadata.encoding;
    let mut later = String::new();
    let MetadataOptions { root, file_name, split_column, .. } = metadata;
    for (name, value) in [("root", root), ("file_name", file_name), ("split_column", split_column)]
    {
        if let Some(value) = value {
            later += &format!(", {name}: {value:?}");
        }
    }
    if let Some(names) = &metadata.header {
        later += &format!(", header: {names:?}");
    }
    format!("MetadataOptions {{ columns: {{{columns}}}, encoding: {encoding:?}{later} }}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::ColumnType;

    #[test]
    fn the_hashed_text_is_that_of_the_first_release() {
        let options = BuildOptions::new()
            .with_shard_size(9)
            .with_max_cell_size(8)
            .with_preset(TrainPreset::new())
            .with_overwrite(true)
            .with_split("val")
            .with_column_type("id", ColumnType::Text)
            .with_column_type("a", ColumnType::Class)
            .with_encoding("cp1250");
        assert_eq!(
            options_text(&options),
            "BuildOptions { shard_size: 9, max_cell_size: 8, link: false, \
             preset: Some(TrainPreset { short_side: 256, quality: 23, keep_audio: false }), \
             details: false, skip_bad: false, existing: Replace, split: Some(\"val\"), name: None, \
             metadata: MetadataOptions { columns: {\"a\": Class, \"id\": Text}, \
             encoding: Some(\"cp1250\") }, .. }"
        );
    }

    #[test]
    fn each_later_option_makes_another_job() {
        let plain = BuildOptions::new;
        let texts = [
            plain(),
            plain().with_root("a"),
            plain().with_header(["a"]),
            plain().with_file_name("a"),
            plain().with_split_column("a"),
            plain().with_start("a"),
            plain().with_end("a"),
            plain().with_cut(true),
        ]
        .map(|options| options_text(&options));
        assert_eq!(std::collections::HashSet::from(texts).len(), 8);
    }
}
