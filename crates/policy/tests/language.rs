//! The language and the fold, case by case.

use std::sync::{Arc, LazyLock};

use precast_policy::{
    Action::{self, *},
    Attachment, Call, Calls, Context, Evaluation, Policy, Subject, Unit, Verdict, published,
};
use serde_json::{Value, json};

const SOURCE: &str = "cckv://a.test/dir";
const CHILD: &str = "cckv://a.test/dir/item";

struct OneFollower;

impl Calls for OneFollower {
    fn answer(&self, call: Call) -> Option<&Value> {
        static ITEMS: LazyLock<Value> = LazyLock::new(|| json!([{}]));
        (call.api == "acks" && call.parameters == [("from".into(), "bob".into())]).then_some(&ITEMS)
    }
}

enum Layer {
    Own(Vec<Unit>),
    Virtual(Vec<Unit>),
}

/// Bob, of another server, acts on a record of Alice's.
fn verdict(action: Action, uri: &str, layers: &[Layer]) -> Verdict {
    let (requester, globals) =
        (json!({"ccid": "bob", "domain": "b.test"}), json!({"fqdn": "a.test", "csid": "s"}));
    let parse = || json!({"key": uri, "author": "alice", "value": {"count": 2}});
    let subject = Subject::new(Some(uri), Some("alice"), &parse);
    let context = Context { requester: &requester, globals: &globals, calls: &OneFollower };
    let mut evaluation = Evaluation::new(action, uri, &subject, context);
    for layer in layers {
        match layer {
            Layer::Own(units) => evaluation.add_layer(SOURCE, units),
            Layer::Virtual(units) => evaluation.add_virtual_layer(SOURCE, units),
        }
    }
    evaluation.verdict()
}

fn permits(action: Action, uri: &str, units: Vec<Unit>) -> bool {
    verdict(action, uri, &[Layer::Own(units)]) == Verdict::Permitted
}

fn attach(entry: Value, policy: Option<Policy>) -> Unit {
    let attachment = Attachment::parse_all(&json!({"entries": [entry]}).to_string()).unwrap().remove(0);
    Unit { attachment: attachment.into(), policy: policy.map(Arc::new) }
}

fn compile(policy: Value) -> Option<Policy> {
    Policy::compile(&json!({"versions": {"2025-12-23": policy}}).to_string()).ok()
}

fn emitting(action: Action, words: &[&str]) -> Unit {
    let statements = words.iter().map(
        |word| json!({"action": action.to_string(), "emit": word, "condition": {"const": true}, "reason": word}),
    );
    attach(json!({}), compile(json!({"statements": Value::from_iter(statements)})))
}

fn op(name: &str, arguments: Value) -> Value {
    let rule = |argument: &Value| match argument.get("op") {
        Some(_) => argument.clone(),
        None => json!({"op": "Const", "const": argument}),
    };
    json!({"op": name, "args": Value::from_iter(arguments.as_array().unwrap().iter().map(rule))})
}

/// `None` stands for an error: neither the condition nor its opposite fires.
#[track_caller]
fn check(condition: Value, expected: Option<bool>) {
    let fires = |condition: Value| {
        let statement = json!({"action": "record:create", "emit": "ok", "condition": condition});
        let unit = attach(json!({"params": {"list": ["bob"]}}), compile(json!({"statements": [statement]})));
        permits(RecordCreate, CHILD, vec![unit])
    };
    let fired = (fires(condition.clone()), fires(op("Not", json!([condition]))));
    assert_eq!(fired, (expected == Some(true), expected == Some(false)));
}

#[test]
fn logic_takes_only_booleans_and_never_short_circuits() {
    check(op("And", json!([])), Some(true));
    check(op("Or", json!([])), Some(false));
    check(op("And", json!([true, false])), Some(false));
    check(op("Or", json!([false, true])), Some(true));
    check(op("And", json!([false, "x"])), None);
    check(op("Or", json!([true, op("LoadParam", json!(["x"]))])), None);
    check(op("Not", json!([true, true])), None);
    check(json!({"op": "Not", "const": false}), Some(true));
    check(json!({"op": "Const", "const": "true"}), None);
}

