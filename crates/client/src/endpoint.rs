//! Turns an endpoint's name into a URL, by the server's own template (CIP-0 §9.3.1).

use iri_string::{
    spec::UriSpec,
    template::{UriTemplateStr, simple_context::SimpleContext},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use precast_protocol::{Resource, Uri, endpoint};
use url::Url;

use crate::{Client, Error, Result};

/// Everything but RFC 3986's unreserved characters and the slash.
const RESERVED_IN_KEY: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

pub(crate) type Variables = Vec<(&'static str, String)>;

impl Client {
    /// Fails if the template lacks one of `variables`: leaving it out would quietly ask another question.
    pub(crate) async fn endpoint(&self, name: &str, variables: &[(&str, String)]) -> Result<Url> {
        let template = self.template(name).await?;
        let mut context = SimpleContext::new();
        for (variable, value) in variables {
            if !has_variable(template, variable) {
                return Err(Error::Unsupported(format!("the server's {name} does not take {variable}")));
            }
            context.insert(*variable, value.as_str());
        }
        self.expand(template, &context).await
    }

    /// Fails, and says what follows from that, unless the server offers an endpoint.
    pub(crate) async fn require(&self, name: &str, consequence: &str) -> Result<()> {
        match self.template(name).await {
            Err(Error::Unsupported(problem)) => {
                Err(Error::Unsupported(format!("{problem}, so {consequence}")))
            }
            other => other.map(drop),
        }
    }

    pub(crate) async fn takes(&self, name: &str, variable: &str) -> Result<bool> {
        Ok(has_variable(self.template(name).await?, variable))
    }

    /// A resolver's template has `{uri}`, or, on a host of static files, `{owner}` and `{key}`.
    pub(crate) async fn resolve_url(&self, uri: &Uri) -> Result<Url> {
        let template = self.template(endpoint::RESOLVE).await?;
        let key = match &uri.resource {
            Resource::Owner => Some(""),
            Resource::Record(key) => Some(key.as_str()),
            _ => None,
        };
        let by_key = has_variable(template, "owner") && has_variable(template, "key");
        let mut context = SimpleContext::new();
        context.insert("uri", uri.to_string());
        context.insert("owner", uri.owner.to_string());
        if !(has_variable(template, "uri") || by_key && key.is_some()) {
            return Err(Error::Unsupported(format!(
                "the server's resolve endpoint cannot be asked for {uri}"
            )));
        }
        // The CIP keeps the slashes of `{key}`, where RFC 6570 would encode them.
        let key = key.unwrap_or_default();
        let template =
            template.as_str().replace("{key}", &utf8_percent_encode(key, RESERVED_IN_KEY).to_string());
        context.insert("key", key);
        self.expand(UriTemplateStr::new(&template).map_err(Error::malformed)?, &context).await
    }

    async fn template(&self, name: &str) -> Result<&UriTemplateStr> {
        let template = self.discovery().await?.endpoints.get(name);
        let template =
            template.ok_or_else(|| Error::Unsupported(format!("the server does not offer {name}")))?;
        UriTemplateStr::new(template)
            .map_err(|error| Error::Malformed(format!("the template of {name}: {error}")))
    }

    async fn expand(&self, template: &UriTemplateStr, context: &SimpleContext) -> Result<Url> {
        let expanded = template.expand::<UriSpec, _>(context).map_err(Error::malformed)?.to_string();
        Ok(self.locate(self.0.origin.join(&expanded).map_err(Error::malformed)?).await)
    }
}

fn has_variable(template: &UriTemplateStr, name: &str) -> bool {
    template.variables().any(|variable| variable.as_str() == name)
}
