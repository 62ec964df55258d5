//! What the public API does not reach: folders, archives and destinations.

use std::ffi::OsStr;
use std::fs;
use std::io::{Cursor, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use super::*;
use crate::base::{ErrorKind, Limit, Limits, Result};
use crate::blob::{Access, Blob, Entry, Location};

/// Bytes that deflate a little.
fn noise(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.u8(..16)).collect()
}

fn zipped(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        zip.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn tarred(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, *content).unwrap();
    }
    tar.into_inner().unwrap()
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn every_archive(members: &[(&str, &[u8])]) -> [Vec<u8>; 4] {
    let [stored, deflated] = [CompressionMethod::STORE, CompressionMethod::DEFLATE]
        .map(|method| zipped(method, members));
    [stored, deflated, tarred(members), gzipped(&tarred(members))]
}

fn archive(bytes: Vec<u8>) -> Result<Folder> {
    Folder::archive(bytes.into(), &Context::new())
}

fn names(entries: Result<Vec<Entry>>) -> Vec<String> {
    entries.unwrap().into_iter().map(|entry| entry.name).collect()
}

#[test]
fn every_source_gives_the_ranges_asked_for() {
    let (content, folder) = (noise(2_500_000), tempfile::tempdir().unwrap());
    let path = folder.path().join("file");
    fs::write(&path, &content).unwrap();
    let members =
        every_archive(&[("other", b"x"), ("a/b", &content)]).map(|bytes| archive(bytes).unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3 {
        let plain = [
            content.clone().into(),
            Blob::from_file(&path).unwrap(),
            Blob::from_closed_file(&path).unwrap(),
        ];
        for blob in members.iter().map(|archive| archive.open("a/b").unwrap()).chain(plain) {
            for _ in 0..8 {
                let start = random.usize(..content.len()) >> random.u32(..8);
                let end = content.len().min(start + random.usize(..900_000));
                assert!(
                    blob.read(start as u64..end as u64).unwrap() == content[start..end],
                    "{blob:?}"
                );
            }
            let mut all = Vec::new();
            blob.reader().read_to_end(&mut all).unwrap();
            assert!(all == content, "{blob:?}");
            assert_eq!(blob.read(0..blob.len() + 1).unwrap_err().kind(), ErrorKind::OutOfRange);
        }
    }
}

#[test]
fn an_archive_keeps_its_order_and_its_folders() {
    for bytes in every_archive(&[("z", b"1"), ("./d/b", b"2"), ("d/a", b""), ("dd", b"4")]) {
        let top = archive(bytes).unwrap();
        assert_eq!(names(top.list_in_stored_order()), ["z", "d/b", "d/a", "dd"]);
        assert_eq!(names(top.subfolder("d").list()), ["a", "b"]);
        assert_eq!(top.subfolder("d").try_read("b").unwrap().unwrap(), "2");
        assert_eq!(top.subfolder("d/e").parent().unwrap().try_read("b").unwrap().unwrap(), "2");
        assert!(top.subfolder("d").parent().unwrap().parent().is_none());
        assert!(top.try_open("missing").unwrap().is_none());
    }
}

#[test]
fn the_last_of_two_equal_names_wins() {
    let mut zip = zipped(CompressionMethod::STORE, &[("key-1", b"old"), ("key-2", b"new")]);
    while let Some(at) = zip.windows(5).position(|name| name == b"key-2") {
        zip[at + 4] = b'1';
    }
    for bytes in [zip, tarred(&[("key-1", b"old"), ("key-1", b"new")])] {
        let top = archive(bytes).unwrap();
        assert_eq!(names(top.list()), ["key-1"]);
        assert_eq!(top.try_read("key-1").unwrap().unwrap(), "new");
    }
}

#[test]
fn a_zip_keeps_names_that_differ_only_in_spelling() {
    let spellings = ["/a", "a", "b/c", "b//c", "d\\e"];
    let members = spellings.map(|name| (name, name.as_bytes()));
    let top = archive(zipped(CompressionMethod::STORE, &members)).unwrap();
    let listed = names(top.list_in_stored_order());
    assert_eq!(listed, ["/a", "a", "b/c", "b//c", "d/e"]);
    for (name, spelling) in listed.iter().zip(spellings) {
        assert_eq!(top.stored_name(name), spelling);
        assert_eq!(top.try_read(name).unwrap().unwrap(), spelling);
    }
}

#[test]
fn a_flipped_bit_in_a_zip_member_is_noticed() {
    for method in [CompressionMethod::STORE, CompressionMethod::DEFLATE] {
        for len in [5_000, 1_500_000] {
            let mut bytes = zipped(method, &[("member", &noise(len))]);
            bytes[1000] ^= 1;
            let top = archive(bytes).unwrap();
            assert_eq!(top.try_read("member").unwrap_err().kind(), ErrorKind::Corrupt);
            assert!(top.open("member").unwrap().reader().read_to_end(&mut Vec::new()).is_err());
        }
    }
}

#[test]
fn damaged_archives_fail_or_give_the_right_bytes() {
    let content = noise(3000);
    let mut random = fastrand::Rng::with_seed(2);
    for (kind, whole) in every_archive(&[("a", &content), ("b", &content)]).iter().enumerate() {
        for round in 0..400 {
            let (mut bytes, at) = (whole.clone(), random.usize(..whole.len()));
            let is_cut = round % 2 == 0;
            if is_cut {
                bytes.truncate(at)
            } else {
                bytes[at] ^= random.u8(1..)
            }
            // A plain tar has no checksum of its members' content.
            let is_checked = is_cut || kind != 2;
            match archive(bytes).and_then(|top| top.open("b")?.read_all()) {
                Ok(read) => assert!(read == content || !is_checked, "kind {kind}, byte {at}"),
                Err(error) => assert_ne!(error.kind(), ErrorKind::Io, "{error}"),
            }
        }
    }
}

#[test]
fn archives_keep_within_the_limits() {
    let limited = |limit, value| Context::new().with_limits(Limits::default().with(limit, value));
    let [stored, deflated, tar, gzip] = every_archive(&[("a", &[0; 100_000]), ("b", b"")]);
    let cases = [
        (Limit::ArchiveMembers, 1, [stored, tar]),
        (Limit::InflatedBytes, 99_999, [deflated, gzip]),
    ];
    for (limit, value, archives) in cases {
        for bytes in archives {
            let opened =
                Folder::archive(bytes.into(), &limited(limit, value)).and_then(|top| top.open("a"));
            assert_eq!(opened.unwrap_err().kind(), ErrorKind::Limit);
        }
    }
}

#[test]
fn a_listing_loses_nothing_to_links_and_odd_names() {
    let around = tempfile::tempdir().unwrap();
    let top = around.path().join("top");
    fs::create_dir_all(top.join("sub")).unwrap();
    fs::write(around.path().join("outside"), "").unwrap();
    fs::write(top.join(OsStr::from_bytes(b"sub/caf\xE9.mp4")), "latin").unwrap();
    for (target, name) in
        [("nowhere", "broken"), ("..", "sub/loop"), ("..", "up"), ("self", "self")]
    {
        symlink(target, top.join(name)).unwrap();
    }
    let folder = Folder::local(&top).unwrap();
    assert_eq!(names(folder.list()), ["broken", "self", "sub/caf\u{FFFD}E9.mp4"]);
    assert_eq!(folder.try_read("sub/caf\u{FFFD}E9.mp4").unwrap().unwrap(), "latin");
    assert!(folder.try_open("broken").unwrap_err().to_string().contains("link"));
    for name in ["../outside", "sub/../../outside", around.path().join("outside").to_str().unwrap()]
    {
        assert_eq!(folder.open(name).unwrap_err().kind(), ErrorKind::Denied);
    }
}

#[test]
fn a_listing_follows_links_to_folders_but_never_back() {
    let around = tempfile::tempdir().unwrap();
    for name in ["top/a", "top/.git/b", "top/.kept/c", "far/other", "far/near/d", "beyond/e"] {
        let path = around.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    let links = [
        ("../far/near", "top/one"),
        ("../far/near", "top/two"),
        ("..", "far/near/up"),
        ("../../top", "far/near/back"),
        ("../../beyond", "far/near/on"),
        ("../../beyond", "far/near/.git"),
        ("top", "door"),
    ];
    for (target, name) in links {
        symlink(target, around.path().join(name)).unwrap();
    }
    let list = |name| Folder::local(&around.path().join(name)).unwrap().list();
    for top in ["top", "top/", "door"] {
        assert_eq!(names(list(top)), [".kept/c", "a", "one/d", "one/on/e", "two/d", "two/on/e"]);
    }
    for no_folder in ["top/a", "missing"] {
        assert_eq!(list(no_folder).unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[test]
fn a_closed_file_notices_that_it_was_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, "one").unwrap();
    let blob = Blob::from_closed_file(&path).unwrap();
    AtomicFile::write_whole(&path, b"two").unwrap();
    assert_eq!(blob.read_all().unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn a_destination_shows_only_what_was_committed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/out");
    let out = Destination::new(path.to_str().unwrap(), &Context::new()).unwrap();
    assert!(out.list().unwrap().is_empty());
    out.create("dropped").unwrap().write_all(b"x").unwrap();
    out.write_new("a/b/lock", b"first").unwrap();
    assert_eq!(out.write_new("a/b/lock", b"second").unwrap_err().kind(), ErrorKind::AlreadyExists);
    out.rename("a/b/lock", "c/d/kept").unwrap();
    assert_eq!(names(out.list()), ["c/d/kept"]);
    assert_eq!(out.read("c/d/kept").unwrap().unwrap(), "first");
    out.remove("c/d/kept").unwrap();
    out.remove("c/d/kept").unwrap();
    assert!(path.exists() && !path.join("c").exists());
    assert_eq!(out.write("../escape", b"").unwrap_err().kind(), ErrorKind::Denied);
}

#[test]
fn a_remote_root_never_gives_a_local_file() {
    let links = [
        "/etc/passwd",
        "file:///etc/passwd",
        "FILE://localhost/etc/passwd",
        "../../../../../../etc/passwd",
        "file://../../../../../../etc/passwd",
        "zip://a::/tmp/a.zip",
        "tar://a::zip://b::file:///tmp/a.zip",
        "simplecache::/etc/passwd",
        "hf://datasets/a/b/c::/etc/passwd",
        "http://127.0.0.1:9/c::/etc/passwd",
        "local:///etc/passwd",
        "s3://other/clip.mp4",
        "zip://a::gs://data/a.zip",
    ];
    for root in [
        "hf://datasets/a/b/c",
        "s3://data/set",
        "http://127.0.0.1:9/set/",
        "zip://c::s3://data/a.zip",
    ] {
        let root = Folder::remote(Location::parse(root).unwrap(), None, &Access::default());
        let context = Context::new().allow("/").allow("s3://oth").rooted(root.clone());
        for link in links {
            assert!(context.resolve_link(link).is_err(), "{link} in {root}");
        }
        assert_eq!(
            context.resolve_link("zip://a::./b.zip").unwrap(),
            format!("zip://a::{}", root.location_of("b.zip").unwrap())
        );
        assert!(
            context
                .resolve_link("http://[::1]:9/a")
                .and(context.resolve_link("http://h:9/a"))
                .is_ok()
        );
        assert!(context.allow("s3://other").resolve_link("s3://other/clip.mp4").is_ok());
    }
}

#[test]
fn copying_from_outside_a_local_root_needs_leave() {
    let around = tempfile::tempdir().unwrap();
    let [top, beside] = ["set", "set-private"].map(|name| around.path().join(name));
    for folder in [&top, &beside] {
        fs::create_dir(folder).unwrap();
        fs::write(folder.join("a.tar"), tarred(&[("a", b"")])).unwrap();
    }
    symlink(&beside, top.join("door")).unwrap();
    let context = Context::new().rooted(Folder::local(&top).unwrap());
    let allowed = context.clone().allow(beside.to_str().unwrap());
    context.open_link_to_copy("tar://a::a.tar").unwrap();
    let absolute = format!("file://{}/a.tar", beside.display());
    for link in ["../set-private/a.tar", "door/a.tar", "tar://a::door/a.tar", &absolute] {
        let refusal = context.open_link_to_copy(link).unwrap_err().to_string();
        assert!(refusal.contains("--allow") && refusal.contains("set-private"), "{refusal}");
        context.open_link(link).unwrap();
        allowed.open_link_to_copy(link).unwrap();
    }
    let refusal = context.open_link_to_copy("http://127.0.0.1:9/a?key=secret").unwrap_err();
    assert!(refusal.kind() == ErrorKind::Denied && !refusal.to_string().contains("secret"));
}
