//! What the user asked for, and the names that follow from it.

use std::collections::BTreeMap;
use std::time::Duration;

use etcd_guard_shared::etcd::Version;
use etcd_guard_shared::names::is_dns_label;

/// A Pod's revision label adds 11 characters to the name, and must fit in 63.
const LONGEST_NAME: usize = 52;

/// The first with /livez and /readyz.
const OLDEST_ETCD: Version = Version(3, 5, 11);

pub(super) const DEFAULT_CPU: &str = "100m";
pub(super) const DEFAULT_MEMORY: &str = "256Mi";

const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "kubectl-etcd");
const APPLICATION: (&str, &str) = ("app.kubernetes.io/name", "etcd");
const INSTANCE: &str = "app.kubernetes.io/instance";

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Shape {
    /// Name of the StatefulSet and of the clients' Service
    #[arg(value_parser = name)]
    pub name: String,
    /// Number of members [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=9))]
    pub replicas: Option<u8>,
    /// Size of each member's PVC [default: 8Gi]
    #[arg(long, value_name = "QUANTITY", value_parser = size, conflicts_with = "update")]
    storage_size: Option<String>,
    /// StorageClass of the PVCs [default: the cluster's]
    #[arg(long, value_name = "NAME", value_parser = domain, conflicts_with = "update")]
    pub storage_class: Option<String>,
    /// DNS domain of the Kubernetes cluster [default: cluster.local]
    #[arg(long, value_name = "DOMAIN", value_parser = domain, conflicts_with = "update")]
    cluster_domain: Option<String>,
    /// A Secret with ca.crt, tls.crt and tls.key, for members and clients alike [default: make a CA, and issue them]
    #[arg(long, value_name = "NAME", value_parser = domain, conflicts_with = "update")]
    pub tls_secret: Option<String>,
    #[command(flatten)]
    pub tuning: Tuning,
}

/// What `--update` can change. A flag that is left out means the default at first, and no change later.
#[derive(Clone, Debug, clap::Args)]
pub(super) struct Tuning {
    /// An image with etcd 3.5.11 or later at /usr/local/bin/etcd [default: the one that the control plane runs]
    #[arg(long, value_parser = image)]
    pub image: Option<String>,
    /// CPU that each member requests [default: 100m]
    #[arg(long, value_name = "QUANTITY", value_parser = quantity)]
    pub cpu: Option<String>,
    /// CPU at which a member is throttled [default: no limit]
    #[arg(long, value_name = "QUANTITY", value_parser = quantity)]
    pub cpu_limit: Option<String>,
    /// Memory that each member requests [default: 256Mi]
    #[arg(long, value_name = "QUANTITY", value_parser = size)]
    pub memory: Option<String>,
    /// Memory at which a member is killed [default: no limit]
    #[arg(long, value_name = "QUANTITY", value_parser = size)]
    pub memory_limit: Option<String>,
    /// Size of the database at which etcd refuses writes [default: etcd's, 2Gi]
    #[arg(long, value_name = "QUANTITY", value_parser = size)]
    pub quota: Option<String>,
    /// How much history to keep: a duration, a number of revisions, or 0 for all [default: 1h]
    #[arg(long, value_name = "RETENTION", value_parser = retention)]
    pub auto_compaction: Option<Retention>,
    /// Labels for every object, separated by commas. --update leaves the PVCs as they are
    #[arg(long, short, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    pub labels: Vec<(String, String)>,
    /// An annotation for every object. Repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair, alias = "annotation")]
    pub annotations: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Retention {
    Time(Duration),
    Revisions(u64),
}

impl Shape {
    pub(super) fn replicas(&self) -> u8 {
        self.replicas.unwrap_or(3)
    }

    /// Flags that are each in order, and do not fit together.
    pub(super) fn contradiction(&self, is_new: bool) -> Option<String> {
        let Tuning { cpu, cpu_limit, memory, memory_limit, quota, .. } = &self.tuning;
        let default = |amount| Some(amount).filter(|_| is_new);
        let pairs = [
            ("--cpu", cpu.as_deref().or(default(DEFAULT_CPU)), "--cpu-limit", cpu_limit.as_deref()),
            (
                "--memory",
                memory.as_deref().or(default(DEFAULT_MEMORY)),
                "--memory-limit",
                memory_limit.as_deref(),
            ),
            ("--quota", quota.as_deref(), "--storage-size", default(self.storage_size())),
        ];
        pairs.into_iter().find_map(|(name, amount, bound_name, bound)| {
            let (amount, bound) = amount.zip(bound)?;
            (crate::terminal::quantity(amount) > crate::terminal::quantity(bound)).then(|| {
                format!(
                    "{name} is {amount}, which is more than the {bound} of {bound_name}.\nChange one of them."
                )
            })
        })
    }

