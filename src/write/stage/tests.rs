//! The journal, on local folders. A stage never looks into a shard, so short texts stand for them.
//!
//! A kill runs no destructor. So the tests copy the folder while its writer is still alive, and let
//! the next writer enter the copy.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use arrow::datatypes::DataType;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use super::journal::Journal;
use super::{Changes, IfExists, JOURNAL, LOCK, Move, Stage, staged_path};
use crate::base::{ErrorKind, Result};
use crate::feature::Features;
use crate::shard::{
    CARD, FORMAT_VERSION, MANIFEST, Manifest, ShardEntry, ShardSummary, UNFINISHED,
};
use crate::storage::Context;

/// The path and the content of each file of a dataset.
type Listing = &'static [(&'static str, &'static str)];
type Snapshot = BTreeMap<String, String>;

const OLD: Listing = &[
    ("data/train-00000-of-00002.parquet", "old train 0"),
    ("data/train-00001-of-00002.parquet", "old train 1"),
    ("data/test-00000-of-00001.parquet", "old test"),
    ("files/old/clip.mp4", "old clip"),
];
/// Its train shards replace files of the same names and sizes.
const NEW: Listing = &[
    ("data/train-00000-of-00002.parquet", "new train 0"),
    ("data/train-00001-of-00002.parquet", "new train 1"),
    ("data/validation-00000-of-00001.parquet", "new validation"),
    ("files/new/clip.mp4", "new clip"),
];
const FOREIGN: Listing = &[
    ("notes.txt", "the user's"),
    ("data/notes.txt", "the user's, among the shards"),
    (".git/HEAD", "the user's, hidden"),
];

fn enter(folder: &Path, job: &str) -> Result<Stage> {
    let location = folder.to_str().unwrap();
    Stage::enter(location, IfExists::Replace, Some(job.to_owned()), true, &Context::new())
}

fn features() -> Features {
    Features::new().with("caption", DataType::Utf8)
}

fn stage_files(stage: &Stage, files: Listing) -> (Vec<Move>, Manifest) {
    let mut moves = Vec::new();
    let mut manifest = Manifest::new(Vec::new());
    for &(path, content) in files {
        moves.push(stage.put(path, content.as_bytes()).unwrap());
        if let Some(shard) = path.strip_prefix("data/") {
            let (split, _) = shard.split_once('-').unwrap();
            let size = content.len() as u64;
            let summary = ShardSummary { rows: 1, size, checksum: content.to_owned(), tail: 0 };
            manifest.shards.push(ShardEntry::new(path.to_owned(), split, summary));
        } else {
            manifest.files.push(path.to_owned());
        }
    }
    (moves, manifest)
}

fn publish(folder: &Path, files: Listing) -> Result<()> {
    let stage = enter(folder, "uninterrupted")?;
    let (moves, manifest) = stage_files(&stage, files);
    stage.publish(moves, &features(), manifest).map(drop)
}

fn prepare(stage: &Stage, files: Listing) -> Journal {
    let (moves, manifest) = stage_files(stage, files);
    stage.prepare_journal(Changes { moves, ..Changes::default() }, &features(), &manifest).unwrap()
}

fn write_file(folder: &Path, name: &str, content: &str) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// A folder with the user's own files and, unless `files` is empty, a dataset.
fn folder_with(files: Listing) -> TempDir {
    let folder = tempdir().unwrap();
    for (name, content) in FOREIGN {
        write_file(folder.path(), name, content);
    }
    if !files.is_empty() {
        publish(folder.path(), files).unwrap();
    }
    folder
}

/// Every file under `folder`, hidden ones too.
fn snapshot(folder: &Path) -> Snapshot {
    let mut files = Snapshot::new();
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry.unwrap();
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(folder).unwrap().to_str().unwrap();
            files.insert(name.to_owned(), fs::read_to_string(entry.path()).unwrap());
        }
    }
    files
}

fn restore(files: &Snapshot) -> TempDir {
    let folder = tempdir().unwrap();
    for (name, content) in files {
        write_file(folder.path(), name, content);
    }
    folder
}

/// Leaves out what only writers look at.
fn without_stage(mut files: Snapshot) -> Snapshot {
    files.retain(|name, _| !name.starts_with(&staged_path("")));
    files
}

/// Replays the journal, and gives what a kill before each step would leave.
fn states_before_each_step(stage: &Stage, journal: &Journal, folder: &Path) -> Vec<Snapshot> {
    let mut states = Vec::new();
    for step in journal.remaining_steps(stage).unwrap() {
        states.push(snapshot(folder));
        step.perform(stage).unwrap();
    }
    states
}