#[test]
fn comparisons_take_only_scalars() {
    check(op("Eq", json!([1, 1.0])), Some(true));
    check(op("Eq", json!([1, "1"])), Some(false));
    check(op("Eq", json!([null, null])), Some(true));
    check(op("Eq", json!([[], []])), None);
    check(op("Contains", json!([[1, "a"], "a"])), Some(true));
    check(op("Contains", json!([[], "a"])), Some(false));
    check(op("Contains", json!(["abc", "a"])), None);
    check(op("Contains", json!([[[]], "a"])), None);
    check(json!({"op": "Contains", "const": ["a"], "args": [{"const": "a"}]}), Some(true));
    for (value, expected) in [(json!(null), Some(false)), (json!(""), Some(false)), (json!([0]), Some(true))]
    {
        check(op("IsNotEmpty", json!([value])), expected);
    }
    check(op("IsNotEmpty", json!([{}])), Some(false));
    check(op("IsNotEmpty", json!([0])), None);
}

#[test]
fn loads_owners_and_calls() {
    let load = |path: &str| op("Load", json!([path]));
    check(op("Eq", json!([load("self.value.count"), 2])), Some(true));
    check(op("Contains", json!([load("params.list"), load("requester.ccid")])), Some(true));
    check(op("IsNotEmpty", json!([load("requester.alias")])), None);
    check(op("IsNotEmpty", json!([load("params.list.0")])), None);
    check(op("Eq", json!([op("CCUriOwner", json!([load("self.key")])), load("globals.fqdn")])), Some(true));
    check(op("Eq", json!([op("CCUriOwner", json!(["cckv://b.test@c.test/x"])), "b.test"])), Some(true));
    check(op("IsNotEmpty", json!([op("CCUriOwner", json!(["https://b.test/"]))])), None);

    let call = |arguments: Value| op("IsNotEmpty", json!([op("ConcrntCall", arguments)]));
    check(call(json!(["alice", "acks", "from", "bob"])), Some(true));
    check(call(json!(["alice", "acks", "from", "bob", "to"])), None);
    check(call(json!(["alice", "acks", "from", 1])), None);
    check(call(json!(["alice", "other", "from", "bob"])), None);
}

#[test]
fn key_patterns_match_the_whole_uri() {
    for (key, expected) in [
        (".", [true, false]),
        ("", [true, true]),
        ("*", [true, true]),
        ("./*", [false, true]),
        ("cckv://a.test/dir", [true, false]),
        ("cckv://*/i*m", [false, true]),
        ("*dir*dir", [false, false]),
        ("cckv://a.test/di?", [false, false]),
    ] {
        let statement =
            json!({"action": "record:read", "key": key, "emit": "deny", "condition": {"const": true}});
        let unit = || attach(json!({}), compile(json!({"statements": [statement]})));
        assert_eq!([SOURCE, CHILD].map(|uri| !permits(RecordRead, uri, vec![unit()])), expected, "{key}");
    }
}

#[test]
fn the_outermost_strong_conclusion_wins_and_else_the_innermost_weak_one() {
    let stack = |words: &[&str]| {
        let layers: Vec<_> =
            words.iter().map(|word| Layer::Own(vec![emitting(RecordRead, &[word])])).collect();
        verdict(RecordRead, CHILD, &layers)
    };
    assert_eq!(stack(&["ok", "allow", "deny"]), Verdict::Permitted);
    assert_eq!(stack(&["deny", "allow"]), Verdict::Refused(vec!["deny".into()]));
    assert_eq!(stack(&["ng", "ok", "unset"]), Verdict::Permitted);
    assert_ne!(stack(&["ok", "ng", "unset"]), Verdict::Permitted);
    assert_ne!(stack(&["Deny"]), Verdict::Permitted);
    assert!(!permits(RecordRead, CHILD, vec![emitting(RecordRead, &["allow", "deny", "deny"])]));
    assert!(permits(RecordRead, CHILD, vec![emitting(RecordRead, &["deny", "deny", "allow"])]));
}

