//! Finds mistakes in a `policy` member before it is signed.
//!
//! A condition that cannot be evaluated emits nothing (CIP-12 §4.1), so a `deny` whose parameter is missing or of the
//! wrong type protects nothing, and no server reports that.

use std::collections::BTreeMap;

use precast_protocol::Ccid;
use serde_json::Value;

use crate::{
    Policy,
    action::NAMES,
    rule::{Operator, Rule},
};

/// What a policy does with a parameter. A later one says more than an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Expected {
    Anything,
    Boolean,
    List,
    Ccids,
}

/// The members and actions of an entry that no server knows.
pub fn entry_mistakes(entry: &Value) -> Vec<String> {
    let members = names(entry).filter(|name| !["url", "params", "defaults"].contains(name));
    let actions = names(&entry["defaults"]).filter(|name| !NAMES.contains(name));
    let members = members.map(|name| format!("{name:?} is not one of url, params and defaults"));
    members
        .chain(actions.map(|name| format!("defaults: {name:?} is no action such as record:read")))
        .collect()
}

/// The parameters that `policy` loads, and that `params` lacks or gives in another form.
pub fn parameter_mistakes(policy: &Policy, params: &Value) -> Vec<String> {
    let mut loaded = BTreeMap::new();
    for statement in policy.statements.iter().flatten() {
        collect(&statement.condition, Expected::Boolean, &mut loaded);
    }
    let is_loaded = |name: &&str| loaded.keys().any(|path| path.split('.').next() == Some(name));
    let unused: Vec<&str> = names(params).filter(|name| !is_loaded(name)).collect();

    let mistake = |(&path, &expected): (&&str, &Expected)| {
        let problem = match path.split('.').try_fold(params, |value, name| value.get(name)) {
            Some(value) => wrong_form(value, expected)?,
            None if unused.is_empty() => "is missing".into(),
            None => format!("is missing, and the policy does not use {unused:?}"),
        };
        Some(format!("the parameter {path:?} {problem}"))
    };
    loaded.iter().filter_map(mistake).collect()
}

fn wrong_form(value: &Value, expected: Expected) -> Option<String> {
    match (expected, value.as_array()) {
        (Expected::Anything, _) => None,
        (Expected::Boolean, _) => (!value.is_boolean()).then(|| "has to be true or false".into()),
        (_, None) => Some("has to be a list".into()),
        (Expected::List, Some(list)) => list
            .iter()
            .find(|item| item.is_array() || item.is_object())
            .map(|item| format!("cannot hold {item}")),
        // A guest's CCID is the empty string, so an unset shell variable would let everyone in.
        (Expected::Ccids, Some(list)) => {
            let is_ccid = |item: &&Value| item.as_str().is_some_and(is_plain_ccid);
            list.iter()
                .find(|item| !is_ccid(item))
                .map(|item| format!("holds {item}, which is no CCID in lower case"))
        }
    }
}

fn is_plain_ccid(text: &str) -> bool {
    text.parse::<Ccid>().is_ok_and(|ccid| ccid.as_str() == text)
}

fn collect<'a>(rule: &'a Rule, expected: Expected, loaded: &mut BTreeMap<&'a str, Expected>) {
    let Rule::Apply(operator, arguments) = rule else { return };
    if let Some(name) = loaded_path(rule).and_then(|path| path.strip_prefix("params.")) {
        let known = loaded.entry(name).or_insert(expected);
        *known = expected.max(*known);
    }
    for (index, argument) in arguments.iter().enumerate() {
        let expected = match operator {
            Operator::And | Operator::Or | Operator::Not => Expected::Boolean,
            Operator::Contains if index == 0 => match arguments.get(1).and_then(loaded_path) {
                Some("requester.ccid") => Expected::Ccids,
                _ => Expected::List,
            },
            _ => Expected::Anything,
        };
        collect(argument, expected, loaded);
    }
}

fn loaded_path(rule: &Rule) -> Option<&str> {
    let Rule::Apply(Operator::Load, arguments) = rule else { return None };
    let [Rule::Const(path)] = &arguments[..] else { return None };
    path.as_str()
}

fn names(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flat_map(|members| members.keys()).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_parameter_that_would_silence_a_statement_is_named() {
        let ccid = "con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3";
        let inline = |is_public: Value| json!({"isReadPublic": is_public, "isWritePublic": true, "reader": [], "writer": []});
        for (name, params, expected) in [
            ("private", json!(null), None),
            ("t/restrict-readers", json!({"entities": [ccid], "note": 1}), None),
            ("t/restrict-readers", json!(null), Some(r#""entities" is missing"#)),
            ("t/restrict-readers", json!({"entites": []}), Some(r#"does not use ["entites"]"#)),
            ("t/restrict-readers", json!({"entities": ccid}), Some("has to be a list")),
            ("t/restrict-readers", json!({"entities": [""]}), Some("no CCID")),
            ("t/restrict-readers", json!({"entities": [[ccid]]}), Some("no CCID")),
            ("t/inline-read-write", inline(json!(false)), None),
            ("t/inline-read-write", inline(json!("false")), Some("true or false")),
        ] {
            let policy = crate::published(&format!("https://policy.concrnt.world/{name}.json")).unwrap();
            let mistakes = parameter_mistakes(&policy, &params);
            assert_eq!(mistakes.len(), expected.iter().count(), "{params}: {mistakes:?}");
            assert!(expected.is_none_or(|words| mistakes[0].contains(words)), "{mistakes:?}");
        }
    }

    #[test]
    fn a_misspelt_member_or_action_is_named() {
        assert_eq!(
            entry_mistakes(&json!({"url": "", "params": {}, "defaults": {"record:read": "no"}})),
            [""; 0]
        );
        let mistakes = entry_mistakes(&json!({"param": {}, "defaults": {"read": "ng"}})).join("\n");
        assert!(mistakes.contains(r#""param""#) && mistakes.contains(r#""read""#), "{mistakes}");
    }
}
