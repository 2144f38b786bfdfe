//! How large the regular expression of `match` or `search` is. Compiling it takes time in proportion to that, and
//! matching takes at most that many steps for each byte.

use regex_syntax::{
    ParserBuilder,
    ast::{self, Ast, GroupKind},
    hir::{Class, Hir, HirKind},
};

/// `\p{L}` compiles to as much as some hundred letters do, but matches as quickly as one.
const RANGES_PER_POSITION: usize = 64;

pub(super) struct Pattern {
    /// What the JSONPath library gets. It edits a pattern's text before compiling that, and could so make a large one of a
    /// small or invalid one. This spelling has nothing that it edits.
    pub(super) canonical: String,
    /// Its characters and classes, with repeats written out. At least 1.
    pub(super) size: u64,
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        // Folding the case of a large class takes milliseconds, before its size is known.
        if let Ok(syntax) = ast::parse::Parser::new().parse(text) {
            ast::visit(&syntax, RefuseFlags)?;
        }
        // `.` matches neither CR nor LF (RFC 9485 §5.3), and an invalid pattern matches nothing (RFC 9535 §2.4.6).
        let parsed = ParserBuilder::new().crlf(true).build().parse(text).unwrap_or_else(|_| Hir::fail());
        Ok(Self { canonical: parsed.to_string(), size: size_of(&parsed).max(1) })
    }
}

fn size_of(pattern: &Hir) -> u64 {
    match pattern.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).chars().count() as u64,
        HirKind::Class(Class::Unicode(class)) => (1 + class.ranges().len() / RANGES_PER_POSITION) as u64,
        HirKind::Repetition(repeat) => {
            size_of(&repeat.sub).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1).into())
        }
        HirKind::Capture(group) => size_of(&group.sub).saturating_add(1),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(size_of).fold(0, u64::saturating_add)
        }
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => 1,
    }
}

struct RefuseFlags;

impl ast::Visitor for RefuseFlags {
    type Output = ();
    type Err = &'static str;

    fn visit_pre(&mut self, part: &Ast) -> Result<(), Self::Err> {
        let has_flags = match part {
            Ast::Group(group) => {
                matches!(&group.kind, GroupKind::NonCapturing(flags) if !flags.items.is_empty())
            }
            other => matches!(other, Ast::Flags(_)),
        };
        if has_flags { Err("a pattern has no flags (RFC 9485); q ignores case") } else { Ok(()) }
    }

    fn finish(self) -> Result<(), Self::Err> {
        Ok(())
    }
}
