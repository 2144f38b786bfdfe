//! Reads the structure of a filter expression.
//!
//! The JSONPath library decides what is valid and what matches. But it has no public syntax tree, cannot be interrupted,
//! and reports most errors at the start of the filter. So this looser parser runs first, to find the position of an
//! error and to learn what evaluating the expression can cost.

use std::ops::Range;

use serde_json::Value;

use super::{
    cost::{Segment, Term},
    pattern::Pattern,
    tokens::{Kind, Token, error_at, tokenize},
};
use crate::base::{Error, Result};

const MAX_BYTES: usize = 2048;
const MAX_NESTING: usize = 16;
/// The library parses the arguments of a function several times, so its time is exponential in this.
const MAX_FUNCTION_NESTING: usize = 3;
/// For all patterns together, as [`Pattern::size`] counts.
const MAX_PATTERN_SIZE: u64 = 256;

const COMPARISONS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];

pub(super) struct Outline {
    /// All that may be evaluated for one document.
    pub(super) terms: Vec<Term>,
    /// Strings that occur in every document that matches.
    pub(super) required_strings: Vec<String>,
    /// Where each comparison or test is, inner ones first.
    pub(super) tests: Vec<Range<usize>>,
    /// What the library is to get in place of some tokens, in order.
    pub(super) replacements: Vec<(Range<usize>, String)>,
    pub(super) has_patterns: bool,
}

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
    nesting: usize,
    function_nesting: usize,
    pattern_size: u64,
    tests: Vec<Range<usize>>,
    replacements: Vec<(Range<usize>, String)>,
}

/// What has been learnt of a logical expression.
#[derive(Default)]
struct Logical {
    terms: Vec<Term>,
    required_strings: Vec<String>,
}

impl Outline {
    pub(super) fn parse(source: &str) -> Result<Self> {
        if source.len() > MAX_BYTES {
            return Err(error_at(
                source,
                source.floor_char_boundary(MAX_BYTES),
                format!("the most is {MAX_BYTES} bytes"),
            ));
        }
        let tokens = tokenize(source)?;
        let mut parser = Parser {
            source,
            tokens,
            next: 0,
            nesting: 0,
            function_nesting: 0,
            pattern_size: 0,
            tests: Vec::new(),
            replacements: Vec::new(),
        };
        let Logical { terms, required_strings } = parser.logical()?;
        if parser.peek().kind != Kind::End {
            return Err(parser.expected("a comparison, && or ||"));
        }
        Ok(Self {
            terms,
            required_strings,
            tests: parser.tests,
            replacements: parser.replacements,
            has_patterns: parser.pattern_size > 0,
        })
    }
}

