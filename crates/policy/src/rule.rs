//! Expressions (CIP-12 §4.2). An error has no detail, since all it does is silence its statement.

use std::cell::Cell;

use precast_protocol::{Uri, key};
use serde_json::Value;

use crate::{Call, Context, Subject};

#[derive(Debug)]
pub(crate) enum Rule {
    Const(Value),
    Apply(Operator, Vec<Rule>),
    Invalid,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operator {
    And,
    Or,
    Not,
    Eq,
    Contains,
    IsNotEmpty,
    Load,
    CcUriOwner,
    ConcrntCall,
}

impl Rule {
    pub(crate) fn compile(node: &Value) -> Self {
        let operator = match node["op"].as_str() {
            Some("Const") => return Self::Const(node["const"].clone()),
            // The published `private.json` leaves `op` out, and would protect nothing otherwise.
            None | Some("") if !node["const"].is_null() => return Self::Const(node["const"].clone()),
            Some("And") => Operator::And,
            Some("Or") => Operator::Or,
            Some("Not") => Operator::Not,
            Some("Eq") => Operator::Eq,
            Some("Contains") => Operator::Contains,
            Some("IsNotEmpty") => Operator::IsNotEmpty,
            Some("Load") => Operator::Load,
            Some("CCUriOwner") => Operator::CcUriOwner,
            Some("ConcrntCall") => Operator::ConcrntCall,
            _ => return Self::Invalid,
        };
        let listed = match &node["args"] {
            Value::Array(arguments) => &arguments[..],
            Value::Null => &[],
            _ => return Self::Invalid,
        };
        // §4.2.1: `const` is shorthand for a first argument.
        let shorthand = Some(&node["const"]).filter(|value| !value.is_null()).cloned().map(Self::Const);
        Self::Apply(operator, shorthand.into_iter().chain(listed.iter().map(Self::compile)).collect())
    }
}

/// Everything that an expression can reach.
pub(crate) struct Scope<'a> {
    pub(crate) context: Context<'a>,
    pub(crate) subject: &'a Subject<'a>,
    pub(crate) params: &'a Value,
    pub(crate) steps_left: &'a Cell<usize>,
}

/// A JSON value that is borrowed or computed, so that evaluation allocates nothing.
#[derive(Clone, Copy, PartialEq)]
enum Operand<'a> {
    Null,
    Bool(bool),
    Number(f64),
    Text(&'a str),
    Array(&'a [Value]),
    Object { is_empty: bool },
}

impl<'a> From<&'a Value> for Operand<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => Self::Number(number.as_f64().unwrap_or(f64::NAN)),
            Value::String(text) => Self::Text(text),
            Value::Array(elements) => Self::Array(elements),
            Value::Object(members) => Self::Object { is_empty: members.is_empty() },
        }
    }
}

impl Operand<'_> {
    fn scalar(self) -> Option<Self> {
        (!matches!(self, Self::Array(_) | Self::Object { .. })).then_some(self)
    }
}

impl<'a> Scope<'a> {
    pub(crate) fn holds(&self, condition: &'a Rule) -> bool {
        self.boolean(condition) == Some(true)
    }

    pub(crate) fn spend(&self, steps: usize) -> Option<()> {
        self.steps_left.update(|left| left.saturating_sub(steps));
        (self.steps_left.get() > 0).then_some(())
    }

