//! Addresses that the user gave, with no Kubernetes to read.

use super::Reading;
use super::address::{Address, LazyCredentials};
use crate::credentials::Credentials;
use crate::facts::Location;
use crate::spec::Url;

impl Reading {
    pub fn at_endpoints(endpoints: &[Url], credentials: Credentials) -> Self {
        let credentials = LazyCredentials::new("endpoints".to_owned(), std::future::ready(Ok(credentials)));
        Self::new(endpoints.to_vec().into(), Location::OUTSIDE, credentials, |host| {
            host.identity.client_url.as_ref().map(Address::at)
        })
    }
}
