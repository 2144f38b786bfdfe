//! Results: a table for a person, JSON Lines for a program.

use std::io::{Write, stdout};

use anyhow::Result;
use comfy_table::{ColumnConstraint, ContentArrangement, Row, Table, presets::NOTHING};
use precast_protocol::{Item, SignedDocument};
use serde::Serialize;
use serde_json::Value;

use super::terminal::escape;

/// A value in a listing is cut after this many characters.
const PREVIEW_CHARS: usize = 60;

/// How results are printed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Table,
    JsonLines,
}

pub(crate) fn print_line(line: &str) -> Result<()> {
    Ok(writeln!(stdout(), "{}", escape(line))?)
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print_line(&serde_json::to_string(value)?)
}

/// One thing, member by member.
pub(crate) fn print_object(format: Format, object: &Value) -> Result<()> {
    if format == Format::JsonLines {
        return print_json(object);
    }
    let members = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    print_members(members.map(|(name, value)| (name.as_str(), plain(value))))
}

/// One document, whole.
pub(crate) fn print_document(format: Format, signed: &SignedDocument) -> Result<()> {
    let Some(document) = signed.parse().ok().filter(|_| format == Format::Table) else {
        return print_json(signed);
    };
    let members = [
        ("key", document.key.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("ccfs", document.ccfs()),
        ("author", document.author.to_string()),
        ("createdAt", document.created_at.to_string()),
        ("schema", document.schema),
        ("policy", document.policy.map(|policy| policy.to_string()).unwrap_or_default()),
    ];
    let destinations = document.distributes.iter().map(|key| ("distributes", key.to_string()));
    print_members(members.into_iter().filter(|(_, text)| !text.is_empty()).chain(destinations))?;
    print_line("")?;
    serde_json::to_string_pretty(&document.value)?.lines().try_for_each(print_line)
}

pub(crate) fn print_members<'a>(mut members: impl Iterator<Item = (&'a str, String)>) -> Result<()> {
    members.try_for_each(|(name, text)| print_line(&format!("{name:<12}{text}")))
}

/// Many things. JSON Lines are printed as they come, and a table once it is finished.
pub(crate) struct Rows {
    columns: &'static [&'static str],
    table: Option<Table>,
}

impl Rows {
    pub(crate) fn new(format: Format, columns: &'static [&'static str]) -> Self {
        let mut table = Table::new();
        table.load_style(NOTHING);
        // A terminal that does not know its size says 0.
        if table.width() > Some(0) {
            table.set_content_arrangement(ContentArrangement::Dynamic);
        }
        table.set_header(columns.iter().map(|column| column.to_uppercase()));
        // What is copied from a table, or read at a glance, must not wrap.
        for (column, name) in table.column_iter_mut().zip(columns) {
            if ["author", "ccid", "ckid", "created", "id"].contains(name) {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        Self { columns, table: (format == Format::Table).then_some(table) }
    }

    /// For [`Self::add_item`].
    pub(crate) fn of_items(format: Format) -> Self {
        Self::new(format, &["key", "created", "schema", "value"])
    }

    /// The table shows the members that its columns are named after.
    pub(crate) fn add_object(&mut self, object: &Value) -> Result<()> {
        let columns = self.columns;
        self.add(object, || columns.iter().map(|column| preview(&object[column])).collect())
    }

    /// Prints these objects, with their texts whole.
    pub(crate) fn of(mut self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        for object in objects {
            let columns = self.columns;
            self.add(&object, || columns.iter().map(|column| plain(&object[column])).collect())?;
        }
        self.finish()
    }

    /// The table leaves `base` out of the key.
    pub(crate) fn add_item(&mut self, item: &Item, base: &str) -> Result<()> {
        self.add(item, || {
            let ccfs = item.document().and_then(|signed| signed.ccfs.as_deref());
            let key = item.cckv().or(ccfs).unwrap_or_default();
            let key = key.strip_prefix(base).unwrap_or(key);
            match item {
                Item::Key { .. } => vec![format!("{key}/")],
                Item::Document(signed) => [key.to_owned()].into_iter().chain(summary(signed)).collect(),
            }
        })
    }

    fn add(&mut self, json: &impl Serialize, cells: impl FnOnce() -> Vec<String>) -> Result<()> {
        let Some(table) = &mut self.table else { return print_json(json) };
        table.add_row(Row::from(cells().iter().map(|cell| escape(cell))));
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<()> {
        match self.table {
            Some(table) if table.is_empty() => print_line("(nothing)"),
            Some(table) => Ok(writeln!(stdout(), "{}", table.trim_fmt())?),
            None => Ok(()),
        }
    }
}

/// A document's time to the second, the end of its schema, and the start of its value.
pub(crate) fn summary(signed: &SignedDocument) -> [String; 3] {
    let Ok(document) = signed.parse() else {
        return [String::new(), String::new(), preview(&signed.document.as_str().into())];
    };
    let schema = document.schema.rsplit('/').next().unwrap_or_default().trim_end_matches(".json");
    let value = match document.href() {
        Some(href) => format!("-> {href}"),
        None => preview(&document.value),
    };
    [format!("{}Z", &document.created_at.to_string()[..19]), schema.to_owned(), value]
}

fn preview(value: &Value) -> String {
    let text = plain(value);
    text.char_indices().nth(PREVIEW_CHARS).map_or(text.clone(), |(end, _)| format!("{}...", &text[..end]))
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
