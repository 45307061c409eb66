//! Turns a request into a [`Decision`].

use kube::core::{DynamicObject, admission::AdmissionRequest};

use crate::decision::{Decision, Outcome};

#[expect(dead_code)]
pub(crate) struct Options {
    pub strict: bool,
    pub secrets: bool,
}

pub(crate) struct Guard;

impl Guard {
    pub(crate) fn new(_kube: kube::Client, _options: Options) -> Self {
        Self
    }

    pub(crate) async fn review(&self, _request: &AdmissionRequest<DynamicObject>) -> Decision {
        Outcome::Undecided("this build of etcd-guard has no rules".into()).into()
    }
}
