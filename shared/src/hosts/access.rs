//! How to get at a host's member, and with which credentials.

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use crate::credentials::Credentials;
use crate::etcd::{Etcdctl, Failure, Route};

#[derive(Clone)]
pub(crate) enum Door {
    Grpc {
        route: Route,
        /// The names that the member's certificate may bear. `None` for plain HTTP.
        tls_names: Option<Vec<String>>,
        /// Differs whenever an open connection would lead to some other process.
        identity: String,
    },
    Exec(Box<Etcdctl>),
}

/// A site's credentials. They are looked for only when no open connection will do.
#[derive(Clone)]
pub(crate) struct Keys {
    /// Sites of one realm share connections. It includes the namespace, so tenants never share any.
    pub realm: String,
    pub credentials: Shared<BoxFuture<'static, Result<Credentials, Failure>>>,
}

impl Keys {
    pub(super) fn new(
        realm: String,
        find: impl Future<Output = Result<Credentials, Failure>> + Send + 'static,
    ) -> Self {
        Self { realm, credentials: find.boxed().shared() }
    }

    /// For a site that cannot be entered at all.
    pub(super) fn none(why: impl ToString) -> Self {
        Self::new(String::new(), std::future::ready(Err(Failure::NoAccess(why.to_string()))))
    }
}
