//! Where and how a member takes client connections.

use std::net::{IpAddr, Ipv4Addr};

use k8s_openapi::api::core::v1::{Container, Pod};

use super::environment::UNKNOWN;
use super::files::{projections, volume_of};
use super::setting::Setting;
use super::settings::{Settings, urls};
use super::url::{CLIENT_PORT, Url};

const RANCHER_HTTP_PORT: u16 = 2382;

/// The address at which a connection arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Via {
    PodIp,
    /// Through a port-forward, or from a command run in the container.
    Loopback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Listener {
    pub port: u16,
    pub tls: bool,
}

/// What the container gives away when its settings are out of sight.
#[derive(Clone, Debug)]
pub(super) struct Hints {
    client_port: Option<u16>,
    mounts_certificates: bool,
}

impl Hints {
    pub(super) fn read(pod: &Pod, container: &Container) -> Self {
        let ports = || container.ports.iter().flatten();
        let named = ports().find(|port| port.name.as_deref().is_some_and(|name| name.contains("client")));
        let usual = ports().find(|port| port.container_port == i32::from(CLIENT_PORT));
        let mounts_certificates = container.volume_mounts.iter().flatten().take(128).any(|mount| {
            let label = format!("{} {}", mount.name, mount.mount_path);
            let says = |words: &[&str]| words.iter().any(|word| label.contains(word));
            says(&["tls", "cert", "ssl", "pki"])
                && !says(&["peer", "token", "backup", "/etc/ssl/certs"])
                && volume_of(pod, mount).is_some_and(|v| v.host_path.is_some() || !projections(v).is_empty())
        });
        let client_port = usual.or(named).and_then(|port| port.container_port.try_into().ok());
        Self { client_port, mounts_certificates }
    }
}

impl Settings {
    /// The client listener that answers at that address, or the best guess at it.
    pub(crate) fn listener(&self, via: Via) -> Listener {
        let listening = self.urls_on_any_host(Setting::ListenClientUrls);
        let closest = listening.iter().min_by_key(|url| match via {
            Via::PodIp => (url.is_loopback(), false),
            Via::Loopback => (!url.is_loopback(), !url.is_wildcard()),
        });
        if let Some(url) = closest {
            return Listener { port: url.port, tls: url.tls };
        }
        let advertised = self.urls_on_any_host(Setting::AdvertiseClientUrls).into_iter().next();
        let endpoints = self.env("ETCDCTL_ENDPOINTS").filter(|list| list.contains("://"));
        let stated = advertised.or_else(|| urls(endpoints?).into_iter().next());
        Listener {
            port: self.hints.client_port.or(stated.as_ref().map(|url| url.port)).unwrap_or(CLIENT_PORT),
            tls: stated.map_or_else(|| self.suggests_tls(), |url| url.tls),
        }
    }

    /// The address at which a command in the container finds it, if that is not 127.0.0.1.
    pub(crate) fn local_address(&self) -> Option<IpAddr> {
        let listening = self.urls_on_any_host(Setting::ListenClientUrls);
        let closest = listening.iter().min_by_key(|url| (!url.is_loopback(), !url.is_wildcard()))?;
        closest.host.parse().ok().filter(|ip: &IpAddr| !ip.is_unspecified() && *ip != Ipv4Addr::LOCALHOST)
    }

    /// Whether it is known to take clients only at an address that a port-forward does not dial.
    pub(crate) fn shuns_loopback(&self) -> bool {
        self.local_address().is_some_and(|ip| !ip.is_loopback())
    }

    /// Where its HTTP handlers are, if they are not beside gRPC.
    pub(crate) fn http_port(&self) -> Option<u16> {
        let rancher = self.rancher_server_directory().map(|_| RANCHER_HTTP_PORT);
        self.urls_on_any_host(Setting::ListenClientHttpUrls).first().map(|url| url.port).or(rancher)
    }

    /// The flags of etcdctl that we would give, and for which the container has a variable.
    pub(crate) fn preset_etcdctl_flags(&self) -> Vec<&'static str> {
        let variables = [
            ("--endpoints", "ETCDCTL_ENDPOINTS"),
            ("--dial-timeout", "ETCDCTL_DIAL_TIMEOUT"),
            ("--command-timeout", "ETCDCTL_COMMAND_TIMEOUT"),
            ("--write-out", "ETCDCTL_WRITE_OUT"),
        ];
        variables
            .into_iter()
            .filter(|(_, name)| self.environment.get(name).is_some())
            .map(|(flag, _)| flag)
            .collect()
    }

    /// The port on which `/health` answers at the Pod's address, without TLS.
    pub(crate) fn metrics_port(&self) -> Option<u16> {
        let urls = self.urls_on_any_host(Setting::ListenMetricsUrls);
        urls.iter().find(|url| !url.tls && !url.is_loopback()).map(|url| url.port)
    }

    /// The TLS flags for `etcdctl` inside the container.
    ///
    /// A flag is left out if its `ETCDCTL_*` variable is set, since `etcdctl` refuses to be given both.
    pub(crate) fn etcdctl_tls_flags(&self) -> Vec<String> {
        if !self.listener(Via::Loopback).tls {
            return Vec::new();
        }
        let path = |setting, rancher_file: &str| {
            let rancher = || Some(format!("{}/tls/etcd/{rancher_file}", self.rancher_server_directory()?));
            self.get(setting).map(str::to_owned).or_else(rancher)
        };
        let flags = [
            ("cacert", "ETCDCTL_CACERT", path(Setting::TrustedCaFile, "server-ca.crt")),
            ("cert", "ETCDCTL_CERT", path(Setting::CertFile, "server-client.crt")),
            ("key", "ETCDCTL_KEY", path(Setting::KeyFile, "server-client.key")),
        ];
        let unset = flags.into_iter().filter(|(_, variable, _)| self.environment.get(variable).is_none());
        unset.filter_map(|(flag, _, path)| Some(format!("--{flag}={}", path?))).collect()
    }

    /// RKE2 keeps its config file on the node, at a fixed place beside the certificates.
    fn rancher_server_directory(&self) -> Option<&str> {
        self.get(Setting::ConfigFile)?.strip_suffix("/db/etcd/config")
    }

    fn suggests_tls(&self) -> bool {
        let has_client_files = self.has(Setting::WrapperClientCert)
            || self.environment.get("ETCDCTL_CACERT").is_some()
            || self.rancher_server_directory().is_some();
        self.has(Setting::CertFile)
            || self.is_on(Setting::AutoTls)
            || self.opaque && (has_client_files || self.hints.mounts_certificates)
    }

    /// The scheme and the port are of use even where the host is not known.
    pub(super) fn urls_on_any_host(&self, setting: Setting) -> Vec<Url> {
        let list = self.values.get(&setting).map_or("", String::as_str);
        let with_scheme: Vec<&str> = list.split(',').filter(|url| url.contains("://")).collect();
        urls(&with_scheme.join(",").replace(UNKNOWN, "unknown"))
    }
}
