//! The command line.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{ArgGroup, Parser, ValueEnum};
use rustls::pki_types::ServerName;
use tracing::level_filters::LevelFilter;

/// A validating webhook that denies changes that would cost etcd its quorum.
#[derive(Debug, Parser)]
#[command(version, group = ArgGroup::new("tls").required(true).args(["tls_dir", "tls_secret"]))]
pub(crate) struct Options {
    /// Where to serve reviews, over TLS
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8443")]
    pub listen: SocketAddr,

    /// Where to serve /livez, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    pub admin_listen: SocketAddr,

    /// What to do about an unsafe change
    #[arg(long, value_enum, default_value_t = Mode::Enforce)]
    pub mode: Mode,

    /// Also deny risky changes that otherwise get a warning
    #[arg(long)]
    pub strict: bool,

    /// Read no credentials; an etcd that needs them is judged blind
    #[arg(long)]
    pub no_secrets: bool,

    /// Serve tls.crt and tls.key from this directory, and reload them when they change
    #[arg(long, value_name = "DIR")]
    pub tls_dir: Option<PathBuf>,

    /// Issue and renew certificates, and keep them in this Secret of the webhook's own namespace
    #[arg(long, value_name = "NAME", requires = "tls_name")]
    pub tls_secret: Option<String>,

    /// The DNS name or IP address that the API server calls
    #[arg(long, value_name = "HOST", conflicts_with = "tls_dir", value_parser = server_name)]
    pub tls_name: Option<ServerName<'static>>,

    /// How long an issued certificate lasts; it is renewed with a third of that left
    #[arg(long, value_name = "DURATION", default_value = "90d", conflicts_with = "tls_dir", value_parser = lifetime)]
    pub tls_lifetime: Duration,

    /// The ValidatingWebhookConfiguration whose caBundle to keep current
    #[arg(long, value_name = "NAME", default_value = "etcd-guard", conflicts_with = "tls_dir")]
    pub webhook_configuration: String,

    /// How long to keep serving after SIGTERM, while traffic moves to other replicas
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    pub shutdown_delay: Duration,

    /// One of error, warn, info and debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Mode {
    /// Deny it
    Enforce,
    /// Admit it, with the denial as a warning
    Warn,
}

fn server_name(text: &str) -> Result<ServerName<'static>, &'static str> {
    ServerName::try_from(text.to_owned()).map_err(|_| "expected a DNS name or an IP address, with no port")
}

fn lifetime(text: &str) -> Result<Duration, String> {
    const ALLOWED: std::ops::RangeInclusive<Duration> =
        Duration::from_secs(30)..=Duration::from_hours(3650 * 24);
    let lifetime = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if ALLOWED.contains(&lifetime) { Ok(lifetime) } else { Err("expected 30s to 3650d".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options, String> {
        Options::try_parse_from(["etcd-guard"].into_iter().chain(line.split_whitespace()))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn either_source_of_certificates_is_enough() {
        assert_eq!(parse("--tls-dir /tls").unwrap().mode, Mode::Enforce);
        assert_eq!(parse("--tls-secret tls --tls-name guard.ns.svc --mode warn").unwrap().mode, Mode::Warn);
    }

    #[test]
    fn mistakes_are_named() {
        for (line, complaint) in [
            ("", "--tls-dir <DIR>|--tls-secret <NAME>"),
            ("--tls-secret tls", "--tls-name"),
            ("--tls-dir /tls --tls-secret tls", "cannot be used with"),
            ("--tls-secret tls --tls-name guard:443", "with no port"),
            ("--tls-secret tls --tls-name guard --tls-lifetime 1s", "30s to 3650d"),
        ] {
            let error = parse(line).unwrap_err();
            assert!(error.contains(complaint), "{line}: {error}");
        }
    }
}