    fn evaluate(&self, rule: &'a Rule) -> Option<Operand<'a>> {
        self.spend(1)?;
        match rule {
            Rule::Const(value) => Some(value.into()),
            Rule::Apply(operator, arguments) => self.apply(*operator, arguments),
            Rule::Invalid => None,
        }
    }

    fn apply(&self, operator: Operator, arguments: &'a [Rule]) -> Option<Operand<'a>> {
        // §4.2: nothing short-circuits, so a faulty argument is an error wherever it stands.
        let flag = match (operator, arguments) {
            (Operator::And, _) => {
                arguments.iter().try_fold(true, |all, rule| Some(all & self.boolean(rule)?))?
            }
            (Operator::Or, _) => {
                arguments.iter().try_fold(false, |any, rule| Some(any | self.boolean(rule)?))?
            }
            (Operator::Not, [rule]) => !self.boolean(rule)?,
            (Operator::Eq, [left, right]) => {
                self.evaluate(left)?.scalar()? == self.evaluate(right)?.scalar()?
            }
            (Operator::Contains, [list, wanted]) => self.contains(list, wanted)?,
            (Operator::IsNotEmpty, [rule]) => match self.evaluate(rule)? {
                Operand::Null => false,
                Operand::Text(text) => !text.is_empty(),
                Operand::Array(elements) => !elements.is_empty(),
                Operand::Object { is_empty } => !is_empty,
                Operand::Bool(_) | Operand::Number(_) => return None,
            },
            (Operator::Load, [path]) => return self.load(self.text(path)?),
            (Operator::CcUriOwner, [uri]) => return self.owner(uri).map(Operand::Text),
            (Operator::ConcrntCall, [resolver, api, pairs @ ..]) => return self.call(resolver, api, pairs),
            _ => return None,
        };
        Some(Operand::Bool(flag))
    }

    fn boolean(&self, rule: &'a Rule) -> Option<bool> {
        if let Operand::Bool(flag) = self.evaluate(rule)? { Some(flag) } else { None }
    }

    fn text(&self, rule: &'a Rule) -> Option<&'a str> {
        let Operand::Text(text) = self.evaluate(rule)? else { return None };
        self.spend(text.len() / 16).map(|()| text)
    }

    fn contains(&self, list: &'a Rule, wanted: &'a Rule) -> Option<bool> {
        let Operand::Array(elements) = self.evaluate(list)? else { return None };
        let wanted = self.evaluate(wanted)?.scalar()?;
        self.spend(elements.len() / 4)?;
        elements
            .iter()
            .try_fold(false, |found, element| Some(found | (Operand::from(element).scalar()? == wanted)))
    }

    fn load(&self, path: &str) -> Option<Operand<'a>> {
        if path.starts_with("self") {
            self.subject.is_singled_out.set(true);
        }
        match (path, self.subject.key, self.subject.author) {
            ("self.key", Some(known), _) | ("self.author", _, Some(known)) => {
                return Some(Operand::Text(known));
            }
            _ => {}
        }
        let mut names = path.split('.');
        let root = match names.next()? {
            "requester" => self.context.requester,
            "self" => self.subject.whole(),
            "params" => self.params,
            "globals" => self.context.globals,
            _ => return None,
        };
        names.try_fold(root, |value, name| value.get(name)).map(Operand::from)
    }

    fn owner(&self, uri: &'a Rule) -> Option<&'a str> {
        // The subject's key was checked when it was committed, and its siblings have the same owner.
        if let (Rule::Apply(Operator::Load, path), Some(key)) = (uri, self.subject.key)
            && matches!(&path[..], [Rule::Const(path)] if path == "self.key")
        {
            return Some(key::owner(key));
        }
        let uri = self.text(uri)?;
        self.spend(32)?;
        let length = uri.parse::<Uri>().ok()?.owner.to_string().len();
        key::owner(uri).get(..length)
    }

    fn call(&self, resolver: &'a Rule, api: &'a Rule, pairs: &'a [Rule]) -> Option<Operand<'a>> {
        let text = |rule: &'a Rule| self.text(rule).map(str::to_owned);
        let (pairs, []) = pairs.as_chunks::<2>() else { return None };
        let parameters =
            pairs.iter().map(|[name, value]| text(name).zip(text(value))).collect::<Option<_>>()?;
        self.spend(32)?;
        self.context
            .calls
            .answer(Call { resolver: text(resolver)?, api: text(api)?, parameters })
            .map(Operand::from)
    }
}
