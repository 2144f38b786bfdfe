//! The layers inside a crate: imports point one way, and sibling modules form no cycle.
//!
//! The compiler allows any import within a crate, so this test reads the sources. It has no list of exceptions.

mod examples;
mod modules;
mod rules;

use std::{
    fs,
    path::{Path, PathBuf},
};

use precast_store::TableId;

use self::rules::Layout;

/// Each crate's folder, its layers from the lowest up, and the folders whose children must not import each other.
const CRATES: &[(&str, &[&str], &[&str])] = &[
    (
        "node",
        &["base", "remote", "engine", "access", "fanout", "commit", "read", "features", "admin"],
        &["features"],
    ),
    ("http", &["base", "limits", "server", "gateway", "routing", "middleware", "api", "web"], &[]),
    ("precast", &["output", "files", "settings", "commands"], &["commands"]),
];

#[test]
fn every_crate_keeps_to_its_layers() {
    let mut violations = Vec::new();
    for &(name, layers, independent) in CRATES {
        let root = source_folder(name);
        for folder in layers.iter().chain(independent) {
            assert!(root.join(folder).is_dir(), "crates/{name}/src/{folder} is listed, but is no folder");
        }
        let found = rules::check(&Layout { layers, independent }, &sources(&root, ""));
        violations.extend(found.iter().map(|violation| format!("crates/{name}/src/{violation}")));
    }
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

/// Features declare their tables apart, and two with one number would read each other's rows.
#[test]
fn no_table_number_is_used_twice() {
    let mut numbers = Vec::new();
    for (path, text) in sources(&source_folder("node"), "") {
        let declarations =
            ["Table::json(", "Table::text("].into_iter().flat_map(|call| text.split(call).skip(1));
        numbers.extend(
            declarations.map(|rest| (table_number(rest.split(',').next().unwrap().trim()), path.clone())),
        );
    }
    numbers.sort();
    assert!(numbers.len() > 15, "the declarations were not found");
    for pair in numbers.windows(2) {
        assert!(
            pair[0].0 != pair[1].0,
            "{pair:?}; the numbers in use are {:?}",
            Vec::from_iter(numbers.iter().map(|it| it.0))
        );
    }
}

fn table_number(argument: &str) -> u8 {
    match argument {
        "TableId::SETTINGS.0" => TableId::SETTINGS.0,
        "TableId::CHANGES.0" => TableId::CHANGES.0,
        "PENDING_REMOVALS_ID.0" => 17,
        "HIDDEN_ID.0" => 29,
        number => number.parse().expect("a table's number is a literal"),
    }
}

fn source_folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src")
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
