//! Notices when a server has ignored the token (RFC 6750 §3). By CIP-2 §5.2 it then answers as to a guest, with
//! success, so private rows are missing and nothing else says why.

use http::{HeaderMap, header::WWW_AUTHENTICATE};

use crate::{Client, Error, Result};

impl Client {
    /// Why the server ignored this client's token, if it did so at the latest request that had one. That request was
    /// answered as a guest's. Only a server that says so, as precast does, can be noticed.
    ///
    /// [`Builder::require_valid_token`](crate::Builder::require_valid_token) makes such reads fail instead.
    pub fn ignored_token(&self) -> Option<String> {
        self.0.ignored_token.lock().expect("nothing panics under this lock").clone()
    }

    /// Takes note of the answer to a request that had the token.
    pub(crate) fn check_token_status(&self, headers: &HeaderMap, is_read: bool) -> Result<()> {
        let cause = cause_in(headers);
        self.0.ignored_token.lock().expect("nothing panics under this lock").clone_from(&cause);
        match cause {
            Some(cause) if is_read && self.0.requires_valid_token => Err(Error::TokenIgnored(cause)),
            _ => Ok(()),
        }
    }
}

fn cause_in(headers: &HeaderMap) -> Option<String> {
    let mut challenges = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|line| line.to_str().ok());
    let challenge = challenges.find(|challenge| challenge.contains(r#"error="invalid_token""#))?;
    let description =
        challenge.split_once(r#"error_description=""#).and_then(|(_, rest)| rest.split_once('"'));
    Some(description.map_or("the server does not say why", |(description, _)| description).to_owned())
}
