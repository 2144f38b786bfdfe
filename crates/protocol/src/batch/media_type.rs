/// A `Content-Type`. The media type crates refuse boundaries and spacing that mail and HTTP clients do write,
/// such as an unquoted `----=_Part`.
pub(super) struct MediaType<'a>(pub(super) &'a str);

impl<'a> MediaType<'a> {
    pub(super) fn is(&self, essence: &str) -> bool {
        self.0.split(';').next().is_some_and(|first| first.trim().eq_ignore_ascii_case(essence))
    }

    /// A parameter's value, without its quotes or a comment after it.
    pub(super) fn parameter(&self, wanted: &str) -> Option<&'a str> {
        let mut parameters = self.0.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
        let value = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?.1.trim();
        match value.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').map(|(value, _)| value),
            None => value.split_whitespace().next(),
        }
    }
}
