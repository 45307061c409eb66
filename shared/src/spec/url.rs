//! The URLs that etcd listens on and advertises.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use http::Uri;
use rustls::pki_types::ServerName;

pub(super) const CLIENT_PORT: u16 = 2379;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Url {
    pub tls: bool,
    /// A name as it was written, or an IP address without brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not an etcd URL: {reason}. Write it as https://HOST:PORT")]
pub struct InvalidUrl {
    text: String,
    reason: &'static str,
}

impl Url {
    /// The addresses that a port-forward dials, which the rest of 127.0.0.0/8 is not.
    pub(super) fn is_loopback(&self) -> bool {
        matches!(self.host.as_str(), "localhost" | "127.0.0.1" | "::1")
    }

    /// Whether its host is a Pod's name in DNS under this headless Service.
    pub fn resolves_through(&self, service: &str) -> bool {
        self.host.split('.').nth(1) == Some(service)
    }

    pub(super) fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }
}

impl FromStr for Url {
    type Err = InvalidUrl;

    /// Takes URLs as people type them: with spaces around, no scheme (plain HTTP) or no port (2379).
    fn from_str(text: &str) -> Result<Self, InvalidUrl> {
        let invalid = |reason| InvalidUrl { text: text.to_owned(), reason };
        let (scheme, address) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "http" => false,
            "https" => true,
            _ => return Err(invalid("its scheme is neither http nor https")),
        };
        let address = address.trim_end_matches('/');
        if address.parse::<Ipv6Addr>().is_ok() {
            return Ok(Self { tls, host: address.to_owned(), port: CLIENT_PORT });
        }
        let no_host = || invalid("its host is neither a name nor an IP address");
        let uri: Uri = format!("http://{address}").parse().map_err(|_| no_host())?;
        let authority = uri.authority().ok_or_else(no_host)?;
        let host = authority.host().trim_matches(['[', ']']);
        if ServerName::try_from(host).is_err() || !address.starts_with(authority.host()) {
            return Err(no_host());
        }
        let port = if address == authority.host() { Some(CLIENT_PORT) } else { authority.port_u16() };
        let port = port
            .filter(|port| *port != 0 && address == authority.as_str())
            .ok_or_else(|| invalid("its port is not a number from 1 to 65535"))?;
        Ok(Self { tls, host: host.to_owned(), port })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tls, host, port } = self;
        let scheme = if *tls { "https" } else { "http" };
        if host.contains(':') {
            write!(f, "{scheme}://[{host}]:{port}")
        } else {
            write!(f, "{scheme}://{host}:{port}")
        }
    }
}
