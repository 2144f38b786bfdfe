use percent_encoding::percent_decode_str;
use url::Url;

/// The URI or the CCID inside the address of a page of the app or of precast's explorer, or inside that of a request.
/// Any other text is given back as it is.
///
/// ```
/// use precast_client::world::uri_in;
///
/// assert_eq!(uri_in("https://example.org/post/cckv%3A%2F%2Fexample.org%2F1"), "cckv://example.org/1");
/// assert_eq!(uri_in("https://example.org/explore?uri=cckv://example.org/1&limit=2"), "cckv://example.org/1");
/// assert_eq!(uri_in("notes/1"), "notes/1");
/// ```
pub fn uri_in(text: &str) -> String {
    let Some(url) = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
        return text.into();
    };
    let parameter = url.query_pairs().find(|(name, _)| ["uri", "parent", "prefix"].contains(&&**name));
    let mut segments = url.path().split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy());
    let named = segments.find(|it| ["cckv://", "ccfs://", "con1"].iter().any(|start| it.starts_with(start)));
    parameter.map(|(_, uri)| uri).or(named).map_or(text.into(), Into::into)
}
