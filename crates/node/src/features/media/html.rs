//! What a page says about itself: its title, its `meta` elements and its icon.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    time::{Duration, Instant},
};

use encoding_rs::{Encoding, UTF_8};
use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer, states::RawKind,
};

/// A tag with very many attributes takes quadratic time, so the page is fed in pieces, and what is left then is skipped.
const MAX_TIME: Duration = Duration::from_millis(500);
const PIECE_BYTES: usize = 4096;

const WANTED: [&str; 5] = ["og:title", "og:description", "og:image", "description", "twitter:card"];

/// The first value of each of [`WANTED`], and of `title`, `icon`, `base` and `charset`.
pub(super) type Facts = HashMap<&'static str, String>;

/// `charset` is from the `Content-Type` header, which outranks the page's own word.
pub(super) fn read_page(bytes: &[u8], charset: Option<&str>) -> Facts {
    let known = |label: &str| Encoding::for_label(label.as_bytes());
    let declared = charset.and_then(known);
    let facts = parse(&declared.unwrap_or(UTF_8).decode(bytes).0);
    match facts.get("charset").and_then(|label| known(label)).map(Encoding::output_encoding) {
        Some(own) if declared.is_none() && own != UTF_8 => parse(&own.decode(bytes).0),
        _ => facts,
    }
}

fn parse(mut text: &str) -> Facts {
    let (tokenizer, input, began) =
        (Tokenizer::new(Collector::default(), Default::default()), BufferQueue::default(), Instant::now());
    while !text.is_empty() && began.elapsed() < MAX_TIME {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        input.push_back(piece.into());
        _ = tokenizer.feed(&input);
    }
    tokenizer.end();
    tokenizer.sink.facts.take()
}

#[derive(Default)]
struct Collector {
    facts: RefCell<Facts>,
    is_in_first_title: Cell<bool>,
    /// A picture's `title` is not the page's.
    is_in_svg: Cell<bool>,
}

impl TokenSink for Collector {
    type Handle = ();

    fn process_token(&self, token: Token, _: u64) -> TokenSinkResult<()> {
        match token {
            Token::TagToken(tag) if tag.kind == TagKind::StartTag => return self.start_tag(&tag),
            Token::TagToken(tag) => {
                self.is_in_first_title.set(false);
                self.is_in_svg.set(self.is_in_svg.get() && &*tag.name != "svg");
            }
            Token::CharacterTokens(text) if self.is_in_first_title.get() => {
                self.facts.borrow_mut().entry("title").or_default().push_str(&text)
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

impl Collector {
    fn start_tag(&self, tag: &Tag) -> TokenSinkResult<()> {
        let attribute =
            |name: &str| tag.attrs.iter().find(|it| &*it.name.local == name).map(|it| it.value.trim());
        match &*tag.name {
            "meta" => {
                let is_named = |wanted: &&str| {
                    ["property", "name"]
                        .into_iter()
                        .filter_map(attribute)
                        .any(|name| name.eq_ignore_ascii_case(wanted))
                };
                WANTED.into_iter().filter(is_named).for_each(|name| self.note(name, attribute("content")));
                let is_type =
                    attribute("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("content-type"));
                let mime = attribute("content")
                    .filter(|_| is_type)
                    .and_then(|content| content.parse::<mime::Mime>().ok());
                self.note(
                    "charset",
                    attribute("charset")
                        .or(mime.as_ref().and_then(|mime| Some(mime.get_param(mime::CHARSET)?.as_str()))),
                );
            }
            "link"
                if attribute("rel")
                    .unwrap_or_default()
                    .split_whitespace()
                    .any(|rel| rel.eq_ignore_ascii_case("icon")) =>
            {
                self.note("icon", attribute("href"))
            }
            "base" => self.note("base", attribute("href")),
            "svg" => self.is_in_svg.set(!tag.self_closing),
            "title" if !self.is_in_svg.get() => {
                self.is_in_first_title.set(!self.facts.borrow().contains_key("title"));
                return TokenSinkResult::RawData(RawKind::Rcdata);
            }
            "textarea" => return TokenSinkResult::RawData(RawKind::Rcdata),
            "script" => return TokenSinkResult::RawData(RawKind::ScriptData),
            "style" | "iframe" | "xmp" | "noembed" | "noframes" => {
                return TokenSinkResult::RawData(RawKind::Rawtext);
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }

    fn note(&self, name: &'static str, value: Option<&str>) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            self.facts.borrow_mut().entry(name).or_insert_with(|| value.to_owned());
        }
    }
}
