//! Keeps signature checks off the writer's thread, where every other write would wait for them.
//!
//! A commit's own signature is checked before it queues. Whether another one has to be, such as that of a bundled
//! Entity Document, shows only in the transaction. The write is then handed back, as for a missing fetch.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
};

use precast_protocol::SignedDocument;
use serde_json::json;

use crate::base::{Error, Result};

pub(super) const WRITER_THREAD: &str = "writer";

/// The type of the result, and the document with its proof.
type CheckKey = (TypeId, String);
type Checked = Result<Arc<dyn Any + Send + Sync>>;

#[derive(Default)]
pub(crate) struct DeferredChecks {
    done: HashMap<CheckKey, Checked>,
    missing: HashMap<CheckKey, Box<dyn FnOnce() -> Checked + Send + Sync>>,
}

impl DeferredChecks {
    pub(super) fn get<T: Send + Sync + 'static>(
        &mut self,
        signed: &SignedDocument,
        check: fn(&SignedDocument) -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), json!([signed.document, signed.proof]).to_string());
        if let Some(checked) = self.done.get(&key) {
            return Ok(checked.clone()?.downcast().expect("the type is part of the key"));
        }
        let signed = SignedDocument::new(signed.document.clone(), signed.proof.clone());
        self.missing.insert(key, Box::new(move || Ok(Arc::new(check(&signed)?))));
        Err(Error::Unavailable("a signature has not been checked yet".into()))
    }

    pub(super) fn is_missing_any(&self) -> bool {
        !self.missing.is_empty()
    }

    pub(super) fn run_missing(&mut self) {
        self.done.extend(self.missing.drain().map(|(key, check)| (key, check())));
    }
}

/// For code that recovers a signature. It makes every test of a debug build check this rule.
pub(crate) fn debug_assert_not_on_writer() {
    debug_assert_ne!(std::thread::current().name(), Some(WRITER_THREAD), "use View::check_signature");
}

#[cfg(test)]
mod tests {
    use precast_protocol::Proof;

    use super::*;

    #[test]
    fn a_result_is_given_only_for_the_same_document_and_proof() {
        let signed =
            |signature: &str| SignedDocument::new("{}".into(), Proof::Direct { signature: signature.into() });
        let (mut checks, check) =
            (DeferredChecks::default(), |signed: &SignedDocument| Ok(signed.document.len()));
        assert!(checks.get(&signed("a"), check).is_err() && checks.is_missing_any());
        checks.run_missing();
        assert_eq!(*checks.get(&signed("a"), check).unwrap(), 2);
        assert!(!checks.is_missing_any());
        assert!(checks.get(&signed("b"), check).is_err());
    }
}
