//! A Cluster's Secrets, and the credentials in them.

use crate::credentials::{Credentials, Tls};
use crate::etcd::Failure;
use crate::spec::Sources;

/// The named keys of one of a Cluster's Secrets.
pub(super) async fn secret<const N: usize>(
    sources: &Sources,
    name: &str,
    keys: [&str; N],
) -> Result<[Vec<u8>; N], Failure> {
    let data = sources.secret(name).await.map_err(|error| Failure::NoAccess(error.to_string()))?;
    match keys.iter().find(|key| !data.contains_key(**key)) {
        Some(key) => Err(Failure::NoAccess(format!("Secret {name} has no key {key}."))),
        None => Ok(keys.map(|key| data.get(key).cloned().unwrap_or_default())),
    }
}

/// A client certificate, signed with the CA in that Secret.
pub(super) async fn mint(sources: &Sources, name: &str) -> Result<Credentials, Failure> {
    let [certificate, key] = secret(sources, name, ["tls.crt", "tls.key"]).await?;
    let tls = Tls::minted(&certificate, &key)
        .map_err(|error| Failure::NoAccess(format!("Secret {name}: {error}")))?;
    Ok(Credentials {
        tls: Some(tls),
        login: None,
        source: format!("a certificate minted from Secret {name}"),
    })
}
