//! What the guard concluded about one request, before `mode` and HTTP have their say.

use k8s_openapi::api::core::v1::ObjectReference;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Decision {
    pub outcome: Outcome,
    pub warnings: Vec<String>,
    /// etcd could not be read, so the decision rests on Pod readiness or Machine conditions.
    pub blind: bool,
    /// The object that stands for the etcd, and so the one that Events are about.
    pub subject: Option<ObjectReference>,
    /// Whoever waits for an operator looks at its object, so a denial leaves an Event there too.
    pub owner: Option<ObjectReference>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The request touches no guarded etcd.
    Unrelated,
    Admitted,
    /// Admitted unjudged, because `kubectl etcd allow` is in force.
    Overridden(String),
    /// Admitted unjudged, as part of `helm uninstall`.
    Uninstalled(String),
    Denied(String),
    /// The request touches an etcd and could not be judged just now. The caller should send it again.
    Retry(String),
    /// We could not even learn whether the request touches an etcd.
    Undecided(String),
}

impl From<Outcome> for Decision {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, warnings: Vec::new(), blind: false, subject: None, owner: None }
    }
}

impl Decision {
    pub(crate) fn is_plain_admission(&self) -> bool {
        matches!(self.outcome, Outcome::Admitted | Outcome::Unrelated) && self.warnings.is_empty()
    }
}
