//! The name of one etcd.

use std::fmt;

use crate::spec::split_ordinal;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Target {
    StatefulSet {
        namespace: String,
        name: String,
    },
    /// A Cluster API Cluster.
    Cluster {
        namespace: String,
        name: String,
    },
    /// This cluster's own control plane.
    ControlPlane,
}

impl Target {
    #[doc(hidden)]
    pub fn of_set(namespace: &str, name: &str) -> Self {
        Self::StatefulSet { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The StatefulSet that a Pod of this name would belong to.
    pub fn of_pod(namespace: &str, pod: &str) -> Option<Self> {
        split_ordinal(pod).map(|(set, _)| Self::of_set(namespace, set))
    }

    pub fn namespace(&self) -> &str {
        match self {
            Self::StatefulSet { namespace, .. } | Self::Cluster { namespace, .. } => namespace,
            Self::ControlPlane => "kube-system",
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::StatefulSet { name, .. } | Self::Cluster { name, .. } => name,
            Self::ControlPlane => "control-plane",
        }
    }

    /// `db/etcd`
    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace(), self.name())
    }

    /// A plugin command for this etcd, ready to paste: `kubectl etcd scale sts/etcd -n db --replicas 1`.
    pub fn command(&self, verb: &str, arguments: &str) -> String {
        let place = match self {
            Self::ControlPlane => String::new(),
            _ => format!(" -n {}", self.namespace()),
        };
        format!("kubectl etcd {verb} {self}{place} {arguments}").trim_end().to_owned()
    }

    pub fn lease_name(&self) -> String {
        // Always short enough: both kinds of name must fit in a label's 63 characters.
        format!("etcd-guard-{}", self.to_string().replace('/', "-"))
    }
}

/// As it is typed on the command line.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StatefulSet { name, .. } => write!(f, "sts/{name}"),
            Self::Cluster { name, .. } => write!(f, "cluster/{name}"),
            Self::ControlPlane => f.write_str("control-plane"),
        }
    }
}
