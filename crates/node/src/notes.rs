//! Going through a shelf of notes, and taking notes off it.

use precast_store::{Effect, Shelf};

use crate::{Node, Result, writer::Write};

const NOTES_PER_READ: usize = 256;

impl Node {
    /// Goes through the notes whose names start with `prefix`, and applies what `visit` gives for each.
    pub(crate) async fn visit_notes(
        &self,
        shelf: Shelf,
        prefix: &str,
        mut visit: impl FnMut(&str, &str) -> Result<Vec<Effect>>,
    ) -> Result<()> {
        // The listing leaves out the name that it starts from.
        let mut snapshot = self.core.store.snapshot().await?;
        let mut notes =
            Vec::from_iter(snapshot.note(shelf, prefix).await?.map(|text| (prefix.to_owned(), text)));
        notes.extend(snapshot.notes(shelf, prefix, NOTES_PER_READ).await?);
        drop(snapshot);
        loop {
            notes.retain(|(name, _)| name.starts_with(prefix));
            let Some((last, _)) = notes.last() else { return Ok(()) };
            let effects =
                notes.iter().map(|(name, text)| visit(name, text)).collect::<Result<Vec<_>>>()?.concat();
            if !effects.is_empty() {
                self.write_one(Write::Plain(effects)).await?;
            }
            notes = self.core.store.snapshot().await?.notes(shelf, last, NOTES_PER_READ).await?;
        }
    }
}

pub(crate) fn removal(shelf: Shelf, name: &str) -> Effect {
    Effect::Note { shelf, name: name.to_owned(), text: None }
}
