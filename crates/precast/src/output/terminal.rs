//! What goes to a terminal. Documents and errors come from strangers, so their control characters are escaped.

use std::{
    fmt::Display,
    io::{Write, stderr},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Control characters, and those that reorder or break a line.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with unsafe characters as JSON escapes, so compact JSON stays the same JSON.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => escaped.push_str("\\n"),
            _ if is_unsafe(character) => escaped.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// One line on standard error.
pub(crate) fn note(message: impl Display) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(stderr(), "{}", escape(&message.to_string()));
}

/// A [`note`] on something that the command has gone on with.
pub(crate) fn warn(message: impl Display) {
    note(format_args!("precast: warning: {message}"));
}

/// Counts `things` on standard error, if that is a terminal, until it is dropped.
pub(crate) fn progress(things: &'static str, total: Option<usize>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total as u64), "{bar:30} {human_pos}/{human_len} {msg}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {human_pos} {msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates above are well formed");
    let bar = bar.with_style(style).with_message(things).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
