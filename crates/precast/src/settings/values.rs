//! Settings with a syntax of their own, which is the same in a flag, a variable and the file.

use std::{
    fmt::Display,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::ValueEnum;
use ipnet::IpNet;
use precast_node::FileLocation;
use precast_protocol::Host;
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

/// A value that the file spells as a flag would.
#[derive(Clone, Debug)]
pub(crate) struct Text<T>(pub(crate) T);

impl<T: FromStr<Err: Display>> FromStr for Text<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse().map(Self).map_err(|error| format!("{error:#}"))
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        String::deserialize(parser)?.parse().map_err(D::Error::custom)
    }
}

/// An http or https URL that paths can be appended to.
#[derive(Clone, Debug)]
pub(crate) struct BaseUrl(pub(crate) Url);

impl FromStr for BaseUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("a URL starts with http:// or https://")?;
        ensure!(url.query().is_none() && url.fragment().is_none(), "the URL may have neither ? nor #");
        Ok(Self(url))
    }
}

/// `HOST=URL`.
#[derive(Clone, Debug)]
pub(crate) struct Route(pub(crate) Host, pub(crate) Url);

impl FromStr for Route {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (host, url) =
            text.split_once('=').context("a route is HOST=URL, such as a.test=http://127.0.0.1:9001")?;
        Ok(Self(host.trim().parse()?, url.trim().parse::<BaseUrl>()?.0))
    }
}

/// One address, or a range in CIDR notation.
#[derive(Clone, Debug)]
pub(crate) struct Range(pub(crate) IpNet);

impl FromStr for Range {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        range.map(Self).ok().context("give an address such as 127.0.0.1, or a range such as 10.0.0.0/8")
    }
}

/// An address, with a port unless that is 53.
#[derive(Clone, Debug)]
pub(crate) struct NameServer(pub(crate) SocketAddr);

impl FromStr for NameServer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let address = text.parse().or_else(|_| text.parse::<IpAddr>().map(|address| (address, 53).into()));
        address.map(Self).ok().context("give an address such as 127.0.0.53 or 127.0.0.1:5353")
    }
}

/// The name of a network.
#[derive(Clone, Debug)]
pub(crate) struct Layer(pub(crate) String);

impl FromStr for Layer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.is_empty(), "a layer has a name, such as concrnt-mainnet");
        Ok(Self(text.into()))
    }
}

/// An e-mail address.
#[derive(Clone, Debug)]
pub(crate) struct Email(pub(crate) String);

impl FromStr for Email {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let address = text.strip_prefix("mailto:").unwrap_or(text);
        let is_address = |(name, host): (&str, &str)| {
            !name.is_empty() && !name.contains([' ', ',', '<']) && host.parse::<Host>().is_ok()
        };
        ensure!(
            address.split_once('@').is_some_and(is_address),
            "give one e-mail address, such as you@example.org"
        );
        Ok(Self(address.into()))
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl FromStr for LogFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ValueEnum::from_str(text, true).map_err(|_| "the formats are text and json")
    }
}

/// A number of bytes, as `500MB`, `2GiB` or a plain number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size(pub(crate) u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim()
            .parse()
            .map(|ByteSize(bytes)| Self(bytes))
            .map_err(|_| "give a size such as 500MB or 2GiB, or a number of bytes".into())
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(parser)?;
        value.as_str().map_or(value.to_string(), str::to_owned).parse().map_err(D::Error::custom)
    }
}

/// A folder, or `s3://bucket/prefix`.
#[derive(Clone, Debug)]
pub(crate) struct FilePlace(pub(crate) FileLocation);

impl FromStr for FilePlace {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = text.split_once(':').filter(|(_, rest)| rest.starts_with('/')) else {
            ensure!(!text.is_empty(), "give a folder, or s3://bucket/prefix");
            return Ok(Self(FileLocation::Folder(text.into())));
        };
        let rest = rest.strip_prefix("//").unwrap_or_default();
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        ensure!(
            scheme.eq_ignore_ascii_case("s3") && is_name,
            "give a folder, or s3://bucket/prefix; the endpoint and the keys go into the AWS_* variables"
        );
        Ok(Self(FileLocation::Bucket { name: name.into(), prefix: prefix.trim_matches('/').into() }))
    }
}
