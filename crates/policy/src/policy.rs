use std::sync::Arc;

use serde_json::Value;

use crate::{
    action::{Action, ByAction, NAMES},
    conclusion::Conclusion,
    pattern::Pattern,
    rule::Rule,
};

/// The version of the language that CIP-12 §4 defines.
const VERSION: &str = "2025-12-23";

/// A Policy Document, compiled.
#[derive(Debug)]
pub struct Policy {
    pub(crate) statements: ByAction<Vec<Statement>>,
    pub(crate) defaults: ByAction<Conclusion>,
}

#[derive(Debug)]
pub(crate) struct Statement {
    pub(crate) key: Pattern,
    pub(crate) condition: Rule,
    pub(crate) emit: Conclusion,
    pub(crate) reason: Option<String>,
    /// Its place among all of its policy, from 1.
    pub(crate) number: usize,
    pub(crate) json: Arc<str>,
}

/// Why a fetched document is no policy. Its entries then count as errored units (CIP-12 §5.3.4).
#[derive(Debug, thiserror::Error)]
pub enum UnusablePolicy {
    /// It is not JSON.
    #[error(transparent)]
    Json(#[from] precast_protocol::Error),
    /// It is written in other versions of the language.
    #[error("it has no statements under versions.{VERSION}")]
    Version,
}

impl Policy {
    /// Compiles a Policy Document (CIP-12 §4). A faulty condition spoils only its own statement.
    pub fn compile(text: &str) -> Result<Self, UnusablePolicy> {
        let document = precast_protocol::parse_strict_json(text)?;
        let policy = &document["versions"][VERSION];
        let statements = match &policy["statements"] {
            Value::Array(statements) => &statements[..],
            Value::Null if policy.is_object() => &[],
            _ => return Err(UnusablePolicy::Version),
        };
        Ok(Self {
            statements: NAMES.map(|action| {
                (1..)
                    .zip(statements)
                    .filter(|(_, node)| node["action"] == action)
                    .map(Statement::compile)
                    .collect()
            }),
            defaults: NAMES.map(|action| conclusion(&policy["defaults"][action]).unwrap_or_default()),
        })
    }

    /// Whether it has anything to say about who may read.
    pub fn governs_reads(&self) -> bool {
        [Action::RecordRead, Action::AssociationRead]
            .map(|action| action as usize)
            .into_iter()
            .any(|action| !self.statements[action].is_empty() || self.defaults[action] != Conclusion::Unset)
    }
}

impl Statement {
    fn compile((number, node): (usize, &Value)) -> Self {
        Self {
            number,
            json: node.to_string().into(),
            key: Pattern::parse(node["key"].as_str().unwrap_or_default()),
            condition: Rule::compile(&node["condition"]),
            // A misspelt refusal must not open what it was meant to close.
            emit: conclusion(&node["emit"]).unwrap_or(Conclusion::Ng),
            reason: node["reason"].as_str().map(str::to_owned),
        }
    }
}

fn conclusion(word: &Value) -> Option<Conclusion> {
    word.as_str().and_then(Conclusion::parse)
}