/// What a kill leaves at each point of publishing `NEW` over `old`, from the commit on.
fn cut_states(old: Listing) -> Vec<Snapshot> {
    let folder = folder_with(old);
    let stage = enter(folder.path(), "killed").unwrap();
    let journal = prepare(&stage, NEW);
    stage.commit_journal(&journal).unwrap();
    states_before_each_step(&stage, &journal, folder.path())
}

fn uninterrupted(old: Listing) -> Snapshot {
    let folder = folder_with(old);
    publish(folder.path(), NEW).unwrap();
    snapshot(folder.path())
}

#[test]
fn a_publish_leaves_the_new_dataset_and_the_files_that_are_not_ours() {
    let folder = folder_with(OLD);
    publish(folder.path(), NEW).unwrap();

    let mut files = snapshot(folder.path());
    assert!(files.remove(CARD).unwrap().contains("validation"));
    assert!(files.remove(MANIFEST).unwrap().contains("new validation"));
    let expected = NEW.iter().chain(FOREIGN).map(|&(name, text)| (name.into(), text.into()));
    assert_eq!(files, expected.collect::<Snapshot>());
    assert!(!folder.path().join("files/old").exists());
}

#[test]
fn the_next_writer_completes_a_publish_that_is_cut_after_any_step() {
    // The marker, the files set aside, six moves and three steps of tidying up.
    for (old, steps) in [(OLD, 1 + 6 + 6 + 3), (&[][..], 1 + 4 + 6 + 3)] {
        let expected = uninterrupted(old);
        let states = cut_states(old);
        assert_eq!(states.len(), steps);
        for (cut, state) in states.iter().enumerate() {
            for job in ["killed", "another"] {
                let folder = restore(state);
                let is_published = enter(folder.path(), job).unwrap().is_published();
                assert_eq!(is_published, job == "killed", "cut after {cut} steps");
                assert_eq!(snapshot(folder.path()), expected, "cut after {cut} steps");
            }
        }
    }
}

#[test]
fn a_replay_that_is_itself_cut_is_completed_too() {
    let expected = uninterrupted(OLD);
    for (first_cut, state) in cut_states(OLD).iter().enumerate() {
        let journal = Journal::parse(state[&staged_path(JOURNAL)].as_bytes()).unwrap();
        let folder = restore(state);
        // An attached stage has no lock, so this also replays as a writer without one does.
        let stage = Stage::attach(folder.path().to_str().unwrap(), &Context::new()).unwrap();
        let states = states_before_each_step(&stage, &journal, folder.path());
        assert_eq!(without_stage(snapshot(folder.path())), expected, "cut after {first_cut} steps");

        let again = restore(&states[states.len() / 2]);
        enter(again.path(), "killed").unwrap();
        assert_eq!(snapshot(again.path()), expected, "cut after {first_cut} steps");
    }
}

#[test]
fn a_cut_publish_shows_one_whole_dataset_or_is_marked_unfinished() {
    let old = snapshot(folder_with(OLD).path());
    let new = uninterrupted(OLD);
    for (cut, state) in cut_states(OLD).into_iter().enumerate() {
        let state = without_stage(state);
        let is_sound = state == old || state == new || state.contains_key(UNFINISHED);
        assert!(is_sound, "cut after {cut} steps: {state:#?}");
        let has_any = |age| state.values().any(|content| content.starts_with(age));
        assert!(!(has_any("old ") && has_any("new ")), "cut after {cut} steps: {state:#?}");
    }
}

#[test]
fn a_publish_that_is_cut_before_its_journal_leaves_the_old_dataset() {
    let folder = folder_with(OLD);
    let old = snapshot(folder.path());
    let stage = enter(folder.path(), "killed").unwrap();
    prepare(&stage, NEW);

    let copy = restore(&snapshot(folder.path()));
    assert!(!enter(copy.path(), "killed").unwrap().is_published());
    assert_eq!(without_stage(snapshot(copy.path())), old);
    publish(copy.path(), NEW).unwrap();
    assert_eq!(snapshot(copy.path()), uninterrupted(OLD));
}

#[test]
fn replaying_twice_changes_nothing() {
    let folder = folder_with(OLD);
    let stage = enter(folder.path(), "twice").unwrap();
    let journal = prepare(&stage, NEW);
    stage.commit_journal(&journal).unwrap();
    journal.replay(&stage).unwrap();
    // The user may by now have a file with the name of one that was removed.
    write_file(folder.path(), &journal.removals[0], "the user's");
    let once = snapshot(folder.path());

    journal.replay(&stage).unwrap();
    assert_eq!(snapshot(folder.path()), once);
}

