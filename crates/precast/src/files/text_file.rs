//! Files that people write, however their editor saved them.

use std::{
    fs,
    io::{IsTerminal, Read, stdin},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;

use crate::output::terminal;

/// The text of a file, or of standard input for `-`.
pub(crate) fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    if path == "-" {
        if stdin().is_terminal() {
            terminal::note("Reading from the terminal. End with Ctrl-D.");
        }
        stdin().read_to_end(&mut bytes)?;
    } else {
        bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    }
    // This goes by a byte order mark if there is one.
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_garbled, "{} is not UTF-8; save it as that", name(path));
    Ok(text.into_owned())
}

/// Reads JSON Lines, and gives what `check` makes of each value and its line number. The first bad line fails
/// the whole file.
pub(crate) fn read_json_lines<T: DeserializeOwned, U>(
    path: &Path,
    mut check: impl FnMut(usize, T) -> Result<U>,
) -> Result<Vec<U>> {
    let text = read(path)?.replace("\r\n", "\n").replace('\r', "\n");
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    let mut parse = |number: usize, line: &str| {
        ensure!(line.starts_with('{'), "invalid JSON Lines: each line has to be one JSON object");
        check_numbers(line)?;
        let value = precast_protocol::parse_strict_json(line)
            .map_err(|error| anyhow!(error.to_string().replace("line 1 ", "")))?;

        check(number, T::deserialize(value)?)
    };
    lines
        .map(|(number, line)| parse(number, line).with_context(|| format!("{}, line {number}", name(path))))
        .collect()
}

/// Fails on a number in JSON text that parsing would round, and that would then be signed as another.
pub(crate) fn check_numbers(json: &str) -> Result<()> {
    let unescaped = json.replace("\\\\", "").replace("\\\"", "");
    let outside_strings = unescaped.split('"').step_by(2);
    for number in
        outside_strings.flat_map(|text| text.split(|it: char| !(it.is_ascii_digit() || "-.".contains(it))))
    {
        let digits = number.replace(['-', '.'], "");
        let is_kept = number.parse::<i64>().is_ok()
            || number.parse::<u64>().is_ok()
            || digits.trim_matches('0').len() <= 17;
        ensure!(is_kept, "the number {number} has more digits than JSON keeps; write it as a string");
    }
    Ok(())
}

fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}
