//! Members at addresses that the user gave, with no Kubernetes involved.

use super::{Door, Host, HostKind, Keys, Layout, Site, Standing};
use crate::credentials::Credentials;
use crate::etcd::Route;
use crate::products::Product;
use crate::spec::Url;

impl Site {
    pub fn at_endpoints(endpoints: &[Url], credentials: Credentials) -> Self {
        let host =
            |url: &Url| Host { door: Some(Door::at(url)), ..Host::new(HostKind::Endpoint, url.to_string()) };
        Self {
            target: None,
            layout: Layout::Endpoints,
            hosts: endpoints.iter().map(host).collect(),
            product: Product::unmanaged(),
            standing: Standing::default(),
            subject: None,
            nodes: None,
            keys: Keys::new("endpoints".to_owned(), std::future::ready(Ok(credentials))),
        }
    }
}

impl Door {
    pub(crate) fn at(url: &Url) -> Self {
        Self::Grpc {
            route: Route::Direct { host: url.host.clone(), port: url.port },
            tls_names: url.tls.then(|| vec![url.host.clone()]),
            identity: url.to_string(),
        }
    }
}
