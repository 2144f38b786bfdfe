//! Splits a filter expression into the tokens of RFC 9535.

use std::fmt::Display;

use crate::base::{Error, Result};

/// Longer ones come before their prefixes.
const SYMBOLS: [&str; 20] = [
    "==", "!=", "<=", ">=", "&&", "||", "..", "<", ">", "!", "(", ")", "[", "]", ",", ":", "?", "*", ".", "@",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Symbol,
    /// `$`.
    Root,
    Name,
    Number,
    /// Its text includes the quotes.
    String,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    /// In bytes.
    pub(super) start: usize,
}

/// The last is always [`Kind::End`].
pub(super) fn tokenize(source: &str) -> Result<Vec<Token<'_>>> {
    let (mut tokens, mut rest) = (Vec::new(), source);
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r']);
        let start = source.len() - rest.len();
        let (kind, length) = next_token(rest).map_err(|problem| error_at(source, start, problem))?;
        tokens.push(Token { kind, text: &rest[..length], start });
        if kind == Kind::End {
            return Ok(tokens);
        }
        rest = &rest[length..];
    }
}

/// Positions count characters from 1.
pub(super) fn error_at(source: &str, offset: usize, problem: impl Display) -> Error {
    Error::invalid("where", format!("at position {}: {problem}", source[..offset].chars().count() + 1))
}

fn next_token(rest: &str) -> std::result::Result<(Kind, usize), &'static str> {
    let run = |accepts: fn(char) -> bool| rest.find(|it| !accepts(it)).unwrap_or(rest.len());
    if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        return Ok((Kind::Symbol, symbol.len()));
    }
    Ok(match rest.chars().next() {
        None => (Kind::End, 0),
        Some('$') => (Kind::Root, 1),
        Some(quote @ ('\'' | '"')) => {
            (Kind::String, string_length(rest, quote).ok_or("this string is never closed")?)
        }
        Some('-' | '0'..='9') => (Kind::Number, run(|it| it.is_ascii_digit() || "+-.eE".contains(it))),
        Some(first) if is_in_name(first) => (Kind::Name, run(is_in_name)),
        Some('=') => return Err("compare with ==, != or the like"),
        Some('&' | '|') => return Err("join tests with && or ||"),
        Some(_) => return Err("this character can only be inside a string"),
    })
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || !character.is_ascii()
}

fn string_length(text: &str, quote: char) -> Option<usize> {
    let mut characters = text.char_indices().skip(1);
    loop {
        match characters.next()? {
            (_, '\\') => _ = characters.next(),
            (index, character) if character == quote => return Some(index + 1),
            _ => {}
        }
    }
}

impl Token<'_> {
    pub(super) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// The text that a string stands for. `None` for another token, or a wrong escape.
    pub(super) fn string_value(&self) -> Option<String> {
        let mut characters = self
            .text
            .get(1..self.text.len().saturating_sub(1))
            .filter(|_| self.kind == Kind::String)?
            .chars();
        // Apart from the quotes, the escapes are JSON's (§2.3.1.1).
        let mut json = String::from('"');
        while let Some(character) = characters.next() {
            match character {
                '\\' => match characters.next()? {
                    '\'' => json.push('\''),
                    escaped => json.extend(['\\', escaped]),
                },
                '"' => json.push_str("\\\""),
                other => json.push(other),
            }
        }
        serde_json::from_str(&(json + "\"")).ok()
    }
}