#[test]
fn a_staged_file_that_was_lost_stops_the_replay_before_any_change() {
    let mut state = cut_states(OLD).remove(0);
    state.retain(|_, content| content != "new validation");
    let folder = restore(&state);

    let error = enter(folder.path(), "killed").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(error.to_string().contains("data/validation-00000-of-00001.parquet was lost"));
    assert_eq!(snapshot(folder.path()), state);
}

/// Enters `dataset` with this journal and one staged file, `payload`. Checks that it is refused with
/// nothing changed, inside or in the folder around it, and gives the kind and text of the error.
fn refusal_of(journal: impl FnOnce(&Path) -> String) -> (ErrorKind, String) {
    let around = tempdir().unwrap();
    let folder = around.path().join("dataset");
    publish(&folder, OLD).unwrap();
    write_file(around.path(), "outside.txt", "the user's");
    write_file(&folder, ".git/HEAD", "the user's");
    write_file(&folder, &staged_path(LOCK), "");
    write_file(&folder, &staged_path("payload"), "payload");
    write_file(&folder, &staged_path(JOURNAL), &journal(around.path()));
    let before = snapshot(around.path());

    let error = enter(&folder, "next").unwrap_err();
    assert_eq!(snapshot(around.path()), before);
    (error.kind(), error.to_string())
}

fn journal_json(version: u32, staged: &str, target: &str, removal: &str) -> String {
    let file = json!({"staged": staged, "target": target, "size": 7});
    json!({"version": version, "job": null, "moves": [file], "removals": [removal]}).to_string()
}

#[test]
fn a_journal_with_a_name_that_leads_out_is_refused() {
    let plain = ["payload", "files/new.mp4", "files/old/clip.mp4"];
    Journal::parse(journal_json(FORMAT_VERSION, plain[0], plain[1], plain[2]).as_bytes()).unwrap();

    for name in ["../outside.txt", "data/../../outside.txt", "AROUND/outside.txt", ".git/HEAD", ""]
    {
        for field in 0..plain.len() {
            let (kind, message) = refusal_of(|around| {
                let name = name.replace("AROUND", around.to_str().unwrap());
                let mut names = plain;
                names[field] = &name;
                journal_json(FORMAT_VERSION, names[0], names[1], names[2])
            });
            assert_eq!(kind, ErrorKind::Corrupt, "{name:?}");
            assert!(message.contains("journal.json is damaged"), "{name:?}: {message}");
        }
    }
}

#[test]
fn a_journal_of_a_later_format_version_is_refused() {
    let later = FORMAT_VERSION + 1;
    let same_fields = journal_json(later, "payload", "files/new.mp4", "files/old/clip.mp4");
    let other_fields = json!({"version": later, "steps": []}).to_string();
    for journal in [same_fields, other_fields] {
        let (kind, message) = refusal_of(|_| journal);
        assert_eq!(kind, ErrorKind::Unsupported);
        assert!(message.contains("journal.json") && message.contains("upgrade"), "{message}");
    }
}

#[test]
fn a_file_that_is_not_ours_is_never_replaced() {
    let cases = [
        ("files/new/clip.mp4", "files/new/clip.mp4 is in the way"),
        ("files/new", "files/new is in the way"),
        ("data/extra-00000.parquet", "did not write (data/extra-00000.parquet)"),
    ];
    for (name, reason) in cases {
        let folder = folder_with(OLD);
        write_file(folder.path(), name, "the user's");
        let before = snapshot(folder.path());

        let error = publish(folder.path(), NEW).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AlreadyExists);
        assert!(error.to_string().contains(reason), "{error}");
        assert_eq!(without_stage(snapshot(folder.path())), before);
    }
}

#[test]
fn a_manifest_cannot_make_files_outside_its_folder_ours() {
    let around = tempdir().unwrap();
    let folder = around.path().join("dataset");
    publish(&folder, OLD).unwrap();
    write_file(around.path(), "elsewhere/clip.mp4", "the user's");
    write_file(&folder, ".git/HEAD", "the user's");
    std::os::unix::fs::symlink(around.path().join("elsewhere"), folder.join("linked")).unwrap();
    let mut manifest = enter(&folder, "reader").unwrap().previous().unwrap().clone();
    manifest
        .files
        .extend(["../elsewhere/clip.mp4", "linked/clip.mp4", ".git/HEAD"].map(String::from));
    write_file(&folder, MANIFEST, &manifest.to_json());

    publish(&folder, NEW).unwrap();
    let files = snapshot(around.path());
    assert_eq!(files["elsewhere/clip.mp4"], "the user's");
    assert_eq!(files["dataset/.git/HEAD"], "the user's");
    assert!(!files.contains_key("dataset/files/old/clip.mp4"));
}
