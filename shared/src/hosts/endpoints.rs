//! Members at addresses that the user gave, with no Kubernetes involved.

use super::{Exemptions, Host, HostKind, Identity, Topology};
use crate::products::installers;
use crate::spec::Url;

pub(super) fn topology(endpoints: &[Url]) -> Topology {
    let kind = HostKind::Endpoint;
    let host = |url: &Url| Host {
        identity: Identity { client_url: Some(url.clone()), ..Identity::default() },
        ..Host::new(kind, url.to_string())
    };
    Topology::new(kind, endpoints.iter().map(host).collect(), installers::unseen(), Exemptions::default())
}
