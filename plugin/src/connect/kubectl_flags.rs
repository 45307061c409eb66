//! kubectl's own flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::ArgAction;

use crate::terminal::duration;
use crate::terminal::format::{Format, FormatParser};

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
    /// json, yaml, wide, name, or jsonpath=, go-template= or custom-columns= as in kubectl
    #[arg(short, long, global = true, value_name = "FORMAT", value_parser = FormatParser, hide_possible_values = true)]
    pub output: Option<Format>,

    /// The kubeconfig cluster
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The API server's address
    #[arg(short, long, global = true, hide_short_help = true, value_name = "URL")]
    pub server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true, hide_short_help = true)]
    pub token: Option<String>,
    /// The API server's CA
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    pub certificate_authority: Option<String>,
    /// A client certificate for the API server
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    pub client_certificate: Option<String>,
    /// That certificate's key
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    pub client_key: Option<String>,
    /// The name to check the API server's certificate for
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// Do not check the API server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL", hide_possible_values = true)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
    /// A UID to impersonate
    #[arg(long = "as-uid", global = true, hide_short_help = true, value_name = "UID")]
    pub impersonate_uid: Option<String>,
    /// From 6 on, log each request to the API server
    #[arg(short = 'v', long = "v", global = true, hide_short_help = true, value_name = "LEVEL")]
    pub verbosity: Option<u8>,

    // Nothing is cached or compressed here, but an alias may pass these to every command.
    #[arg(long, global = true, hide = true)]
    pub cache_dir: Option<PathBuf>,
    #[arg(long, global = true, hide = true, aliases = ["match-server-version", "warnings-as-errors"])]
    #[arg(action = ArgAction::Append, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub disable_compression: Vec<bool>,
}

impl KubectlFlags {
    /// Those that were typed and say which cluster is meant, or as whom. A command that we suggest needs them too.
    pub(super) fn of_connection(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(|file| file.to_string_lossy().into_owned());
        let insecure = self.insecure_skip_tls_verify.map(|it| it.to_string());
        let flags = [
            ("kubeconfig", &kubeconfig),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("user", &self.user),
            ("server", &self.server),
            ("certificate-authority", &self.certificate_authority),
            ("client-certificate", &self.client_certificate),
            ("client-key", &self.client_key),
            ("tls-server-name", &self.tls_server_name),
            ("insecure-skip-tls-verify", &insecure),
            ("as", &self.impersonate),
            ("as-uid", &self.impersonate_uid),
        ];
        let groups = self.impersonate_groups.iter().map(|group| format!("--as-group={group}"));
        flags
            .iter()
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)))
            .chain(groups)
            .collect()
    }
}
