//! From what was found to what the API server is told.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::{
    DynamicObject, Status,
    admission::{AdmissionResponse, AdmissionReview},
};

use super::{
    decision::{Decision, Outcome},
    text,
};
use crate::options::Mode;

/// Which kind of webhook entry sent the review.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Entry {
    /// `failurePolicy: Fail`: the request looks like a change to an etcd.
    Required,
    /// `failurePolicy: Ignore`: it most likely is not, so our own trouble must not stop it.
    Optional,
}

/// How a review ended, as metrics, logs and audit annotations name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Unrelated,
    Admitted,
    Overridden,
    Uninstalled,
    Denied,
    /// Denied, were it not for `--mode warn`.
    Warned,
    Retry,
    Undecided,
    Overloaded,
    Overrun,
    Oversized,
    Malformed,
}

impl Class {
    pub(crate) const ALL: [Self; 12] = [
        Self::Unrelated,
        Self::Admitted,
        Self::Overridden,
        Self::Uninstalled,
        Self::Denied,
        Self::Warned,
        Self::Retry,
        Self::Undecided,
        Self::Overloaded,
        Self::Overrun,
        Self::Oversized,
        Self::Malformed,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Unrelated => "unrelated",
            Self::Admitted => "admitted",
            Self::Overridden => "overridden",
            Self::Uninstalled => "uninstalled",
            Self::Denied => "denied",
            Self::Warned => "warned",
            Self::Retry => "retry",
            Self::Undecided => "undecided",
            Self::Overloaded => "overloaded",
            Self::Overrun => "overrun",
            Self::Oversized => "oversized",
            Self::Malformed => "malformed",
        }
    }

    pub(crate) fn is_unjudged(self) -> bool {
        !matches!(
            self,
            Self::Unrelated
                | Self::Admitted
                | Self::Overridden
                | Self::Uninstalled
                | Self::Denied
                | Self::Warned
        )
    }
}

/// A [`Decision`], or the reason that there is none.
#[derive(Debug)]
pub(crate) struct Verdict {
    pub class: Class,
    pub reason: String,
    pub warnings: Vec<String>,
    pub blind: bool,
    pub subject: Option<ObjectReference>,
    pub owner: Option<ObjectReference>,
}

impl Verdict {
    pub(crate) fn new(class: Class, reason: &str) -> Self {
        Self {
            class,
            reason: text::bounded(reason),
            warnings: Vec::new(),
            blind: false,
            subject: None,
            owner: None,
        }
    }

    pub(crate) fn overrun() -> Self {
        Self::new(Class::Overrun, "etcd-guard ran out of time to judge this request. Try again.")
    }
}

impl From<Decision> for Verdict {
    fn from(Decision { outcome, warnings, blind, subject, owner }: Decision) -> Self {
        let (class, reason) = match &outcome {
            Outcome::Unrelated => (Class::Unrelated, ""),
            Outcome::Admitted => (Class::Admitted, ""),
            Outcome::Overridden(reason) => (Class::Overridden, reason.as_str()),
            Outcome::Uninstalled(reason) => (Class::Uninstalled, reason.as_str()),
            Outcome::Denied(reason) => (Class::Denied, reason.as_str()),
            Outcome::Retry(reason) => (Class::Retry, reason.as_str()),
            Outcome::Undecided(reason) => (Class::Undecided, reason.as_str()),
        };
        Self { warnings, blind, subject, owner, ..Self::new(class, reason) }
    }
}

pub(crate) struct Answer {
    pub allowed: bool,
    pub verdict: Verdict,
}

impl Answer {
    pub(crate) fn new(mut verdict: Verdict, entry: Entry, mode: Mode) -> Self {
        if mode == Mode::Warn && verdict.class == Class::Denied {
            verdict.class = Class::Warned;
        }
        let allowed = match verdict.class {
            Class::Unrelated | Class::Admitted | Class::Overridden | Class::Uninstalled | Class::Warned => {
                true
            }
            Class::Denied | Class::Retry | Class::Malformed => false,
            Class::Undecided | Class::Overloaded | Class::Overrun | Class::Oversized => {
                matches!(entry, Entry::Optional)
            }
        };
        Self { allowed: allowed || mode == Mode::Warn, verdict }
    }

    pub(crate) fn into_review(self, uid: &str, eviction: bool) -> AdmissionReview<DynamicObject> {
        let Verdict { class, reason, warnings, blind, .. } = self.verdict;
        // The only constructor that needs no parsed request.
        let mut response = AdmissionResponse::invalid("");
        response.uid = uid.into();
        response.allowed = self.allowed;
        response.result = if self.allowed { Status::default() } else { refusal(class, &reason, eviction) };
        response.audit_annotations = audit_annotations(class, &reason, blind);

        let preface = match class {
            _ if !self.allowed => "",
            Class::Warned => "etcd-guard is in warn mode, and would otherwise deny this request:",
            _ if class.is_unjudged() => "etcd-guard admitted this request without judging it:",
            _ => "",
        };
        let softened = if self.allowed { reason.as_str() } else { "" };
        let lines =
            text::warnings([preface, softened].into_iter().chain(warnings.iter().map(String::as_str)));
        response.warnings = (!lines.is_empty()).then_some(lines);
        response.into_review()
    }
}

fn refusal(class: Class, message: &str, eviction: bool) -> Status {
    let (code, reason) = match class {
        Class::Malformed => (400, "BadRequest"),
        Class::Oversized => (413, "RequestEntityTooLarge"),
        // A drain waits on 429, and gives up on anything else.
        Class::Denied if !eviction => (403, "Forbidden"),
        _ => (429, "TooManyRequests"),
    };
    Status::failure(message, reason).with_code(code)
}

fn audit_annotations(class: Class, reason: &str, blind: bool) -> HashMap<String, String> {
    let mut annotations = HashMap::new();
    if !matches!(class, Class::Unrelated | Class::Admitted) {
        annotations.insert("outcome".into(), class.name().into());
        annotations.insert("reason".into(), text::one_line(reason));
    }
    if blind {
        annotations.insert("blind".into(), "true".into());
    }
    annotations
}
