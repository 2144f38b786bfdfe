use std::collections::BTreeMap;

use serde_json::Value;

use super::{Reply, User};

/// A copy of a range that is kept through `changes`.
pub(crate) struct Mirror {
    pub(crate) user: User,
    /// `prefix=…` or `parent=…`.
    pub(crate) selector: String,
    pub(crate) token: String,
    /// The ccfs URI at each key.
    pub(crate) versions: BTreeMap<String, Value>,
    pub(crate) resyncs: usize,
    /// Each as its type and its key without scheme and owner.
    applied: Vec<String>,
}

impl Mirror {
    pub(crate) fn new(user: &User, selector: String) -> Self {
        Self {
            user: user.clone(),
            selector,
            token: String::new(),
            versions: BTreeMap::new(),
            resyncs: 0,
            applied: Vec::new(),
        }
    }

    pub(crate) async fn caught_up(user: &User, selector: String) -> Self {
        let mut mirror = Self::new(user, selector);
        mirror.catch_up(100).await;
        mirror
    }

    /// Leaves the copy as it is.
    pub(crate) async fn ask(&self, more: &str) -> Reply {
        self.user.get(&format!("/api/v2/changes?{}&token={}{more}", self.selector, self.token)).await
    }

    /// Applies one answer, and says whether there is more.
    pub(crate) async fn step(&mut self, limit: usize) -> bool {
        let reply = self.ask(&format!("&limit={limit}")).await;
        if reply.status == 410 {
            assert_eq!(reply.json()["code"], "resync");
            (self.token, self.versions, self.resyncs) = (String::new(), BTreeMap::new(), self.resyncs + 1);
            self.applied.push("resync".into());
            return true;
        }
        let page = reply.expect(200).json();
        let changes = page["changes"].as_array().unwrap();
        assert!(changes.len() <= limit);
        for change in changes {
            let (kind, uri) = (change["type"].as_str().unwrap(), change["uri"].as_str().unwrap());
            self.applied.push(format!("{kind} {}", uri.splitn(4, '/').last().unwrap()));
            match kind {
                "put" => self.versions.insert(uri.into(), change["item"]["ccfs"].clone()),
                _ => self.versions.remove(uri),
            };
        }
        self.token = page["token"].as_str().unwrap().into();
        page["more"].as_bool().unwrap()
    }

    /// Gives the changes on the way, and fails unless the copy then equals the query.
    pub(crate) async fn catch_up(&mut self, limit: usize) -> Vec<String> {
        while self.step(limit).await {}
        let listed = self.user.all_items(&self.selector).await;
        let listed =
            listed.iter().map(|item| (item["cckv"].as_str().unwrap().to_owned(), item["ccfs"].clone()));
        assert_eq!(self.versions, listed.collect(), "{} after {:?}", self.selector, self.applied);
        std::mem::take(&mut self.applied)
    }
}
