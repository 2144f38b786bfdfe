//! The rules. Each violation is one line that starts with its file.

use std::collections::{BTreeMap, BTreeSet};

use super::modules::{Import, ImportKind, Modules, Segments};

/// Stands for a module's own items, as one more sibling of its children.
const OWN_ITEMS: &str = "mod.rs";

pub(super) struct Layout<'a> {
    /// The top-level folders. Each may import only those before it.
    pub(super) layers: &'a [&'a str],
    /// Folders, such as `a/b`, whose children must not import each other.
    pub(super) independent: &'a [&'a str],
}

/// For each pair of siblings of which the first imports the second, the first such import.
type Dependencies = BTreeMap<(Segments, Segments), String>;

/// `sources` are the paths below `src`, each with its text.
pub(super) fn check(layout: &Layout<'_>, sources: &[(String, String)]) -> BTreeSet<String> {
    let modules = Modules::read(sources);
    let mut violations = BTreeSet::new();
    let mut dependencies = Dependencies::new();
    for (from, module) in &modules.by_path {
        let file = &module.file;
        let is_in_layer = file.split_once('/').is_some_and(|(folder, _)| layout.layers.contains(&folder));
        if !is_in_layer && !["lib.rs", "main.rs"].contains(&file.as_str()) {
            violations.insert(format!("{file}: is outside every layer"));
            continue;
        }
        for import in &module.imports {
            let place = format!("{file}: `{}`", import.path.join("::"));
            let (written, defining) = targets_of(&modules, from, import);
            if let Some(problem) =
                written.iter().chain(&defining).find_map(|to| layout.problem_with(from, to))
            {
                violations.insert(format!("{place} {problem}"));
            } else if let Some(pair) = defining.and_then(|to| siblings(from, &to)) {
                dependencies.entry(pair).or_insert(place);
            }
        }
        for path in &module.implemented {
            if modules.resolve(from, path).is_some_and(|target| target.module.first() != from.first()) {
                violations
                    .insert(format!("{file}: `impl {}` is for a type of another layer", path.join("::")));
            }
        }
    }
    for ((from, to), place) in &dependencies {
        if let Some(way_back) = find_way(&dependencies, to, from, &mut BTreeSet::new()) {
            violations.insert(format!("{place} is part of the cycle {} -> {way_back}", from.join("/")));
        }
    }
    violations
}

/// The module that an import names, and the one that defines what it imports. A re-export makes them differ.
fn targets_of(modules: &Modules, from: &[String], import: &Import) -> (Option<Segments>, Option<Segments>) {
    let (written, rest) = modules.as_written(from, &import.path);
    let is_inline = import.kind == ImportKind::Inline;
    let defining = modules.resolve(from, &import.path).filter(|target| {
        // A variable may have a module's name, and naming a module above one's own uses none of its items.
        let is_only_a_name = !target.is_item && (is_inline || from.starts_with(&target.module));
        let passes_on_a_child = import.kind == ImportKind::ReExport && target.module.starts_with(from);
        !is_only_a_name && !passes_on_a_child
    });
    ((!rest.is_empty()).then_some(written), defining.map(|target| target.module))
}

impl Layout<'_> {
    fn problem_with(&self, from: &[String], to: &[String]) -> Option<String> {
        let own_layer = from.first()?;
        let Some(other_layer) = to.first() else { return Some("is an item of the crate root".into()) };
        let height = |name: &String| self.layers.iter().position(|layer| layer == name);
        if height(other_layer) > height(own_layer) {
            return Some(format!("points up from {own_layer} to {other_layer}"));
        }
        let shared = shared_depth(from, to);
        let folder = from[..shared].join("/");
        let is_between_children = shared < from.len() && shared < to.len();
        let is_forbidden = is_between_children && self.independent.contains(&folder.as_str());
        is_forbidden.then(|| format!("joins two independent parts of {folder}"))
    }
}

/// The two children of their nearest common module that `from` and `to` are in.
fn siblings(from: &[String], to: &[String]) -> Option<(Segments, Segments)> {
    let shared = shared_depth(from, to);
    let sibling = |path: &[String]| {
        let name = path.get(shared).map_or(OWN_ITEMS, String::as_str);
        [&path[..shared], &[name.to_owned()]].concat()
    };
    (from != to).then(|| (sibling(from), sibling(to)))
}

fn shared_depth(left: &[String], right: &[String]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

/// A chain of imports from `start` to `goal`, written as `a -> b`.
fn find_way<'a>(
    dependencies: &'a Dependencies,
    start: &'a Segments,
    goal: &Segments,
    seen: &mut BTreeSet<&'a Segments>,
) -> Option<String> {
    if start == goal {
        return Some(goal.join("/"));
    }
    if !seen.insert(start) {
        return None;
    }
    let mut next_steps = dependencies.keys().filter(|(from, _)| from == start);
    let rest = next_steps.find_map(|(_, next)| find_way(dependencies, next, goal, seen))?;
    Some(format!("{} -> {rest}", start.join("/")))
}
