//! The policies that a server has without fetching anything.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::Policy;

/// The first layer of every stack (CIP-12 §5.3): everything is readable unless a deeper layer objects, no
/// policy can lock an owner out, and writing into another's namespace takes a deeper layer's leave.
pub(crate) fn global() -> &'static Policy {
    static GLOBAL: LazyLock<Policy> = LazyLock::new(|| {
        let owner = |path: &str| apply("CCUriOwner", [load(path)]);
        let is_requester = |who: Value| apply("Eq", [load("requester.ccid"), who]);
        let is_owner = || is_requester(owner("self.key"));
        let is_author = || is_requester(load("self.author"));
        let is_local = || apply("Eq", [load("requester.domain"), load("globals.fqdn")]);
        let is_in = |namespace: &str| apply("Eq", [owner("self.key"), load(namespace)]);
        let is_ours = apply("Or", [is_in("globals.fqdn"), is_in("globals.csid")]);
        let mut statements = [
            statement("record:create", "*", "allow", apply("And", [is_local(), is_owner()])),
            statement("record:create", "*", "ok", apply("And", [is_local(), is_ours])),
            statement("record:read", "*", "allow", is_owner()),
            statement("record:update", "*", "allow", apply("Or", [is_author(), is_owner()])),
            statement("record:delete", "*", "allow", apply("Or", [is_author(), is_owner()])),
            statement(
                "association:delete",
                "*",
                "allow",
                apply("Or", [is_author(), is_requester(owner("self.associate"))]),
            ),
        ];
        let reasons = [
            "a resident writes in their own namespace",
            "a resident writes in the server's namespace",
            "the owner of the namespace reads all of it",
            "the author and the owner of the namespace may replace it",
            "the author and the owner of the namespace may delete it",
            "the author and the owner of its target may delete it",
        ];
        for (statement, reason) in statements.iter_mut().zip(reasons) {
            statement["reason"] = reason.into();
        }
        let defaults = json!({
            "record:create": "ng", "record:read": "ok", "record:update": "ng", "record:delete": "ng",
            "association:create": "ok", "association:read": "ok", "association:delete": "ng",
        });
        compile(&document(json!({ "statements": statements, "defaults": defaults })))
    });
    &GLOBAL
}

/// Our own rendering of a policy published at `https://policy.concrnt.world/`, to use until a fetch of it
/// succeeds. Without these, an offline server would show private records to everyone.
pub fn published(url: &str) -> Option<Policy> {
    published_text(url).map(|text| compile(&text))
}

/// The Policy Document of [`published`].
pub fn published_text(url: &str) -> Option<String> {
    let below = |action: &str, emit: &str, condition: Value| statement(action, "./*", emit, condition);
    let param = |name: &str| load(&format!("params.{name}"));
    let listed = |list: &str| apply("Contains", [param(list), load("requester.ccid")]);
    let not = |rule: Value| apply("Not", [rule]);
    let both = |first: Value, second: Value| apply("And", [first, second]);
    let public_or_listed = |action: &str, is_public: &str, list: &str| {
        [
            below(action, "deny", both(not(param(is_public)), not(listed(list)))),
            below(action, "ok", param(is_public)),
        ]
    };
    let allow_or_deny_list = |action: &str, is_allow_list: &str, list: &str| {
        [
            below(action, "deny", both(param(is_allow_list), not(listed(list)))),
            below(action, "deny", both(not(param(is_allow_list)), listed(list))),
        ]
    };
    let always = json!({ "op": "Const", "const": true });

    let statements: Vec<Value> = match url.strip_prefix("https://policy.concrnt.world/")? {
        "private.json" => vec![statement("record:read", ".", "deny", always)],
        "t/write-public.json" => vec![below("record:create", "ok", always)],
        "t/allow-writers.json" => vec![below("record:create", "ok", listed("entities"))],
        "t/restrict-readers.json" => vec![below("record:read", "deny", not(listed("entities")))],
        "t/moderation.json" => vec![below("record:delete", "ok", listed("moderators"))],
        "t/allow-editors.json" => ["record:create", "record:update", "record:delete"]
            .map(|action| below(action, "ok", listed("entities")))
            .into(),
        "t/restrict-read-write.json" => vec![
            below("record:read", "deny", not(listed("entities"))),
            below("record:create", "deny", not(listed("entities"))),
            below("record:create", "ok", listed("entities")),
        ],
        "t/inline-read-write.json" => [
            public_or_listed("record:read", "isReadPublic", "reader"),
            public_or_listed("record:create", "isWritePublic", "writer"),
        ]
        .concat(),
        "t/inline-allow-deny.json" => [
            allow_or_deny_list("record:read", "readListMode", "reader"),
            allow_or_deny_list("record:create", "writeListMode", "writer"),
        ]
        .concat(),
        _ => return None,
    };
    Some(document(json!({ "statements": statements })))
}

fn document(policy: Value) -> String {
    json!({ "versions": { "2025-12-23": policy } }).to_string()
}

fn compile(document: &str) -> Policy {
    Policy::compile(document).expect("it is JSON in the supported version")
}

fn statement(action: &str, key: &str, emit: &str, condition: Value) -> Value {
    json!({ "action": action, "key": key, "emit": emit, "condition": condition })
}

fn apply<const N: usize>(operator: &str, arguments: [Value; N]) -> Value {
    json!({ "op": operator, "args": Vec::from(arguments) })
}

fn load(path: &str) -> Value {
    json!({ "op": "Load", "const": path })
}
