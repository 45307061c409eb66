//! kubectl's flags and the kubeconfig, turned into a client.

use std::path::PathBuf;
use std::time::Duration;

use etcd_guard_shared::facts::Location;
use etcd_guard_shared::gather::Reader;
use etcd_guard_shared::names::is_name;
use etcd_guard_shared::spec::SecretAccess;
use kube::client::ClientBuilder;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tower::timeout::TimeoutLayer;

use crate::terminal::duration;
use crate::terminal::error::{Error, Result};
use crate::terminal::output::Format;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "kubectl's flags")]
pub(crate) struct KubectlFlags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file [default: the files in KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig user. Beside --endpoints, etcd's, as NAME[:PASSWORD] [env: ETCDCTL_USER]
    #[arg(long, global = true, value_name = "NAME")]
    pub user: Option<String>,

    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub impersonate: Option<String>,
    /// A group to impersonate; can be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    pub impersonate_groups: Vec<String>,
    /// How long to wait for one answer from the API server [default: 10s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    pub request_timeout: Option<Duration>,
    /// The output format
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
}

/// Reads no kubeconfig until asked to, since `--endpoints` needs none.
pub(crate) struct Context {
    flags: KubectlFlags,
    pub format: Option<Format>,
}

#[derive(Clone)]
pub(crate) struct Kube {
    pub client: Client,
    pub namespace: String,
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

    /// Whether a flag was typed that says where in Kubernetes to look, or as whom.
    pub(super) fn means_kubernetes(&self) -> bool {
        let KubectlFlags { namespace, context, kubeconfig, impersonate, .. } = &self.flags;
        namespace.is_some() || context.is_some() || kubeconfig.is_some() || impersonate.is_some()
    }

    pub(crate) async fn kube(&self) -> Result<Kube> {
        if self.flags.impersonate.is_none() && !self.flags.impersonate_groups.is_empty() {
            return Err(Error::Usage("--as-group needs a user to impersonate. Add --as.".to_owned()));
        }
        let mut config = self.config().await?;
        let namespace = self.flags.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        if !is_name(&namespace) {
            return Err(Error::Usage(format!("{namespace:?} cannot be a namespace's name. Check -n.")));
        }
        if let Some(user) = &self.flags.impersonate {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.flags.impersonate_groups.clone());
        }
        // To kubectl, 0 means no limit. Here every call has one.
        let timeout =
            self.flags.request_timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(DEFAULT_TIMEOUT);
        config.connect_timeout = Some(timeout.min(CONNECT_TIMEOUT));
        // A write is retried only after we have looked again.
        config.default_retry = false;
        let client = ClientBuilder::try_from(config)
            .map_err(unusable)?
            .with_layer(&TimeoutLayer::new(timeout))
            .build();
        Ok(Kube { client, namespace })
    }

    async fn config(&self) -> Result<Config> {
        let files = self.kubeconfig_files();
        if files.is_empty() && self.flags.user.is_some() {
            return Err(no_such_user());
        }
        if files.is_empty() {
            let advice = "no kubeconfig was found.\nSet KUBECONFIG or --kubeconfig. To reach etcd without Kubernetes, use --endpoints.";
            return Config::incluster().map_err(|_| Error::Failed(advice.to_owned()));
        }
        let merge = |merged: Kubeconfig, file: &PathBuf| merged.merge(Kubeconfig::read_from(file)?);
        let kubeconfig = files.iter().try_fold(Kubeconfig::default(), merge).map_err(unusable)?;
        let user = self.flags.user.clone();
        if user.as_ref().is_some_and(|user| kubeconfig.auth_infos.iter().all(|known| known.name != *user)) {
            return Err(no_such_user());
        }
        let options =
            KubeConfigOptions { context: self.flags.context.clone(), user, ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(unusable)
    }

    /// As kubectl does, this passes over files in `KUBECONFIG` that do not exist.
    fn kubeconfig_files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.flags.kubeconfig {
            return vec![file.clone()];
        }
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let files: Vec<_> = match listed {
            Some(list) => std::env::split_paths(&list).collect(),
            None => std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
        };
        files.into_iter().filter(|file| file.exists()).collect()
    }
}

fn unusable(error: impl std::error::Error) -> Error {
    // A YAML error goes on to quote the file, which holds keys.
    let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
    Error::Failed(format!("cannot use the kubeconfig: {cause}\nCheck it with: kubectl config get-contexts"))
}

/// It does not repeat the name, which may be etcd's, with a password.
fn no_such_user() -> Error {
    Error::Failed("the kubeconfig has no such --user.".to_owned())
        .and("To see its users: kubectl config get-users. etcd's own login goes with --endpoints.")
}
