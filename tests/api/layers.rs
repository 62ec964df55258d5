//! Imports point down the layers only.
//!
//! The test reads every path that starts with `crate::` or `super::` in `src/`, outside comments.
//! It fails on a path into another folder of the same or a higher layer, on a name that is taken
//! from the crate's root and so hides its folder, and on a circle of imports between folders.
//! Another keeps all that is for one operating system in `base/platform/`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

/// From the top. The folders of one row do not import each other.
const LAYERS: &[&[&str]] = &[
    &["internal"],
    &["cli"],
    &["ops"],
    &["loader", "ingest"],
    &["write"],
    &["dataset"],
    &["layout"],
    &["metadata"],
    &["shard"],
    &["value"],
    &["feature"],
    &["video", "format"],
    &["audio"],
    &["media"],
    &["storage"],
    &["remote", "archive"],
    &["blob", "parameters"],
    &["tensor"],
    &["base"],
];

/// The path of a module, such as `video::decode::plan`, in parts.
type Module = Vec<String>;

/// The code of each module under `folder`, without its comments.
fn sources(folder: &str) -> BTreeMap<Module, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut sources = BTreeMap::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(name) = name.strip_suffix(".rs") else { continue };
        let module = name.trim_end_matches("/mod").split('/').map(String::from).collect();
        let text = fs::read_to_string(&path).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        sources.insert(module, code.collect::<Vec<_>>().join("\n"));
    }
    sources
}

/// The paths that `code` names, from the crate's root. A path from `super` stays within its folder
/// unless it climbs out of it, which is all that the layers care about.
fn paths_in(module: &Module, code: &str) -> Vec<Module> {
    let path = Regex::new(r"\b(crate|super(?:::super)*)::(\{[^;]*\}|\w+)").unwrap();
    let first_word = Regex::new(r"[{,]\s*(\w+)").unwrap();
    let nested = Regex::new(r"::\{[^{}]*\}").unwrap();
    // In an inline module, such as one of tests, `super` is the file itself.
    let inline = Regex::new(r"(?s)\bmod \w+ \{.*?\n\}").unwrap();
    let mut paths = Vec::new();
    for found in path.captures_iter(code) {
        let mut base = Vec::new();
        if &found[1] != "crate" {
            let start = found.get(0).unwrap().start();
            let is_inline = inline.find_iter(code).any(|inner| inner.range().contains(&start));
            let climbs = found[1].matches("super").count() - usize::from(is_inline);
            base = module[..module.len() - climbs].to_vec();
        }
        let names = format!(",{}", nested.replace_all(&found[2], ""));
        for name in first_word.captures_iter(&names) {
            paths.push([base.as_slice(), &[name[1].to_owned()]].concat());
        }
    }
    paths
}

fn layer_of(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&folder))
}

/// One line for each import that points up or sideways, and one for each circle.
fn faults(sources: &BTreeMap<Module, String>) -> BTreeSet<String> {
    let mut faults = BTreeSet::new();
    let mut imports: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (module, code) in sources {
        let (file, folder) = (module.join("/"), module[0].as_str());
        let Some(own_layer) = layer_of(folder) else {
            faults.insert(format!("{folder} is in no layer"));
            continue;
        };
        for path in paths_in(module, code) {
            let target = &path[0];
            match layer_of(target) {
                _ if target == folder => continue,
                None => faults.insert(format!("{file} imports {target} through the crate's root")),
                Some(layer) if layer < own_layer => {
                    faults.insert(format!("{file} imports {target}, which is above it"))
                }
                Some(layer) if layer == own_layer => {
                    faults.insert(format!("{file} imports {target}, which is beside it"))
                }
                Some(_) => false,
            };
            imports.entry(folder).or_default().insert(target.clone());
        }
    }
    for folder in imports.keys() {
        if reaches(&imports, folder, folder) {
            faults.insert(format!("{folder} is part of a circle"));
        }
    }
    faults
}

fn reaches(imports: &BTreeMap<&str, BTreeSet<String>>, from: &str, to: &str) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![from]);
    while let Some(folder) = pending.pop() {
        for target in imports.get(folder).into_iter().flatten() {
            if seen.insert(target.as_str()) {
                pending.push(target);
            }
        }
    }
    seen.contains(to)
}

#[test]
fn imports_point_down_the_layers() {
    let mut sources = sources("src");
    sources.retain(|module, _| module[0] != "lib" && module[0] != "main");
    assert!(sources.len() > 100);
    assert_eq!(faults(&sources), BTreeSet::new());
}

#[test]
fn each_wrong_import_is_found() {
    let faults_of = |files: &[(&str, &str)]| {
        let mut sources = BTreeMap::new();
        for (name, code) in files {
            sources.insert(name.split('/').map(String::from).collect(), code.to_string());
        }
        faults(&sources).into_iter().collect::<Vec<_>>()
    };
    let down = ("video/open", "use crate::media::{Container, Demuxer};\nuse super::index::Track;");
    assert!(faults_of(&[down]).is_empty());
    assert_eq!(
        faults_of(&[down, ("media/pool", "fn f() { crate::video::check() }")]),
        [
            "media is part of a circle",
            "media/pool imports video, which is above it",
            "video is part of a circle"
        ]
    );
    for code in ["use crate::{base::{Error, Result}, format::Format};", "use super::super::format;"]
    {
        let sideways = faults_of(&[("video/open", code)]);
        assert_eq!(sideways, ["video/open imports format, which is beside it"]);
    }
    assert_eq!(
        faults_of(&[("blob/local", "use crate::Dataset;"), ("sound", "")]),
        ["blob/local imports Dataset through the crate's root", "sound is in no layer"]
    );
}

#[test]
fn only_the_platform_module_names_an_operating_system() {
    let system = Regex::new(
        r"\bos::(unix|windows|linux|macos|fd|\{)|\b(rustix|signal_hook|libc|winapi_util|fs4)::",
    );
    let system = system.unwrap();
    let inline_tests = Regex::new(r"(?s)\bmod tests \{.*?\n\}").unwrap();
    let mut found = Vec::new();
    for (module, code) in sources("src").into_iter().chain(sources("python/src")) {
        let is_test = module.iter().any(|part| part == "tests");
        if !is_test && system.is_match(&inline_tests.replace_all(&code, "")) {
            found.push(module.join("/"));
        }
    }
    assert_eq!(found, ["base/platform/unix", "base/platform/windows"]);
}
