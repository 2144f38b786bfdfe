//! Small crates that show what the rules catch, and what they allow.

use super::rules::{self, Layout};

/// The layers are `low` and `high`, and the children of `high` are independent. `files` replace the empty defaults.
#[track_caller]
fn check(files: &[(&str, &str)], expected: &[&str]) {
    let defaults = [("lib.rs", ""), ("low/mod.rs", ""), ("high/mod.rs", "")];
    let sources = defaults.iter().chain(files).map(|&(file, text)| (file.into(), text.into()));
    let layout = Layout { layers: &["low", "high"], independent: &["high"] };
    assert_eq!(Vec::from_iter(rules::check(&layout, &Vec::from_iter(sources))), expected);
}

#[test]
fn a_file_outside_the_layers_is_caught() {
    check(
        &[("loose.rs", ""), ("other/mod.rs", "")],
        &["loose.rs: is outside every layer", "other/mod.rs: is outside every layer"],
    );
}

#[test]
fn an_import_that_points_up_is_caught_however_it_is_written() {
    for (code, path) in [
        ("use crate::{high::{A as B}};", "crate::high::A"),
        ("use crate::high::*;", "crate::high::*"),
        ("fn f() { super::high::A::new(); }", "super::high::A::new"),
        ("fn f() { vec![(x, crate::high::A)]; }", "crate::high::A"),
        ("#[arg(parser = crate::high::A)] struct S;", "crate::high::A"),
    ] {
        let expected = format!("low/mod.rs: `{path}` points up from low to high");
        check(&[("low/mod.rs", code), ("high/mod.rs", "pub struct A;")], &[&expected]);
    }
}

#[test]
fn an_item_of_the_crate_root_is_caught_even_if_it_is_a_re_export() {
    check(
        &[
            ("lib.rs", "pub use low::A; struct App;"),
            ("low/mod.rs", "pub struct A;"),
            ("high/mod.rs", "use crate::{A, App};"),
        ],
        &[
            "high/mod.rs: `crate::A` is an item of the crate root",
            "high/mod.rs: `crate::App` is an item of the crate root",
        ],
    );
}

#[test]
fn a_cycle_is_caught_through_re_exports_and_folders() {
    check(
        &[
            ("low/mod.rs", "pub use a::A; pub use b::*;"),
            ("low/a.rs", "use super::B; pub struct A;"),
            ("low/b/mod.rs", "pub struct B;"),
            ("low/b/deep.rs", "use crate::low::A;"),
        ],
        &[
            "low/a.rs: `super::B` is part of the cycle low/a -> low/b -> low/a",
            "low/b/deep.rs: `crate::low::A` is part of the cycle low/b -> low/a -> low/b",
        ],
    );
}

#[test]
fn the_items_of_a_mod_rs_are_one_more_sibling() {
    let child = ("low/a.rs", "use super::Shared; pub struct A;");
    check(&[("low/mod.rs", "pub use a::A; struct Shared;"), child], &[]);
    check(
        &[("low/mod.rs", "pub use a::A; struct Shared(A);"), child],
        &[
            "low/a.rs: `super::Shared` is part of the cycle low/a -> low/mod.rs -> low/a",
            "low/mod.rs: `A` is part of the cycle low/mod.rs -> low/a -> low/mod.rs",
        ],
    );
}

#[test]
fn an_inherent_impl_for_another_layer_is_caught() {
    let low = ("low/mod.rs", "pub struct A;");
    check(&[low, ("high/mod.rs", "use crate::low::A; impl Clone for A {}")], &[]);
    check(
        &[low, ("high/mod.rs", "use crate::low::A; impl A {}")],
        &["high/mod.rs: `impl A` is for a type of another layer"],
    );
}

#[test]
fn an_import_between_independent_folders_is_caught() {
    check(
        &[
            ("high/mod.rs", "pub use b::B; fn f() { a::run(); }"),
            ("high/a/mod.rs", "use super::B; pub fn run() {}"),
            ("high/b/mod.rs", "pub struct B;"),
        ],
        &["high/a/mod.rs: `super::B` joins two independent parts of high"],
    );
}

#[test]
fn test_modules_may_import_anything() {
    check(
        &[
            ("low/mod.rs", "#[cfg(test)] mod inline { use crate::high::A; } #[cfg(test)] mod tests;"),
            ("low/tests.rs", "use crate::high::A;"),
            ("high/mod.rs", "pub struct A;"),
        ],
        &[],
    );
}
