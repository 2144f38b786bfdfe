/// A statement's `key` (CIP-12 §4.1). The forms that §5.2 rewrites are kept relative, so that one compiled
/// policy serves every resource that carries it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// `.`
    Source,
    /// `*` or nothing
    SourceOnward,
    /// `./*`
    BelowSource,
    /// Anything else, split at each `*`.
    Absolute(Vec<String>),
}

impl Pattern {
    pub(crate) fn parse(key: &str) -> Self {
        match key {
            "." => Self::Source,
            "" | "*" => Self::SourceOnward,
            "./*" => Self::BelowSource,
            _ => Self::Absolute(key.split('*').map(str::to_owned).collect()),
        }
    }

    /// How many steps of an evaluation's budget a match is worth.
    pub(crate) fn cost(&self) -> usize {
        if let Self::Absolute(pieces) = self { 8 * pieces.len() } else { 1 }
    }

    pub(crate) fn matches(&self, source: &str, uri: &str) -> bool {
        match self {
            Self::Source => uri == source,
            Self::SourceOnward => uri.starts_with(source),
            Self::BelowSource => uri.strip_prefix(source).is_some_and(|rest| rest.starts_with('/')),
            Self::Absolute(pieces) => match &pieces[..] {
                [first, middle @ .., last] => uri
                    .strip_prefix(first)
                    .and_then(|rest| rest.strip_suffix(last))
                    .and_then(|rest| {
                        middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
                    })
                    .is_some(),
                whole => whole == [uri],
            },
        }
    }
}