#[test]
fn defaults_decide_when_nothing_is_emitted() {
    let closed = || compile(json!({"statements": [], "defaults": {"record:read": "ng"}}));
    let entry = |word: &str| json!({"defaults": {"record:read": word}});
    assert!(!permits(RecordRead, CHILD, vec![attach(json!({}), closed())]));
    assert!(permits(RecordRead, CHILD, vec![attach(entry("ok"), closed())]));
    assert!(permits(RecordRead, CHILD, vec![attach(json!({}), None)]));
    assert!(!permits(RecordRead, CHILD, vec![attach(entry("deny"), None)]));
    assert!(!permits(RecordRead, CHILD, vec![attach(entry("no"), None)]));
    assert!(Policy::compile(r#"{"versions": {"2024-07-01": {"statements": []}}}"#).is_err());
}

#[test]
fn a_virtual_parent_may_refuse_a_write_but_not_grant_one() {
    for action in [RecordCreate, RecordUpdate] {
        let granting = [Layer::Virtual(vec![emitting(action, &["allow"])])];
        assert_ne!(verdict(action, CHILD, &granting), Verdict::Permitted);
        let refusing =
            [Layer::Virtual(vec![emitting(action, &["deny"])]), Layer::Own(vec![emitting(action, &["ok"])])];
        assert_ne!(verdict(action, CHILD, &refusing), Verdict::Permitted);
    }
    let moderating = [Layer::Virtual(vec![emitting(RecordDelete, &["ok"])])];
    assert_eq!(verdict(RecordDelete, CHILD, &moderating), Verdict::Permitted);
}

#[test]
fn a_stack_too_costly_to_finish_refuses() {
    let condition = op("And", vec![true; 1000].into());
    let statement = json!({"action": "record:read", "emit": "ok", "condition": condition});
    let units =
        |count| (0..count).map(|_| attach(json!({}), compile(json!({"statements": [statement]})))).collect();
    assert!(permits(RecordRead, CHILD, units(1)));
    assert!(!permits(RecordRead, CHILD, units(251)));
}

#[test]
fn the_published_policies() {
    let (inside, outside) = (json!(["bob"]), json!(["carol"]));
    let lists = |list: &Value, flag: bool| {
        json!({"entities": list, "moderators": list, "reader": list, "writer": list,
               "isReadPublic": flag, "isWritePublic": flag, "readListMode": flag, "writeListMode": flag})
    };
    // What Bob may do below the source: create, update, read, delete.
    for (name, params, expected) in [
        ("private", json!({}), "--r-"),
        ("t/write-public", json!({}), "c-r-"),
        ("t/allow-writers", lists(&inside, true), "c-r-"),
        ("t/allow-writers", lists(&outside, true), "--r-"),
        ("t/restrict-readers", lists(&inside, true), "--r-"),
        ("t/restrict-readers", lists(&outside, true), "----"),
        ("t/moderation", lists(&inside, true), "--rd"),
        ("t/moderation", lists(&outside, true), "--r-"),
        ("t/allow-editors", lists(&inside, true), "curd"),
        ("t/allow-editors", lists(&outside, true), "--r-"),
        ("t/restrict-read-write", lists(&inside, true), "c-r-"),
        ("t/restrict-read-write", lists(&outside, true), "----"),
        ("t/inline-read-write", lists(&outside, true), "c-r-"),
        ("t/inline-read-write", lists(&inside, false), "--r-"),
        ("t/inline-read-write", lists(&outside, false), "----"),
        ("t/inline-allow-deny", lists(&inside, true), "--r-"),
        ("t/inline-allow-deny", lists(&outside, true), "----"),
        ("t/inline-allow-deny", lists(&inside, false), "----"),
        ("t/inline-allow-deny", lists(&outside, false), "--r-"),
    ] {
        let unit = || {
            attach(json!({"params": params}), published(&format!("https://policy.concrnt.world/{name}.json")))
        };
        let permitted: String =
            [(RecordCreate, 'c'), (RecordUpdate, 'u'), (RecordRead, 'r'), (RecordDelete, 'd')]
                .iter()
                .map(|&(action, letter)| if permits(action, CHILD, vec![unit()]) { letter } else { '-' })
                .collect();
        assert_eq!(permitted, expected, "{name} with {params}");
        assert_eq!(permits(RecordRead, SOURCE, vec![unit()]), name != "private");
    }
}
