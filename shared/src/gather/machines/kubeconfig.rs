//! A client for a workload cluster, from a kubeconfig that a tenant wrote.

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::secrets::secret;
use crate::etcd::Failure;
use crate::spec::Sources;

pub(super) async fn workload_client(sources: &Sources, cluster: &str) -> Result<Client, Failure> {
    let name = format!("{cluster}-kubeconfig");
    let [text] = secret(sources, &name, ["value"]).await?;
    let unusable = |why: &str| Failure::NoAccess(format!("Secret {name} {why}."));
    // The parser's own errors quote the input, which holds keys.
    let kubeconfig = Kubeconfig::from_yaml(&String::from_utf8_lossy(&text))
        .map_err(|_| unusable("holds no valid kubeconfig"))?;
    if let Some(what) = reaches_outside(&kubeconfig) {
        return Err(unusable(&format!("names {what}, which is refused. Embed the credentials in it")));
    }
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let mut config = config.map_err(|_| unusable("holds a kubeconfig with no usable current context"))?;
    config.default_retry = false;
    Client::try_from(config).map_err(|_| unusable("holds a malformed certificate or key"))
}

/// Whatever would make us run a program or read a file on the tenant's behalf.
fn reaches_outside(kubeconfig: &Kubeconfig) -> Option<&'static str> {
    let users = || kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
    let mut clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    if users().any(|user| user.exec.is_some() || user.auth_provider.is_some()) {
        return Some("an exec plugin or auth provider");
    }
    let user_file = users().any(|user| {
        user.token_file.is_some() || user.client_certificate.is_some() || user.client_key.is_some()
    });
    (user_file || clusters.any(|cluster| cluster.certificate_authority.is_some())).then_some("a local file")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(cluster: &str, user: &str) -> Option<&'static str> {
        let text = format!(
            "clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:1', {cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]"
        );
        reaches_outside(&Kubeconfig::from_yaml(&text).unwrap())
    }

    #[test]
    fn only_embedded_credentials_pass() {
        assert_eq!(reach("", "token: abc"), None);
        assert_eq!(reach("", "exec: {command: helper}"), Some("an exec plugin or auth provider"));
        assert_eq!(
            reach("", "auth-provider: {name: oidc, config: {}}"),
            Some("an exec plugin or auth provider")
        );
        for user in ["tokenFile: token", "client-certificate: a.crt", "client-key: a.key"] {
            assert_eq!(reach("", user), Some("a local file"), "{user}");
        }
        assert_eq!(reach("certificate-authority: ca.crt", "token: abc"), Some("a local file"));
    }
}
