//! `--endpoints` and its companions, named as etcdctl names them.

use std::path::Path;

use clap::Args;
use etcd_guard_shared::credentials::{Credentials, Login, Tls};
use etcd_guard_shared::gather::NodeCredentials;
use etcd_guard_shared::spec::Url;

use super::kubeconfig::Context;
use super::node;
use crate::terminal::error::{Error, Result};
use crate::terminal::output::quoted;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Without Kubernetes")]
pub(crate) struct EndpointFlags {
    /// Dial these members, in place of a TARGET [env: ETCDCTL_ENDPOINTS]
    #[arg(long, value_name = "URL,...")]
    endpoints: Vec<String>,
    /// The CA that signed the members' certificates
    #[arg(long, env = "ETCDCTL_CACERT", hide_env_values = true, value_name = "FILE")]
    cacert: Option<String>,
    /// A client certificate
    #[arg(long, env = "ETCDCTL_CERT", hide_env_values = true, value_name = "FILE")]
    cert: Option<String>,
    /// The client certificate's key
    #[arg(long, env = "ETCDCTL_KEY", hide_env_values = true, value_name = "FILE")]
    key: Option<String>,
    /// The password of --user
    #[arg(long, env = "ETCDCTL_PASSWORD", hide_env_values = true)]
    password: Option<String>,
}

impl EndpointFlags {
    /// The endpoints to dial, if any. A variable left over in the shell never wins over what was typed.
    pub(crate) fn urls(&self, context: &Context, target: Option<&str>) -> Result<Option<Vec<Url>>> {
        let list = match (target, self.list(context)) {
            (Some(target), _) if !self.endpoints.is_empty() => {
                return Err(Error::Usage(format!(
                    "--endpoints stands in for TARGET. Leave out either it or {target}."
                )));
            }
            (None, Some(list)) => list,
            _ => return Ok(None),
        };
        let mut urls = Vec::new();
        for word in list.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()) {
            let mut url: Url = word.parse().map_err(|error| Error::Usage(format!("--endpoints: {error}")))?;
            url.tls |= !word.contains("://") && (set(&self.cacert).is_some() || set(&self.cert).is_some());
            if !urls.contains(&url) {
                urls.push(url);
            }
        }
        if urls.is_empty() {
            return Err(Error::Usage(
                "--endpoints is empty. Give at least one, such as https://127.0.0.1:2379.".to_owned(),
            ));
        }
        Ok(Some(urls))
    }

    /// Whether TARGET may be left out because endpoints stand in for it.
    pub(crate) fn are_given(&self, context: &Context) -> bool {
        self.list(context).is_some()
    }

    pub(crate) fn credentials(&self, context: &Context, urls: &[Url]) -> Result<Credentials> {
        let login = self.login(context)?;
        let names_no_file = self.files().iter().all(|(_, file)| file.is_none());
        let is_this_node =
            |own: &NodeCredentials| urls.iter().any(|url| url.tls && own.certificate.covers(&url.host));
        if let Some(own) = names_no_file.then(node::credentials).flatten().filter(is_this_node) {
            return Ok(Credentials { login, ..own.credentials });
        }
        let tls = urls.iter().any(|url| url.tls).then(|| self.tls()).transpose()?;
        let certificate =
            set(&self.cert).filter(|_| tls.is_some()).map(|file| format!("the certificate in {file}"));
        let sources: Vec<_> =
            certificate.into_iter().chain(login.iter().map(|login| format!("user {}", login.user))).collect();
        let source = if sources.is_empty() { "none".to_owned() } else { sources.join(", and ") };
        Ok(Credentials { tls, login, source })
    }

    /// These flags again, for a command that we suggest. A login is left out, since it holds a password.
    pub(crate) fn repeat(&self, endpoints: &str) -> String {
        let files = self.files().into_iter().filter_map(|(flag, file)| Some((flag, file?)));
        let flags = [("--endpoints", endpoints)].into_iter().chain(files);
        flags.map(|(flag, value)| format!("{flag} {}", quoted(value))).collect::<Vec<_>>().join(" ")
    }

    fn files(&self) -> [(&'static str, Option<&str>); 3] {
        [("--cacert", set(&self.cacert)), ("--cert", set(&self.cert)), ("--key", set(&self.key))]
    }

    fn list(&self, context: &Context) -> Option<String> {
        let from_environment = || {
            std::env::var("ETCDCTL_ENDPOINTS")
                .ok()
                .filter(|list| !list.trim().is_empty() && !context.means_kubernetes())
        };
        (!self.endpoints.is_empty()).then(|| self.endpoints.join(",")).or_else(from_environment)
    }

    fn tls(&self) -> Result<Tls> {
        let [ca, certificate, key] =
            self.files().map(|(flag, file)| file.map(|file| read(flag, Path::new(file))).transpose());
        let (ca, certificate, key) = (ca?, certificate?, key?);
        if certificate.is_some() != key.is_some() {
            return Err(Error::Usage("--cert and --key go together. Give both, or neither.".to_owned()));
        }
        Tls::from_pem(ca.as_deref(), certificate.as_deref().zip(key.as_deref())).map_err(|error| {
            let files: Vec<_> = self.files().into_iter().filter_map(|(_, file)| file).collect();
            Error::Failed(format!("{error}\nCheck --cacert, --cert and --key: {}", files.join(", ")))
        })
    }

    fn login(&self, context: &Context) -> Result<Option<Login>> {
        let user = context.user().map(str::to_owned).or_else(|| std::env::var("ETCDCTL_USER").ok());
        let Some(user) = set(&user) else { return Ok(None) };
        let separate = set(&self.password).map(|password| (user, password));
        let no_password = || {
            Error::Usage("--user has no password. Write NAME:PASSWORD, or set ETCDCTL_PASSWORD.".to_owned())
        };
        let (user, password) = separate.or_else(|| user.split_once(':')).ok_or_else(no_password)?;
        Ok(Some(Login { user: user.to_owned(), password: password.to_owned() }))
    }
}

/// To etcdctl, a variable that is empty is not set.
fn set(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

fn read(flag: &str, file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file)
        .map_err(|error| Error::Failed(format!("cannot read {}: {error}.\nCheck {flag}.", file.display())))
}
