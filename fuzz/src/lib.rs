//! What the targets share. An error is a right answer; a panic, a hang or a huge allocation is not.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{env, fs, panic};

use reelset::format::ArrayFile;
use reelset::{Blob, Context, Dataset, Limit, Limits, OpenOptions};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// The stored dataset whose card and manifest are replaced.
pub const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/format-1");
const SHARD: &str = "data/train-00000-of-00001.parquet";

/// Low limits, so that an allocation that no limit covers stands out.
pub fn limits() -> Limits {
    Limits::default()
        .with(Limit::FramePixels, 1 << 16)
        .with(Limit::VideoFrames, 1 << 10)
        .with(Limit::BatchBytes, 4 << 20)
        .with(Limit::InflatedBytes, 4 << 20)
        .with(Limit::HeaderBytes, 1 << 20)
        .with(Limit::ArchiveMembers, 1 << 10)
}

pub fn context() -> Context {
    Context::new().with_limits(limits())
}

pub fn blob(data: &[u8]) -> Blob {
    data.to_vec().into()
}

/// The parts of an input that stands for several files or packets. `seeds.py` joins them so.
pub fn parts(data: &[u8]) -> impl Iterator<Item = &[u8]> {
    const BETWEEN: &[u8] = b"\n====\n";
    let mut start = 0;
    memchr::memmem::find_iter(data, BETWEEN).chain([data.len()]).map(move |end| {
        let part = &data[start..end];
        start = end + BETWEEN.len();
        part
    })
}

/// A zip of these names and contents, which are not compressed.
pub fn zip<'a>(members: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Blob {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, content) in members {
        archive.start_file(name, options).expect("a member");
        archive.write_all(content).expect("its bytes");
    }
    archive.finish().expect("a zip").into_inner().into()
}

pub fn read_arrays(file: Blob) {
    if let Ok(file) = ArrayFile::from_blob(file, &context()) {
        read_opened_arrays(&file);
    }
}

pub fn read_opened_arrays(file: &ArrayFile) {
    let _ = (file.describe().map(|lines| lines.to_string()), file.metadata(), file.to_parameters());
    for name in file.names().take(8) {
        let _ = file.get_rows(name, 1..2);
        if let Ok(tensor) = file.get(name) {
            assert_eq!(file.info(name).expect("it was read").shape(), tensor.shape());
            let _ = tensor.to_standard();
        }
    }
}

/// Writes a file into this process's own folder, and gives its path.
pub fn write(name: &str, data: &[u8]) -> PathBuf {
    let path = env::temp_dir().join(format!("reelset-fuzz-{}", std::process::id())).join(name);
    fs::create_dir_all(path.parent().expect("a folder")).expect("a folder");
    fs::write(&path, data).expect("a file");
    path
}

/// Reads the sample dataset with one of its small files replaced.
pub fn read_sample_with(name: &str, data: &[u8]) {
    static COPIED: Once = Once::new();
    COPIED.call_once(|| {
        for name in [SHARD, "README.md", "reelset.json"] {
            write(name, &fs::read(Path::new(SAMPLE).join(name)).expect("the sample"));
        }
    });
    read_dataset(write(name, data).parent().expect("a folder"));
}

/// Reads rows one by one and together, and their embedded bytes. No link is followed.
pub fn read_dataset(source: &Path) {
    report_our_own_panics();
    let options = OpenOptions::new().with_context(context());
    for (_, dataset) in Dataset::open_splits(source, &options).unwrap_or_default() {
        let rows: Vec<_> = (0..dataset.len()).take(6).chain(dataset.len().checked_sub(1)).collect();
        for (column, _) in dataset.features().iter() {
            for &row in &rows {
                let _ = reelset::fuzzing::checksum(&dataset, row, column);
                let Ok(value) = dataset.value(row, column) else { continue };
                for bytes in value.cells().into_iter().filter_map(|cell| cell.bytes()) {
                    let _ = bytes.read_all();
                }
            }
            let _ = dataset.take(&rows, &[column]);
        }
    }
}

/// The library turns a panic in a shard's reader into an error. One in our own code is a finding
/// all the same, and so is any that nothing catches.
fn report_our_own_panics() {
    static SET: Once = Once::new();
    SET.call_once(|| {
        // The library wraps the hook at its first read, and ours must come after that.
        Dataset::open(SAMPLE).and_then(|sample| sample.row(0)).expect("the sample");
        let wrapped = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let file = info.location().map_or("", |place| place.file());
            if !file.contains("/registry/") && !file.starts_with("/rustc/") {
                eprintln!("{info}");
                std::process::abort();
            }
            wrapped(info);
        }));
    });
}
