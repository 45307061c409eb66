//! Passwords, for an etcd with auth on.

use std::collections::BTreeMap;
use std::fmt;

use super::inventory::EtcdContainer;
use crate::spec::{Environment, SourceError, known};
use crate::text;

const ROOT_PASSWORD: &str = "ETCD_ROOT_PASSWORD";
const ROOT_PASSWORD_FILE: &str = "ETCD_ROOT_PASSWORD_FILE";
const ETCDCTL_USER: &str = "ETCDCTL_USER";
const ETCDCTL_PASSWORD: &str = "ETCDCTL_PASSWORD";

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}

impl Login {
    fn root(password: String) -> Self {
        Self { user: "root".to_owned(), password }
    }

    /// From a Secret with the keys of `kubernetes.io/basic-auth`, or of Bitnami's chart.
    pub(super) fn in_secret(data: &BTreeMap<String, Vec<u8>>) -> Option<Self> {
        let first = |keys: &[&str]| keys.iter().find_map(|key| line(data.get(*key)?));
        let password = first(&["password", "etcd-root-password", "root-password"])?;
        Some(match first(&["username", "user"]) {
            Some(user) => Self { user, password },
            None => Self::root(password),
        })
    }

    /// The login that the container's variables give, and where it was found.
    pub(super) async fn of(member: EtcdContainer<'_>) -> Result<Option<(Self, String)>, SourceError> {
        let wanted = [ROOT_PASSWORD, ROOT_PASSWORD_FILE, ETCDCTL_USER, ETCDCTL_PASSWORD].map(str::to_owned);
        let environment =
            Environment::read(member.pod, member.container, member.sources, wanted.clone().into()).await;
        let variable = |name| environment.get(name).and_then(known).filter(|value| !value.is_empty());

        if let Some(path) = variable(ROOT_PASSWORD_FILE)
            && let Some(file) = member.file(path).await?
            && let Some(password) = line(&file.bytes)
        {
            return Ok(Some((Self::root(password), format!("{}, key {}", file.object, file.key))));
        }
        if let Some(password) = variable(ROOT_PASSWORD).and_then(|value| line(value.as_bytes())) {
            return Ok(Some((Self::root(password), format!("variable {ROOT_PASSWORD}"))));
        }
        if let Some(user) = variable(ETCDCTL_USER)
            && let Some((user, password)) =
                variable(ETCDCTL_PASSWORD).map(|p| (user, p)).or(user.split_once(':'))
        {
            let login = Self { user: user.to_owned(), password: password.to_owned() };
            return Ok(Some((login, format!("variable {ETCDCTL_USER}"))));
        }
        let is_unread =
            wanted.iter().any(|name| environment.get(name).is_some_and(|value| known(value).is_none()));
        match environment.failures.first() {
            Some(failure) if is_unread => Err(failure.clone()),
            _ => Ok(None),
        }
    }
}

/// Without the final newline that editors add.
fn line(bytes: &[u8]) -> Option<String> {
    Some(text::decode(bytes).trim_end_matches(['\r', '\n']).to_owned()).filter(|line| !line.is_empty())
}
