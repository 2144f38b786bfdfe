//! Reads what each module of a crate defines and imports, and finds where a path leads.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::{
    Attribute, Item, UseTree,
    visit::{self, Visit},
};

/// The segments of a path. A module's are counted from the crate root, which has none.
pub(super) type Segments = Vec<String>;

/// Ends the search among glob imports that lead to each other.
const MAX_HOPS: usize = 8;

#[derive(Default)]
pub(super) struct Module {
    pub(super) file: String,
    pub(super) imports: Vec<Import>,
    /// The types that it has an inherent `impl` of.
    pub(super) implemented: Vec<Segments>,
    defined: BTreeSet<String>,
    /// The path behind each name that a `use` brings in.
    aliases: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
}

pub(super) struct Import {
    pub(super) path: Segments,
    pub(super) kind: ImportKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ImportKind {
    Use,
    ReExport,
    /// A path in code, in a macro's arguments or in an attribute.
    Inline,
}

/// Where a path leads: to a module itself, or to an item in it.
pub(super) struct Target {
    pub(super) module: Segments,
    pub(super) is_item: bool,
}

/// A crate's modules, without those under `#[cfg(test)]`.
#[derive(Default)]
pub(super) struct Modules {
    pub(super) by_path: BTreeMap<Segments, Module>,
    test_only: Vec<Segments>,
}

impl Modules {
    pub(super) fn read(sources: &[(String, String)]) -> Self {
        let mut modules = Self::default();
        for (file, text) in sources {
            let syntax = syn::parse_file(text).unwrap_or_else(|error| panic!("{file}: {error}"));
            modules.add(file, module_path(file), &syntax.items);
        }
        modules.by_path.retain(|path, _| !modules.test_only.iter().any(|test| path.starts_with(test)));
        modules
    }

    fn add(&mut self, file: &str, path: Segments, items: &[Item]) {
        let mut module = Module { file: file.into(), ..Module::default() };
        for item in items {
            let Item::Mod(child) = item else {
                module.defined.extend(name_of(item).map(ToString::to_string));
                module.visit_item(item);
                continue;
            };
            let child_path = joined(&path, &[child.ident.to_string()]);
            if is_test_only(&child.attrs) {
                self.test_only.push(child_path);
            } else if let Some((_, items)) = &child.content {
                self.add(file, child_path, items);
            }
        }
        self.by_path.insert(path, module);
    }

    /// The module that `path` names before any re-export is followed, and the segments that are left.
    pub(super) fn as_written<'a>(&self, from: &[String], mut path: &'a [String]) -> (Segments, &'a [String]) {
        let mut module = from.to_vec();
        while let [first, rest @ ..] = path {
            let child = joined(&module, std::slice::from_ref(first));
            match first.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ if self.by_path.contains_key(&child) => module = child,
                _ => break,
            }
            path = rest;
        }
        (module, path)
    }

    /// Where what `path` names is defined. `None` if that is another crate, or nowhere.
    pub(super) fn resolve(&self, from: &[String], path: &[String]) -> Option<Target> {
        self.follow(from, path, MAX_HOPS)
    }

    fn follow(&self, from: &[String], path: &[String], hops_left: usize) -> Option<Target> {
        let hops_left = hops_left.checked_sub(1)?;
        let (module, rest) = self.as_written(from, path);
        let Some((name, tail)) = rest.split_first() else { return Some(Target { module, is_item: false }) };
        let content = self.by_path.get(&module)?;
        if name == "*" || content.defined.contains(name) {
            return Some(Target { module, is_item: true });
        }
        if let Some(alias) = content.aliases.get(name) {
            return self.follow(&module, &joined(alias, tail), hops_left);
        }
        let mut globs = content.globs.iter().filter(|glob| !self.is_external(&module, glob));
        let through_glob = globs.find_map(|glob| self.follow(&module, &joined(glob, rest), hops_left));
        // An item that a macro defines is not in `defined`, but a path to its module shows where it is.
        let is_macro_made = module != from && hops_left + 1 == MAX_HOPS;
        through_glob.or(is_macro_made.then_some(Target { module, is_item: true }))
    }

    fn is_external(&self, from: &[String], path: &[String]) -> bool {
        let is_unqualified = self.as_written(from, path).1.len() == path.len();
        is_unqualified && !self.by_path[from].aliases.contains_key(&path[0])
    }
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, kind: ImportKind) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, kind);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree, kind));
            }
            UseTree::Glob(_) => {
                self.globs.push(path.clone());
                path.push("*".into());
                return self.imports.push(Import { path, kind });
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        self.aliases.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.imports.push(Import { path, kind });
    }

    /// Finds the paths among tokens that syn does not parse. A lone word there may be anything, so it is passed over.
    fn add_paths_in(&mut self, tokens: TokenStream) {
        let mut paths: Vec<Segments> = Vec::new();
        let mut is_after_separator = false;
        let mut is_after_first_colon = false;
        for token in tokens {
            match &token {
                TokenTree::Group(group) => self.add_paths_in(group.stream()),
                TokenTree::Ident(word) => match paths.last_mut() {
                    Some(path) if is_after_separator => path.push(word.to_string()),
                    _ => paths.push(vec![word.to_string()]),
                },
                _ => {}
            }
            let colon = match &token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => Some(mark.spacing()),
                _ => None,
            };
            is_after_separator = is_after_first_colon && colon.is_some();
            is_after_first_colon = colon == Some(Spacing::Joint);
        }
        let qualified = paths.into_iter().filter(|path| path.len() > 1);
        self.imports.extend(qualified.map(|path| Import { path, kind: ImportKind::Inline }));
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_private = matches!(item.vis, syn::Visibility::Inherited);
        self.add_use(Vec::new(), &item.tree, if is_private { ImportKind::Use } else { ImportKind::ReExport });
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        if let (None, syn::Type::Path(implemented)) = (&item.trait_, &*item.self_ty) {
            self.implemented.push(segments_of(&implemented.path));
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.imports.push(Import { path: segments_of(path), kind: ImportKind::Inline });
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_paths_in(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.add_paths_in(list.tokens.clone());
    }
}

fn module_path(file: &str) -> Segments {
    if ["lib.rs", "main.rs"].contains(&file) {
        return Vec::new();
    }
    let path = file.trim_end_matches(".rs").trim_end_matches("/mod");
    path.split('/').map(str::to_owned).collect()
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

fn segments_of(path: &syn::Path) -> Segments {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn joined(start: &[String], end: &[String]) -> Segments {
    [start, end].concat()
}
