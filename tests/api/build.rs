use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use reelset::{
    BuildOptions, BuildProgress, Cancel, ColumnType, Context, Dataset, ErrorKind, OpenOptions,
    build,
};

const CLIPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/clips");

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[cfg(feature = "video")]
#[test]
fn segments_are_recorded_or_cut() {
    use reelset::{DatasetWriter, Video, WriteOptions};

    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("shots.csv"), "file_name,a,b\npattern/bars.mp4,0.5,1\npattern/bars.mp4,1,3\n")
        .unwrap();
    let options = BuildOptions::new().with_root(CLIPS).with_start("a").with_end("b");
    build(path("shots.csv"), path("recorded"), &options).unwrap();
    let recorded = Dataset::open(path("recorded")).unwrap();
    let videos = recorded.column::<Video>("video").unwrap();
    assert_eq!(*videos.feature(), Video::new().with_start("a").with_end("b"));

    let plain = recorded.features().clone().with("video", Video::new());
    let mut writer = DatasetWriter::create(path("plain"), &plain, &WriteOptions::new()).unwrap();
    assert_eq!(writer.write_dataset("train", &recorded).unwrap_err().kind(), ErrorKind::Invalid);

    let last = Arc::new(Mutex::new(BuildProgress::default()));
    let seen = last.clone();
    let options = options.with_cut(true).with_progress(move |now| *seen.lock().unwrap() = now);
    build(path("shots.csv"), path("cut"), &options).unwrap();
    let cuts = Dataset::open(path("cut")).unwrap().column::<Video>("video").unwrap();
    assert_eq!([0, 1].map(|row| cuts.get(row).unwrap().unwrap().len().unwrap()), [12, 48]);
    let last = *last.lock().unwrap();
    assert_eq!((last.files, last.total_files, last.bytes), (2, 2, last.total_bytes));
}

#[test]
fn a_cancelled_build_resumes_to_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let (whole, broken) = (folder.path().join("whole"), folder.path().join("broken"));
    let options = BuildOptions::new().with_shard_size(1).with_threads(1);
    build(CLIPS, text(&whole), &options).unwrap();

    let cancel = Cancel::new();
    let stopping = options.clone().with_context(Context::new().with_cancel(cancel.clone()));
    let stopping = stopping.with_progress(move |now| {
        if now.files == 2 {
            cancel.cancel();
        }
    });
    assert_eq!(build(CLIPS, text(&broken), &stopping).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(Dataset::open(&broken).is_err());

    let last = Arc::new(Mutex::new(BuildProgress::default()));
    let seen = last.clone();
    let watched = options.with_threads(3).with_progress(move |now| *seen.lock().unwrap() = now);
    let report = build(CLIPS, text(&broken), &watched).unwrap();
    let last = *last.lock().unwrap();
    assert_eq!((report.shards, report.reused_shards), (6, 2));
    assert_eq!((last.files, last.total_files, last.bytes), (4, 4, last.total_bytes));
    for shard in fs::read_dir(whole.join("data")).unwrap().map(Result::unwrap) {
        let twin = broken.join("data").join(shard.file_name());
        assert_eq!(fs::read(shard.path()).unwrap(), fs::read(twin).unwrap());
    }
}

#[test]
fn any_text_survives_any_separator() {
    let folder = tempfile::tempdir().unwrap();
    let (table, output) = (folder.path().join("labels.csv"), folder.path().join("out"));
    let mut random = fastrand::Rng::with_seed(5);
    let pieces = ["a", "é", "字", ",", ";", "\t", "|", "\"", "\n", " ", "'", "\\", "7"];
    for separator in [",", ";", "\t", "|"].repeat(3) {
        let mut caption =
            || (0..random.usize(..9)).map(|_| random.choice(pieces).unwrap()).collect::<String>();
        let captions: Vec<String> = (0..20).map(|_| format!("<{}>", caption())).collect();
        let mut content = format!("caption{separator}file_name\r\n");
        for caption in &captions {
            let is_plain = !caption.contains(separator) && !caption.contains('\n');
            let quoted = format!("\"{}\"", caption.replace('"', "\"\""));
            let value = if is_plain && random.bool() { caption } else { &quoted };
            content += &format!("{value}{separator}{CLIPS}/pattern/counter.mp4\r\n");
        }
        fs::write(&table, &content).unwrap();
        let options = BuildOptions::new().with_link(true).with_overwrite(true);
        build(text(&table), text(&output), &options).unwrap();
        let dataset = Dataset::open(&output).unwrap();
        let read = |row| dataset.value(row, "caption").unwrap().as_str().unwrap().to_owned();
        assert_eq!((0..dataset.len()).map(read).collect::<Vec<_>>(), captions, "{content}");
    }
}

#[test]
fn a_list_with_no_header_builds_and_opens_alike() {
    let folder = tempfile::tempdir().unwrap();
    let (table, output) = (folder.path().join("list.txt"), folder.path().join("out"));
    fs::write(&table, b"pattern bars 00:01:02.5 \xea\xee\xf2 val\nfractal spiral 1 x train\n")
        .unwrap();
    let header = ["kind", "id", "start", "caption", "part"];
    let options = BuildOptions::new()
        .with_root(CLIPS)
        .with_header(header)
        .with_file_name("{kind}/{id}")
        .with_split_column("part")
        .with_column_type("start", ColumnType::Seconds)
        .with_encoding("windows-1251");
    let report = build(text(&table), text(&output), &options).unwrap();
    assert_eq!(report.splits, [("train".to_owned(), 1), ("validation".to_owned(), 1)]);

    let split = OpenOptions::new().with_split("validation");
    let in_place = split
        .clone()
        .with_root(CLIPS)
        .with_header(header)
        .with_file_name("{kind}/{id}")
        .with_split_column("part")
        .with_column_type("start", ColumnType::Seconds)
        .with_encoding("windows-1251");
    for dataset in [Dataset::open_with(&output, &split), Dataset::open_with(&table, &in_place)] {
        let dataset = dataset.unwrap();
        assert_eq!(dataset.len(), 1);
        assert_eq!(dataset.value(0, "caption").unwrap().as_str(), Some("кот"));
        assert_eq!(dataset.value(0, "start").unwrap().as_f64(), Some(62.5));
    }
}