    pub(super) fn storage_size(&self) -> &str {
        self.storage_size.as_deref().unwrap_or("8Gi")
    }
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
        format!(
            "{service}.{}.svc.{}",
            self.namespace,
            self.shape.cluster_domain.as_deref().unwrap_or("cluster.local")
        )
    }

    pub(super) fn selector(&self) -> BTreeMap<&str, &str> {
        BTreeMap::from([APPLICATION, (INSTANCE, self.name())])
    }

    pub(super) fn labels(&self) -> BTreeMap<&str, &str> {
        let given = self.shape.tuning.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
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

pub(super) fn image(text: &str) -> Result<String, String> {
    if let Some(version) = Version::of_image(text).filter(|it| it.0 == OLDEST_ETCD.0 && *it < OLDEST_ETCD) {
        return Err(format!(
            "etcd {version} lacks the probes that the Pods use. Take {OLDEST_ETCD} or later"
        ));
    }
    let is_valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
    is_valid.then(|| text.to_owned()).ok_or_else(|| "write it as REGISTRY/NAME:TAG".to_owned())
}

fn quantity(text: &str) -> Result<String, &'static str> {
    crate::terminal::quantity(text)
        .is_some_and(|amount| amount > 0.0)
        .then(|| text.to_owned())
        .ok_or("write a positive Kubernetes quantity, such as 500m, 512Mi or 8Gi")
}

/// Kubernetes reads a bare number as bytes, and `m` as thousandths of one.
fn size(text: &str) -> Result<String, String> {
    match crate::terminal::quantity(&quantity(text)?) {
        Some(bytes) if bytes < f64::from(1 << 20) => Err(format!(
            "that is {bytes} bytes. Give it a unit, as in {}Mi",
            text.trim_end_matches(char::is_alphabetic)
        )),
        _ => Ok(text.to_owned()),
    }
}

fn retention(text: &str) -> Result<Retention, String> {
    text.parse().map(Retention::Revisions).or_else(|_| crate::terminal::duration(text).map(Retention::Time))
}

/// The API server checks the characters, before anything is written.
fn label(text: &str) -> Result<(String, String), &'static str> {
    match pair(text)? {
        (key, _) if [MANAGED_BY.0, APPLICATION.0, INSTANCE].contains(&key.as_str()) => {
            Err("create sets this label itself, and knows its own objects by it")
        }
        label => Ok(label),
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.trim().split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("write it as KEY=VALUE"),
    }
}

#[cfg(test)]
impl Spec {
    pub(super) fn parse(line: &str) -> Result<Self, clap::Error> {
        use clap::{Args, FromArgMatches};
        let command =
            Shape::augment_args(clap::Command::new("create")).arg(clap::arg!(--update)).no_binary_name(true);
        let shape = Shape::from_arg_matches(&command.try_get_matches_from(line.split(' '))?)?;
        Ok(Self { shape, namespace: "db".to_owned(), image: "etcd:3.5".to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::Spec;

    #[test]
    fn flags_that_do_not_fit_together_are_named() {
        let contradiction = |line, is_new| Spec::parse(line).unwrap().shape.contradiction(is_new);
        assert!(contradiction("a --memory-limit 100Mi", true).unwrap().contains("--memory is 256Mi"));
        assert!(contradiction("a --quota 20Gi", true).unwrap().contains("8Gi of --storage-size"));
        assert_eq!(contradiction("a --quota 20Gi --memory-limit 100Mi", false), None);
    }

    #[test]
    fn bad_flags_say_how_to_write_them() {
        for (line, advice) in [
            ("Fresh", "starting with a letter"),
            ("3rd", "starting with a letter"),
            (&"a".repeat(53), "at most 52"),
            ("a --replicas 0", "1..=9"),
            ("a --storage-size 8GB", "such as"),
            ("a --cpu 0", "positive"),
            ("a --memory 256", "256 bytes. Give it a unit, as in 256Mi"),
            ("a --memory-limit 512m", "as in 512Mi"),
            ("a --image etcd:3.4.23", "3.5.11 or later"),
            ("a --auto-compaction soon", "such as 90s"),
            ("a --update --storage-size 5Gi", "cannot be used with"),
            ("a --labels team", "KEY=VALUE"),
            ("a --labels app.kubernetes.io/instance=b", "sets this label itself"),
            ("a --cluster-domain $(HOME)", "hyphens and dots"),
        ] {
            let error = Spec::parse(line).err().expect(line).to_string();
            assert!(error.contains(advice), "{line}: {error}");
        }
    }
}
