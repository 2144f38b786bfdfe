/// What a statement, a unit or a layer says (CIP-12 §6.1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Conclusion {
    #[default]
    Unset,
    Ok,
    Ng,
    Allow,
    Deny,
}

impl Conclusion {
    pub(crate) fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "unset" => Self::Unset,
            "ok" => Self::Ok,
            "ng" => Self::Ng,
            "allow" => Self::Allow,
            "deny" => Self::Deny,
            _ => return None,
        })
    }

    pub(crate) fn word(self) -> &'static str {
        ["unset", "ok", "ng", "allow", "deny"][self as usize]
    }

    /// Strong beats weak, and opposites of one strength cancel. This is not associative, so callers fold
    /// from the left.
    pub(crate) fn then(self, next: Self) -> Self {
        match (self, next) {
            (Self::Ok, Self::Ng) | (Self::Ng, Self::Ok) => Self::Unset,
            (Self::Allow, Self::Deny) | (Self::Deny, Self::Allow) => Self::Unset,
            (kept, Self::Unset) | (kept @ (Self::Allow | Self::Deny), _) | (_, kept) => kept,
        }
    }

    pub(crate) fn is_strong(self) -> bool {
        matches!(self, Self::Allow | Self::Deny)
    }

    pub(crate) fn permits(self) -> bool {
        matches!(self, Self::Allow | Self::Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::Conclusion::*;

    #[test]
    fn conclusions_combine_as_in_the_table_of_the_cip() {
        let all = [Unset, Ok, Ng, Allow, Deny];
        let table = [
            [Unset, Ok, Ng, Allow, Deny],
            [Ok, Ok, Unset, Allow, Deny],
            [Ng, Unset, Ng, Allow, Deny],
            [Allow, Allow, Allow, Allow, Unset],
            [Deny, Deny, Deny, Unset, Deny],
        ];
        assert_eq!(all.map(|first| all.map(|next| first.then(next))), table);
    }
}
