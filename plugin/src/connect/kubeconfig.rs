//! The kubeconfig, with kubectl's flags laid over it as kubectl lays them.

use std::path::PathBuf;
use std::time::Duration;

use etcd_guard_shared::facts::Location;
use etcd_guard_shared::gather::Reader;
use etcd_guard_shared::names::is_name;
use etcd_guard_shared::printable;
use etcd_guard_shared::spec::SecretAccess;
use kube::config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig, NamedCluster, NamedContext};
use kube::{Client, Config};

use super::kubectl_flags::KubectlFlags;
use super::{client, node};
use crate::terminal::error::{Error, Result};
use crate::terminal::format::Format;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Reads no kubeconfig until asked to, since `--endpoints` needs none.
pub(crate) struct Context {
    flags: KubectlFlags,
    pub format: Option<Format>,
}

#[derive(Clone)]
pub(crate) struct Kube {
    pub client: Client,
    pub namespace: String,
    /// What was typed to get at this cluster.
    pub(super) flags: Vec<String>,
}

impl Kube {
    pub(crate) fn reader(&self) -> Reader {
        Reader::new(self.client.clone(), Location::OUTSIDE, SecretAccess::Allowed)
    }
}

impl Context {
    pub(crate) fn new(flags: KubectlFlags) -> Self {
        Self { format: flags.output, flags }
    }

    pub(super) fn user(&self) -> Option<&str> {
        self.flags.user.as_deref()
    }

    /// Whether a flag was typed that says where in Kubernetes to look, or as whom. `--user` may be etcd's.
    pub(super) fn means_kubernetes(&self) -> bool {
        self.flags.namespace.is_some()
            || self.flags.token.is_some()
            || self.flags.of_connection().iter().any(|flag| !flag.starts_with("--user="))
    }

    pub(crate) async fn kube(&self) -> Result<Kube> {
        let flags = &self.flags;
        if flags.impersonate.is_none()
            && (!flags.impersonate_groups.is_empty() || flags.impersonate_uid.is_some())
        {
            return Err(Error::Usage(
                "--as-group and --as-uid need a user to impersonate. Add --as.".to_owned(),
            ));
        }
        let mut config = self.config().await?;
        let namespace = flags.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        if !is_name(&namespace) {
            return Err(Error::Usage(format!("{namespace:?} cannot be a namespace's name. Check -n.")));
        }
        self.override_user(&mut config.auth_info);
        // To kubectl, 0 means no limit. Here every call has one.
        let timeout = flags.request_timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(DEFAULT_TIMEOUT);
        let client = client::build(config, timeout, flags.verbosity >= Some(6)).map_err(unusable)?;
        Ok(Kube { client, namespace, flags: flags.of_connection() })
    }

