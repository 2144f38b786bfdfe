//! The one way out for a stored document. Responses are written from [`Readable`]s, and only a [`Gate`],
//! which is bound to a requester, can make one.

use precast_policy::{Action, Verdict};
use precast_protocol::key;
use precast_store::{Child, Entry, Role, Status};

use super::{
    case::{ActedOn, Case},
    requester::Requester,
    stored::Permission,
    view::AccessView,
};
use crate::base::Result;

pub(crate) struct Gate<'a, 'v> {
    pub(crate) view: &'a mut AccessView<'v>,
    pub(crate) requester: &'a Requester,
}

/// A document that the requester may read.
pub(crate) struct Readable {
    entry: Entry,
    /// A Reference's target, which the requester may read too.
    target: Option<Box<Readable>>,
}

/// A key that the requester may see in a listing by key.
pub(crate) enum ListedKey {
    /// It has only keys below it.
    Bare(String),
    Record(Box<Readable>),
}

impl Gate<'_, '_> {
    /// Lets through what the requester may read, leaving each entry in its place.
    pub(crate) async fn admit(&mut self, mut entries: Vec<Option<Entry>>) -> Result<Vec<Option<Readable>>> {
        if self.view.hidden().await?.is_some() {
            Box::pin(self.drop_hidden(&mut entries, |_| false)).await?;
        }
        self.admit_by_policy(entries).await
    }

    /// As [`Self::admit`], but also what moderators have hidden.
    pub(crate) async fn admit_by_policy(
        &mut self,
        entries: Vec<Option<Entry>>,
    ) -> Result<Vec<Option<Readable>>> {
        let mut present: Vec<&Entry> = Vec::with_capacity(entries.len());
        present.extend(entries.iter().flatten());
        let mut verdicts =
            self.view.authorize_stored(self.requester, Permission::Read, &present).await?.into_iter();
        let admit = |entry: Option<Entry>| {
            entry
                .filter(|_| verdicts.next() == Some(Verdict::Permitted))
                .map(|entry| Readable { entry, target: None })
        };
        Ok(entries.into_iter().map(admit).collect())
    }

    /// Lets through what the requester may read of the log (CIP-16 §3.4).
    ///
    /// The policy that protected a deleted or forgotten document may be gone too, so such a one goes only to
    /// its author, its owner and the system account.
    pub(crate) async fn admit_logged(&mut self, entries: Vec<Entry>) -> Result<Vec<Option<Readable>>> {
        self.admit_from_log(entries, |_| false).await
    }

    /// As [`Self::admit_logged`], but with the requester's own documents whatever hides or protects them.
    pub(crate) async fn admit_exported(&mut self, entries: Vec<Entry>) -> Result<Vec<Option<Readable>>> {
        let requester = self.requester;
        self.admit_from_log(entries, |entry| requester.is(&entry.author)).await
    }

    /// Takes out what moderators have hidden, unless it is spared. Says whether anything is hidden, spared or not.
    pub(crate) async fn drop_hidden(
        &mut self,
        entries: &mut [Option<Entry>],
        is_spared: impl Fn(&Entry) -> bool,
    ) -> Result<bool> {
        let Some(hidden) = self.view.hidden().await? else { return Ok(false) };
        let verdicts = hidden.test(self.view, &Vec::from_iter(entries.iter().flatten())).await?;
        let (is_any_hidden, mut verdicts) = (verdicts.contains(&true), verdicts.into_iter());
        for entry in entries {
            entry.take_if(|entry| verdicts.next() == Some(true) && !is_spared(entry));
        }
        Ok(is_any_hidden)
    }

    async fn admit_from_log(
        &mut self,
        entries: Vec<Entry>,
        is_spared: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<Option<Readable>>> {
        let (requester, mut entries) = (self.requester, Vec::from_iter(entries.into_iter().map(Some)));
        self.drop_hidden(&mut entries, &is_spared).await?;
        let sort = |entry: Option<Entry>| {
            let Some(entry) = entry else { return (None, None) };
            let has_policy = matches!(entry.role, Role::Record(_) | Role::Association(_));
            let is_entitled =
                !has_policy || is_spared(&entry) || requester.is_system() || requester.is(entry.owner());
            match (is_entitled, entry.is_held()) {
                _ if entry.is_tombstone() => (None, None),
                (false, true) => (None, Some(entry)),
                (false, false) if !requester.is(&entry.author) => (None, None),
                _ => (Some(Readable { entry, target: None }), None),
            }
        };
        let (entitled, to_judge): (Vec<Option<Readable>>, Vec<Option<Entry>>) =
            entries.into_iter().map(sort).unzip();
        Ok(entitled
            .into_iter()
            .zip(self.admit_by_policy(to_judge).await?)
            .map(|(entitled, judged)| entitled.or(judged))
            .collect())
    }

    pub(crate) async fn admit_one(&mut self, entry: Entry) -> Result<Option<Readable>> {
        Ok(self.admit(vec![Some(entry)]).await?.pop().flatten())
    }

    /// Lets through what the requester may see of a listing by key.
    pub(crate) async fn admit_children(&mut self, children: Vec<Child>) -> Result<Vec<ListedKey>> {
        let split =
            children.into_iter().map(|child| (child.entry.is_none().then_some(child.key), child.entry));
        let (bare_keys, entries): (Vec<Option<String>>, Vec<Option<Entry>>) = split.unzip();
        let mut rows = self.admit(entries).await?;
        self.attach_targets(&mut rows).await?;
        let named: Vec<&str> = bare_keys.iter().flatten().map(String::as_str).collect();
        let mut admitted = self.admit_keys(&named).await?.into_iter();
        let listed = bare_keys.into_iter().zip(rows).filter_map(|(bare_key, row)| match bare_key {
            Some(key) => admitted.next()?.then_some(ListedKey::Bare(key)),
            None => row.map(|row| ListedKey::Record(row.into())),
        });
        Ok(listed.collect())
    }

    /// Whether each key without a document may be named. Only its ancestors decide (CIP-5 §3.2.1).
    pub(crate) async fn admit_keys(&mut self, keys: &[&str]) -> Result<Vec<bool>> {
        let case = |uri| Case { action: Action::RecordRead, uri, own: None, acted: ActedOn::BareKey };
        let cases: Vec<Case<'_>> = keys.iter().copied().map(case).collect();
        let verdicts = self.view.authorize(self.requester, &cases).await?;
        let hidden = self.view.hidden().await?;
        let is_hidden = |key: &str| hidden.as_ref().is_some_and(|hidden| hidden.has_author(key::owner(key)));
        Ok(keys
            .iter()
            .zip(verdicts)
            .map(|(key, verdict)| verdict == Verdict::Permitted && !is_hidden(key))
            .collect())
    }

    /// Gives each Reference its target, if that is held here and passes the gate itself (CIP-5 §3.3).
    pub(crate) async fn attach_targets(&mut self, rows: &mut [Option<Readable>]) -> Result<()> {
        let rows = Vec::from_iter(rows.iter_mut().flatten().filter(|row| row.entry.reference().is_some()));
        if rows.is_empty() {
            return Ok(());
        }
        let mut targets = self.view.held_targets(&Vec::from_iter(rows.iter().map(|row| &row.entry))).await?;
        for (row, target) in rows.iter().zip(&mut targets) {
            // A generated Reference vouches for its author, and the key may have changed hands since.
            target
                .take_if(|target| row.entry.generated_href().is_some() && target.author != row.entry.author);
        }
        for (row, target) in rows.into_iter().zip(self.admit(targets).await?) {
            row.target = target.map(Box::new);
        }
        Ok(())
    }
}

impl Readable {
    pub(crate) fn entry(&self) -> &Entry {
        &self.entry
    }

