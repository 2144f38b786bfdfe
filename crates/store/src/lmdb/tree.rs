//! Keeps the key hierarchy: a directory exists exactly while some current record is below it.

use precast_protocol::{Order, key::SCHEME};

use super::{
    layout::{END, Facet, Id, List, Node, Posting, ROOT, child_key, split},
    writer::Writer,
};
use crate::{Position, Result};

/// One segment of a key: its name, the directory that holds it, and that directory's URI.
struct Step<'a> {
    directory: Id,
    directory_uri: &'a str,
    name: &'a str,
}

impl Writer<'_> {
    /// Makes a record the one at `key`.
    pub(super) fn add_to_tree(&mut self, key: &str, position: Position, posting: Posting) -> Result<()> {
        let path = self.path(key)?;
        for list in lists(&path, posting) {
            self.put(self.tables.lists, &list.key(position), &posting)?;
        }
        self.edit_node(&path[0], |node| node.record = Some((position, posting)))
    }

    /// Takes a record out of the lists, and off `key` unless a newer one is there already.
    pub(super) fn remove_from_tree(&mut self, key: &str, position: Position, posting: Posting) -> Result<()> {
        let path = self.path(key)?;
        for list in lists(&path, posting) {
            self.delete(self.tables.lists, &list.key(position))?;
        }
        self.edit_node(&path[0], |node| node.record = node.record.filter(|(held, _)| *held != position))?;
        for (step, above) in path.iter().zip(&path[1..]) {
            if self.reader().nodes(step.directory, (&[], &[END]), Order::Asc)?.next().is_some() {
                break;
            }
            self.delete(self.tables.directories, step.directory_uri.as_bytes())?;
            self.edit_node(above, |node| node.directory = None)?;
        }
        Ok(())
    }

    /// The steps from `key` up to its owner, with missing directories made on the way.
    fn path<'a>(&mut self, key: &'a str) -> Result<Vec<Step<'a>>> {
        let mut path: Vec<Step<'a>> = Vec::new();
        let mut directory = ROOT;
        for (slash, _) in key.match_indices('/').filter(|(slash, _)| *slash >= SCHEME.len()) {
            let (directory_uri, name) = split(&key[..slash]);
            let step = Step { directory, directory_uri, name };
            directory = match self.reader().node(directory, name)?.directory {
                Some(existing) => existing,
                None => {
                    let made = self.new_id(self.tables.directories, &key.as_bytes()[..=slash])?;
                    self.edit_node(&step, |node| node.directory = Some(made))?;
                    made
                }
            };
            path.push(step);
        }
        let (directory_uri, name) = split(key);
        path.push(Step { directory, directory_uri, name });
        path.reverse();
        Ok(path)
    }

    fn edit_node(&mut self, step: &Step<'_>, edit: impl FnOnce(&mut Node)) -> Result<()> {
        let mut node = self.reader().node(step.directory, step.name)?;
        edit(&mut node);
        let key = child_key(step.directory, step.name.as_bytes());
        match node {
            Node { record: None, directory: None } => self.delete(self.tables.children, &key),
            _ => self.put(self.tables.children, &key, &node),
        }
    }
}

/// Every list that holds the record at the start of `path`.
fn lists(path: &[Step<'_>], posting: Posting) -> Vec<List> {
    let facets = [Facet::Schema(posting.schema), Facet::Author(posting.author)];
    let parent = path[0].directory;
    (facets.into_iter().flat_map(|facet| [List::Children(parent, facet), List::Deeper(ROOT, facet)]))
        .chain([List::Children(parent, Facet::All)])
        .chain(path[1..].iter().map(|step| List::Deeper(step.directory, Facet::All)))
        .collect()
}
