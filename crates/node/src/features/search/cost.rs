//! An upper bound on the steps that an expression takes for one document. A step is a few nanoseconds.
//!
//! JSONPath keeps repeats in its lists of nodes, so `@..*..*..*` or `@[0,0][0,0]` grow exponentially with their length.

use serde_json::Value;

const STEPS_PER_NODE: f64 = 4.0;

/// A part of an expression, reduced to what its cost depends on.
pub(super) enum Term {
    Literal {
        bytes: usize,
    },
    Query {
        is_absolute: bool,
        segments: Vec<Segment>,
    },
    /// It reads no more than the smaller of its sides.
    Comparison(Box<[Term; 2]>),
    /// A function. It may read all of its operands' values.
    Function {
        steps_per_byte: u64,
        operands: Vec<Term>,
    },
}

#[derive(Default)]
pub(super) struct Segment {
    pub(super) is_descendant: bool,
    pub(super) selectors: usize,
    /// Whether it has a wildcard, a slice or a filter.
    pub(super) selects_many: bool,
    pub(super) filters: Vec<Term>,
}

/// The size of a document.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    bytes: f64,
    nodes: f64,
    depth: f64,
}

/// Bounds on a list of nodes.
#[derive(Clone, Copy)]
struct Nodes {
    count: f64,
    /// How many of them contain any one part of the document.
    overlap: f64,
}

impl Shape {
    /// A post of the official app.
    pub(super) const ORDINARY: Self = Self { bytes: 1024.0, nodes: 32.0, depth: 4.0 };

    pub(super) fn of(document: &Value, bytes: usize) -> Self {
        let mut shape = Self { bytes: bytes as f64, nodes: 0.0, depth: 0.0 };
        shape.add(document, 1.0);
        shape
    }

    fn add(&mut self, value: &Value, depth: f64) {
        self.nodes += 1.0;
        self.depth = self.depth.max(depth);
        match value {
            Value::Array(elements) => elements.iter().for_each(|element| self.add(element, depth + 1.0)),
            Value::Object(members) => members.values().for_each(|member| self.add(member, depth + 1.0)),
            _ => {}
        }
    }

    pub(super) fn steps(self, terms: &[Term]) -> u64 {
        self.steps_from(Nodes { count: 1.0, overlap: 1.0 }, terms) as u64
    }

    /// With each of `current` as `@`.
    fn steps_from(self, current: Nodes, terms: &[Term]) -> f64 {
        terms.iter().map(|term| self.evaluate(current, term).0).sum()
    }

    /// The steps that a term takes, and the bytes in its results.
    fn evaluate(self, current: Nodes, term: &Term) -> (f64, f64) {
        match term {
            Term::Literal { bytes } => (current.count, current.count * *bytes as f64),
            Term::Query { is_absolute, segments } => self.follow(
                if *is_absolute { Nodes { overlap: current.count, ..current } } else { current },
                segments,
            ),
            Term::Comparison(sides) => {
                let [left, right] = sides.each_ref().map(|side| self.evaluate(current, side));
                (left.0 + right.0 + left.1.min(right.1), 0.0)
            }
            Term::Function { steps_per_byte, operands } => {
                let results = operands.iter().map(|operand| self.evaluate(current, operand));
                let (steps, bytes) =
                    results.fold((0.0, 0.0), |sum, result| (sum.0 + result.0, f64::max(sum.1, result.1)));
                (steps + bytes * *steps_per_byte as f64, bytes)
            }
        }
    }

    fn follow(self, mut nodes: Nodes, segments: &[Segment]) -> (f64, f64) {
        let mut steps = nodes.count * STEPS_PER_NODE;
        for segment in segments {
            if segment.is_descendant {
                nodes = Nodes { count: nodes.overlap * self.nodes, overlap: nodes.overlap * self.depth };
            }
            if segment.selects_many {
                // Each node has one parent, so the children of all descendants are no more than the descendants.
                nodes.count = if segment.is_descendant { nodes.count } else { nodes.overlap * self.nodes };
            }
            steps += self.steps_from(nodes, &segment.filters);
            let selectors = segment.selectors as f64;
            nodes = Nodes { count: nodes.count * selectors, overlap: nodes.overlap * selectors };
            steps += nodes.count * STEPS_PER_NODE;
        }
        (steps, nodes.overlap * self.bytes)
    }
}