    /// The target that goes into its `references`.
    pub(crate) fn target(&self) -> Option<&Self> {
        self.target.as_deref()
    }

    /// Roughly how much [`Self::write`] appends.
    pub(crate) fn size(&self) -> usize {
        self.entry.signed.len() + 256 + self.target.as_ref().map_or(0, |target| target.size() + 128)
    }

    /// Appends the Signed Document with its addresses.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        self.write_signed(out);
        match (&self.entry.role, self.entry.status) {
            (Role::Record(record), Status::Current) => write_member(out, ",\"cckv\":", Some(&record.key)),
            (Role::Entity(_), Status::Current) => {
                write_member(out, ",\"cckv\":", Some(&format!("cckv://{}", self.entry.author)))
            }
            _ => {}
        }
        self.write_ccfs(out);
        write_references(out, self.bundled_target());
        out.push(b'}');
    }

    /// Appends it as an item of the log, which has no `cckv` (CIP-16 §3.2).
    pub(crate) fn write_logged(&self, out: &mut Vec<u8>) {
        self.write_signed(out);
        self.write_ccfs(out);
        out.push(b'}');
    }

    /// Appends it as a line of an export, with what another server needs to verify it: a generated Reference's
    /// target, if that is not in the export, and another author's Entity Document.
    pub(crate) fn write_exported(&self, out: &mut Vec<u8>, author: Option<&Self>) {
        self.write_signed(out);
        let is_needed = |target: &&Self| {
            self.entry.generated_href().is_some() && target.entry.owner() != self.entry.owner()
        };
        let author = author.map(|entity| (format!("cckv://{}", self.entry.author), entity));
        let author = author.as_ref().map(|(uri, entity)| (uri.as_str(), *entity));
        write_references(
            out,
            self.bundled_target().filter(|(_, target)| is_needed(target)).into_iter().chain(author),
        );
        out.extend_from_slice(b"}\n");
    }

    /// Leaves the object open.
    fn write_signed(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.entry.signed.strip_suffix(b"}").unwrap_or_default());
    }

    fn write_ccfs(&self, out: &mut Vec<u8>) {
        // An owner holds nothing that JSON escapes.
        for piece in [",\"ccfs\":\"ccfs://", self.entry.owner(), "/concrnt/"] {
            out.extend_from_slice(piece.as_bytes());
        }
        out.extend_from_slice(&self.entry.cdid.to_ascii());
        out.push(b'"');
    }

    fn bundled_target(&self) -> Option<(&str, &Self)> {
        Some((&self.entry.reference()?.href, self.target.as_ref()?))
    }

    pub(crate) fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(self.size());
        self.write(&mut json);
        json
    }
}

fn write_references<'a>(out: &mut Vec<u8>, references: impl IntoIterator<Item = (&'a str, &'a Readable)>) {
    let start = out.len();
    for (uri, document) in references {
        write_member(out, if out.len() == start { ",\"references\":{" } else { "," }, Some(uri));
        out.push(b':');
        document.write(out);
    }
    if out.len() > start {
        out.push(b'}');
    }
}

/// Appends `opening` as it is, and `value` as JSON.
pub(crate) fn write_member(out: &mut Vec<u8>, opening: &str, value: Option<&str>) {
    out.extend_from_slice(opening.as_bytes());
    // With no early exit the test takes many bytes at a time, and hardly any key needs an escape.
    let is_plain =
        |text: &&str| text.bytes().fold(true, |all, byte| all & !matches!(byte, ..b' ' | b'"' | b'\\'));
    match value.filter(is_plain) {
        Some(text) => ["\"", text, "\""].iter().for_each(|piece| out.extend_from_slice(piece.as_bytes())),
        None => serde_json::to_writer(out, &value).expect("a Vec takes any write"),
    }
}
