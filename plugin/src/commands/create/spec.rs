//! What the user asked for, and the names that follow from it.

use std::collections::BTreeMap;

use etcd_guard_shared::names::is_dns_label;

/// A Pod's revision label adds 11 characters to the name, and must fit in 63.
const LONGEST_NAME: usize = 52;

const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "kubectl-etcd");
const APPLICATION: (&str, &str) = ("app.kubernetes.io/name", "etcd");
const INSTANCE: &str = "app.kubernetes.io/instance";

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Shape {
    /// Name of the StatefulSet and of the clients' Service
    #[arg(value_parser = name)]
    pub name: String,
    /// Number of members
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=9))]
    pub replicas: u8,
    /// An image with etcd 3.5.11 or later at /usr/local/bin/etcd [default: the one that the control plane runs]
    #[arg(long, value_parser = image)]
    pub image: Option<String>,
    /// Size of each member's PVC
    #[arg(long, value_name = "QUANTITY", default_value = "8Gi", value_parser = quantity)]
    pub storage_size: String,
    /// StorageClass of the PVCs [default: the cluster's]
    #[arg(long, value_name = "NAME", value_parser = domain)]
    pub storage_class: Option<String>,
    /// CPU that each member requests
    #[arg(long, value_name = "QUANTITY", default_value = "100m", value_parser = quantity)]
    pub cpu: String,
    /// Memory that each member requests
    #[arg(long, value_name = "QUANTITY", default_value = "256Mi", value_parser = quantity)]
    pub memory: String,
    /// Memory at which a member is killed [default: no limit]
    #[arg(long, value_name = "QUANTITY", value_parser = quantity)]
    pub memory_limit: Option<String>,
    /// Labels for every object, separated by commas
    #[arg(long, short, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    pub labels: Vec<(String, String)>,
    /// DNS domain of the Kubernetes cluster
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local", value_parser = domain)]
    pub cluster_domain: String,
}

pub(super) struct Spec {
    pub shape: Shape,
    pub namespace: String,
    pub image: String,
}

impl Spec {
    pub(super) fn name(&self) -> &str {
        &self.shape.name
    }

    pub(super) fn peer_service(&self) -> String {
        format!("{}-peers", self.name())
    }

    /// A Service's full name in DNS.
    pub(super) fn host(&self, service: &str) -> String {
        format!("{service}.{}.svc.{}", self.namespace, self.shape.cluster_domain)
    }

    pub(super) fn selector(&self) -> BTreeMap<&str, &str> {
        BTreeMap::from([APPLICATION, (INSTANCE, self.name())])
    }

    pub(super) fn labels(&self) -> BTreeMap<&str, &str> {
        let given = self.shape.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        given.chain(self.selector()).chain([MANAGED_BY]).collect()
    }

    /// Whether an object with these labels came from `create`, for an etcd of this name.
    pub(super) fn made(&self, labels: &BTreeMap<String, String>) -> bool {
        let has = |(key, value): (&str, &str)| labels.get(key).is_some_and(|own| own == value);
        has(MANAGED_BY) && has((INSTANCE, self.name()))
    }
}

fn name(text: &str) -> Result<String, String> {
    let is_valid = is_dns_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase());
    match is_valid && text.len() <= LONGEST_NAME {
        true => Ok(text.to_owned()),
        false => {
            Err(format!("use at most {LONGEST_NAME} of a-z, 0-9 and inner hyphens, starting with a letter"))
        }
    }
}

fn domain(text: &str) -> Result<String, &'static str> {
    let text = text.trim_matches('.');
    text.split('.').all(is_dns_label).then(|| text.to_owned()).ok_or("use a-z, 0-9, hyphens and dots")
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
    is_valid.then(|| text.to_owned()).ok_or("write it as REGISTRY/NAME:TAG")
}

fn quantity(text: &str) -> Result<String, &'static str> {
    crate::terminal::quantity(text)
        .is_some_and(|amount| amount > 0.0)
        .then(|| text.to_owned())
        .ok_or("write a positive Kubernetes quantity, such as 500m, 512Mi or 8Gi")
}

/// The API server checks the characters, before anything is written.
fn label(text: &str) -> Result<(String, String), &'static str> {
    match text.trim().split_once('=') {
        Some((key, _)) if [MANAGED_BY.0, APPLICATION.0, INSTANCE].contains(&key) => {
            Err("create sets this label itself, and knows its own objects by it")
        }
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("write it as KEY=VALUE"),
    }
}

#[cfg(test)]
impl Spec {
    pub(super) fn parse(line: &str) -> Result<Self, clap::Error> {
        use clap::{Args, FromArgMatches};
        let command = Shape::augment_args(clap::Command::new("create")).no_binary_name(true);
        let shape = Shape::from_arg_matches(&command.try_get_matches_from(line.split(' '))?)?;
        Ok(Self { shape, namespace: "db".to_owned(), image: "etcd:3.5".to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::Spec;

    #[test]
    fn bad_flags_say_how_to_write_them() {
        for (line, advice) in [
            ("Fresh", "starting with a letter"),
            ("3rd", "starting with a letter"),
            (&"a".repeat(53), "at most 52"),
            ("a --replicas 0", "1..=9"),
            ("a --storage-size 8GB", "such as"),
            ("a --cpu 0", "positive"),
            ("a --labels team", "KEY=VALUE"),
            ("a --labels app.kubernetes.io/instance=b", "sets this label itself"),
            ("a --cluster-domain $(HOME)", "hyphens and dots"),
        ] {
            let error = Spec::parse(line).err().expect(line).to_string();
            assert!(error.contains(advice), "{line}: {error}");
        }
    }
}
