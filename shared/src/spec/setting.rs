//! The settings that matter here, and how each is spelled as a flag, a variable and a key in a file.

use std::collections::BTreeMap;

/// Values may hold [`UNKNOWN`](super::environment::UNKNOWN).
pub(super) type Values = BTreeMap<Setting, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Setting {
    Name,
    DataDir,
    WalDir,
    ConfigFile,
    ListenClientUrls,
    ListenClientHttpUrls,
    ListenPeerUrls,
    ListenMetricsUrls,
    AdvertiseClientUrls,
    AdvertisePeerUrls,
    InitialCluster,
    InitialClusterState,
    InitialClusterToken,
    ForceNewCluster,
    Discovery,
    DiscoverySrv,
    DiscoveryEndpoints,
    QuotaBytes,
    Proxy,
    AutoTls,
    ClientCertAuth,
    CertFile,
    KeyFile,
    TrustedCaFile,
    PeerCertFile,
    PeerTrustedCaFile,
    /// Not etcd's own: the client certificate that etcd-druid's wrapper is given.
    WrapperClientCert,
}

const FLAGS: [(Setting, &str); 27] = [
    (Setting::Name, "name"),
    (Setting::DataDir, "data-dir"),
    (Setting::WalDir, "wal-dir"),
    (Setting::ConfigFile, "config-file"),
    (Setting::ListenClientUrls, "listen-client-urls"),
    (Setting::ListenClientHttpUrls, "listen-client-http-urls"),
    (Setting::ListenPeerUrls, "listen-peer-urls"),
    (Setting::ListenMetricsUrls, "listen-metrics-urls"),
    (Setting::AdvertiseClientUrls, "advertise-client-urls"),
    (Setting::AdvertisePeerUrls, "initial-advertise-peer-urls"),
    (Setting::InitialCluster, "initial-cluster"),
    (Setting::InitialClusterState, "initial-cluster-state"),
    (Setting::InitialClusterToken, "initial-cluster-token"),
    (Setting::ForceNewCluster, "force-new-cluster"),
    (Setting::Discovery, "discovery"),
    (Setting::DiscoverySrv, "discovery-srv"),
    (Setting::DiscoveryEndpoints, "discovery-endpoints"),
    (Setting::QuotaBytes, "quota-backend-bytes"),
    (Setting::Proxy, "proxy"),
    (Setting::AutoTls, "auto-tls"),
    (Setting::ClientCertAuth, "client-cert-auth"),
    (Setting::CertFile, "cert-file"),
    (Setting::KeyFile, "key-file"),
    (Setting::TrustedCaFile, "trusted-ca-file"),
    (Setting::PeerCertFile, "peer-cert-file"),
    (Setting::PeerTrustedCaFile, "peer-trusted-ca-file"),
    (Setting::WrapperClientCert, "etcd-client-cert-path"),
];

pub(super) fn variable_of(flag: &str) -> String {
    format!("ETCD_{}", flag.to_ascii_uppercase().replace('-', "_"))
}

impl Setting {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        FLAGS.iter().map(|(setting, _)| *setting)
    }

    pub(super) fn from_flag(name: &str) -> Option<Self> {
        FLAGS.iter().find(|(_, flag)| *flag == name).map(|(setting, _)| *setting)
    }

    /// The flag's name, without dashes.
    pub(super) fn flag(self) -> &'static str {
        FLAGS.iter().find(|(setting, _)| *setting == self).map_or("", |(_, flag)| flag)
    }

    pub(super) fn variable(self) -> String {
        variable_of(self.flag())
    }

    /// A switch never takes the next word as its value.
    pub(super) fn is_switch(self) -> bool {
        matches!(self, Self::ForceNewCluster | Self::AutoTls | Self::ClientCertAuth)
    }

    /// Where a config file keeps it, as a JSON pointer.
    pub(super) fn pointer(self) -> String {
        let flag = self.flag();
        match self {
            Self::AutoTls | Self::ClientCertAuth | Self::CertFile | Self::KeyFile | Self::TrustedCaFile => {
                format!("/client-transport-security/{flag}")
            }
            Self::PeerCertFile | Self::PeerTrustedCaFile => {
                format!("/peer-transport-security/{}", flag.trim_start_matches("peer-"))
            }
            _ => format!("/{flag}"),
        }
    }
}