    async fn config(&self) -> Result<Config> {
        let (flags, files) = (&self.flags, self.kubeconfig_files());
        let merge = |merged: Kubeconfig, file: &PathBuf| {
            let mut next =
                Kubeconfig::read_from(file).map_err(|error| format!("{}: {error}", file.display()))?;
            next.current_context.take_if(|name| name.is_empty());
            merged.merge(next).map_err(|error| error.to_string())
        };
        let mut kubeconfig = files.iter().try_fold(Kubeconfig::default(), merge).map_err(unusable)?;
        if flags
            .user
            .as_ref()
            .is_some_and(|user| kubeconfig.auth_infos.iter().all(|known| known.name != *user))
        {
            return Err(no_such_user());
        }
        let mut context = match flags.context.as_ref().or(kubeconfig.current_context.as_ref()) {
            Some(name) => {
                let found = kubeconfig.contexts.iter().find(|it| it.name == *name);
                found
                    .ok_or_else(|| unusable(format!("it has no context {name}")))?
                    .context
                    .clone()
                    .unwrap_or_default()
            }
            None => kube::config::Context::default(),
        };
        let name = flags.cluster.clone().unwrap_or_else(|| context.cluster.clone());
        let mut cluster = match kubeconfig.clusters.iter().find(|it| it.name == name) {
            Some(found) => found.cluster.clone().unwrap_or_default(),
            None if flags.cluster.is_some() => return Err(unusable(format!("it has no cluster {name}"))),
            None => Cluster::default(),
        };
        self.override_cluster(&mut cluster);
        if cluster.server.is_none() {
            return Config::incluster().map_err(|_| match files.is_empty() {
                true => Error::Failed("no kubeconfig was found.".to_owned()).and(
                    "Set KUBECONFIG or --kubeconfig. To reach etcd without Kubernetes, use --endpoints.",
                ),
                false => unusable("it has no current context that names a server"),
            });
        }
        let names_a_proxy = cluster.proxy_url.as_ref().is_some_and(|url| !url.is_empty());
        (context.cluster, context.user) = (name.clone(), flags.user.clone().or(context.user));
        kubeconfig.clusters =
            vec![NamedCluster { name: name.clone(), cluster: Some(cluster), ..NamedCluster::default() }];
        kubeconfig.contexts =
            vec![NamedContext { name: name.clone(), context: Some(context), ..NamedContext::default() }];
        kubeconfig.current_context = Some(name);
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .map_err(unusable)?;
        if !names_a_proxy && !client::takes_https_proxy(&config.cluster_url) {
            config.proxy_url = None;
        }
        Ok(config)
    }

    fn override_cluster(&self, cluster: &mut Cluster) {
        let flags = &self.flags;
        if let Some(server) = &flags.server {
            let url = if server.contains("://") { server.clone() } else { format!("https://{server}") };
            (cluster.server, cluster.tls_server_name) = (Some(url), None);
        }
        cluster.tls_server_name = flags.tls_server_name.clone().or(cluster.tls_server_name.take());
        if flags.certificate_authority.is_some() || flags.insecure_skip_tls_verify == Some(true) {
            (cluster.certificate_authority, cluster.certificate_authority_data) =
                (flags.certificate_authority.clone(), None);
            cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify;
        }
    }

    fn override_user(&self, user: &mut AuthInfo) {
        let flags = &self.flags;
        if let Some(token) = &flags.token {
            (user.token, user.token_file, user.auth_provider) = (Some(token.as_str().into()), None, None);
        }
        if let Some(file) = &flags.client_certificate {
            (user.client_certificate, user.client_certificate_data) = (Some(file.clone()), None);
        }
        if let Some(file) = &flags.client_key {
            (user.client_key, user.client_key_data) = (Some(file.clone()), None);
        }
        if let Some(name) = &flags.impersonate {
            (user.impersonate, user.impersonate_uid) = (Some(name.clone()), flags.impersonate_uid.clone());
            user.impersonate_groups = Some(flags.impersonate_groups.clone());
        }
    }

    /// As kubectl does, this passes over files in `KUBECONFIG` that do not exist.
    fn kubeconfig_files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.flags.kubeconfig {
            return vec![file.clone()];
        }
        match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).filter(|file| file.exists()).collect(),
            None => {
                let own = std::env::home_dir().map(|home| home.join(".kube").join("config"));
                Vec::from_iter(own.into_iter().chain(node::kubeconfigs()).find(|file| file.exists()))
            }
        }
    }
}

fn unusable(error: impl ToString) -> Error {
    // A YAML error goes on to quote the file, which holds keys.
    let cause = printable(error.to_string().lines().next().unwrap_or_default());
    Error::Failed(format!("cannot use the kubeconfig: {cause}\nCheck it with: kubectl config get-contexts"))
}

/// It does not repeat the name, which may be etcd's, with a password.
fn no_such_user() -> Error {
    Error::Failed("the kubeconfig has no such --user.".to_owned())
        .and("To see its users: kubectl config get-users. etcd's own login goes with --endpoints.")
}