impl<'a> Parser<'a> {
    fn logical(&mut self) -> Result<Logical> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(self.error(format!("more than {MAX_NESTING} levels of nesting")));
        }
        let (mut all, mut has_alternatives) = (Logical::default(), false);
        loop {
            let one = self.negated()?;
            all.terms.extend(one.terms);
            all.required_strings.extend(one.required_strings);
            match self.take(&["&&", "||"]) {
                Some(operator) => has_alternatives |= operator == "||",
                None => break,
            }
        }
        self.nesting -= 1;
        all.required_strings.retain(|_| !has_alternatives);
        Ok(all)
    }

    fn negated(&mut self) -> Result<Logical> {
        let start = self.peek().start;
        let is_negated = self.take(&["!"]).is_some();
        let mut inner = match self.take(&["("]) {
            Some(_) => {
                let inner = self.logical()?;
                self.expect(")")?;
                inner
            }
            None => self.test()?,
        };
        self.tests.push(start..self.tokens[self.next - 1].end());
        inner.required_strings.retain(|_| !is_negated);
        Ok(inner)
    }

    fn test(&mut self) -> Result<Logical> {
        let (first, left) = (self.peek(), self.operand()?);
        let Some(operator) = self.take(&COMPARISONS) else {
            if matches!(left, Term::Literal { .. }) {
                return Err(self.expected("a comparison"));
            }
            return Ok(Logical { terms: vec![left], ..Logical::default() });
        };
        let (second, right) = (self.peek(), self.operand()?);
        let has_query = [&left, &right].iter().any(|side| matches!(side, Term::Query { .. }));
        let string = first.string_value().or(second.string_value()).filter(|_| operator == "==" && has_query);
        Ok(Logical {
            terms: vec![Term::Comparison([left, right].into())],
            required_strings: Vec::from_iter(string),
        })
    }

    fn operand(&mut self) -> Result<Term> {
        let token = self.peek();
        match (token.kind, token.text) {
            (Kind::Root, _) | (Kind::Symbol, "@") => self.query(),
            (Kind::String, _) if token.string_value().is_none() => {
                Err(self.error("this string has a wrong escape, or a control character"))
            }
            (Kind::String | Kind::Number, _) | (Kind::Name, "true" | "false" | "null") => {
                self.next += 1;
                Ok(Term::Literal { bytes: token.text.len() })
            }
            (Kind::Name, _) if self.tokens[self.next + 1].text == "(" => self.function(),
            _ => Err(self.expected("a path such as @.value.status, a quoted string, a number or a function")),
        }
    }

    fn function(&mut self) -> Result<Term> {
        self.function_nesting += 1;
        if self.function_nesting > MAX_FUNCTION_NESTING {
            return Err(self.error(format!("more than {MAX_FUNCTION_NESTING} functions inside each other")));
        }
        let takes_pattern = matches!(self.peek().text, "match" | "search");
        self.next += 2;
        let (mut operands, mut steps_per_byte) = (vec![self.operand()?], 1);
        while self.take(&[","]).is_some() {
            if takes_pattern {
                steps_per_byte += self.check_pattern()?;
            }
            operands.push(self.operand()?);
        }
        self.expect(")")?;
        self.function_nesting -= 1;
        Ok(Term::Function { steps_per_byte, operands })
    }

    /// Gives the size of the pattern that comes next.
    fn check_pattern(&mut self) -> Result<u64> {
        let token = self.peek();
        // One that a document supplies would be compiled for each row, at a cost that nothing here can bound.
        if matches!(token.text, "@" | "$" | "value") {
            return Err(self.error("a pattern has to be a quoted string"));
        }
        let Some(text) = token.string_value() else { return Ok(1) };
        let Pattern { canonical, size } = Pattern::parse(&text).map_err(|problem| self.error(problem))?;
        self.replacements.push((token.start..token.end(), Value::from(canonical).to_string()));
        self.pattern_size = self.pattern_size.saturating_add(size);
        if self.pattern_size > MAX_PATTERN_SIZE {
            return Err(self.error(format!("the patterns are too large: with repeats written out, the most is {MAX_PATTERN_SIZE} characters")));
        }
        Ok(size)
    }

    fn query(&mut self) -> Result<Term> {
        let (is_absolute, mut segments) = (self.peek().kind == Kind::Root, Vec::new());
        if is_absolute {
            // The library's root is an array around the document.
            self.replacements.push((self.peek().start..self.peek().end(), "$[0]".into()));
        }
        self.next += 1;
        while let Some(opening) = self.take(&[".", "..", "["]) {
            let mut segment = Segment { is_descendant: opening == "..", selectors: 1, ..Segment::default() };
            if opening == "[" || (opening == ".." && self.take(&["["]).is_some()) {
                self.selectors(&mut segment)?;
            } else if self.take(&["*"]).is_some() {
                segment.selects_many = true;
            } else if !self.take_kind(Kind::Name) {
                return Err(self.expected("a name or *"));
            }
            segments.push(segment);
        }
        Ok(Term::Query { is_absolute, segments })
    }

    fn selectors(&mut self, segment: &mut Segment) -> Result<()> {
        loop {
            let first = self.next;
            if self.take(&["?"]).is_some() {
                segment.filters.extend(self.logical()?.terms);
            } else if !self.take_kind(Kind::String) && self.take(&["*"]).is_none() {
                while self.take_kind(Kind::Number) || self.take(&[":"]).is_some() {}
            }
            match &self.tokens[first..self.next] {
                [] => return Err(self.expected("a quoted name, an index, a slice, * or ?")),
                [Token { kind: Kind::String | Kind::Number, .. }] => {}
                _ => segment.selects_many = true,
            }
            if self.take(&[","]).is_none() {
                return self.expect("]");
            }
            segment.selectors += 1;
        }
    }

    fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    fn take(&mut self, symbols: &[&str]) -> Option<&'a str> {
        let text = Some(self.peek().text).filter(|text| symbols.contains(text))?;
        self.next += 1;
        Some(text)
    }

    fn take_kind(&mut self, kind: Kind) -> bool {
        // Not `self.next += usize::from(is_next)`, which rustc 1.95 compiles wrongly when it optimises.
        if self.peek().kind != kind {
            return false;
        }
        self.next += 1;
        true
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        self.take(&[symbol]).map(drop).ok_or_else(|| self.expected(symbol))
    }

    fn expected(&self, what: &str) -> Error {
        let ending = if self.peek().kind == Kind::End { ", but the expression ends" } else { "" };
        self.error(format!("expected {what}{ending}"))
    }

    fn error(&self, problem: impl std::fmt::Display) -> Error {
        error_at(self.source, self.peek().start, problem)
    }
}
