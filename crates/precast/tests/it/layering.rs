//! The layers inside a crate: imports point one way, and sibling modules form no cycle.
//!
//! The compiler allows any import within a crate, so this test reads the sources. It has no list of exceptions.

mod examples;
mod modules;
mod rules;

use std::{fs, path::Path};

use self::rules::Layout;

/// Each crate's folder, its layers from the lowest up, and the folders whose children must not import each other.
const CRATES: &[(&str, &[&str], &[&str])] = &[
    ("http", &["base", "limits", "server", "routing", "middleware", "api", "web"], &[]),
    ("precast", &["output", "files", "settings", "commands"], &["commands"]),
];

#[test]
fn every_crate_keeps_to_its_layers() {
    let mut violations = Vec::new();
    for &(name, layers, independent) in CRATES {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
        for folder in layers.iter().chain(independent) {
            assert!(root.join(folder).is_dir(), "crates/{name}/src/{folder} is listed, but is no folder");
        }
        let found = rules::check(&Layout { layers, independent }, &sources(&root, ""));
        violations.extend(found.iter().map(|violation| format!("crates/{name}/src/{violation}")));
    }
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

/// Every Rust file below `folder`, as its path after `prefix` and its text.
fn sources(folder: &Path, prefix: &str) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = format!("{prefix}{}", path.file_name().unwrap().display());
        if path.is_dir() {
            files.extend(sources(&path, &format!("{name}/")));
        } else if name.ends_with(".rs") {
            files.push((name, fs::read_to_string(path).unwrap()));
        }
    }
    files
}
