//! Giving back a template that the first release has borrowed for a join, as if it had never been touched.

use std::collections::BTreeSet;

use etcd_guard_shared::api::{self, ApiError, FIELD_MANAGER};
use etcd_guard_shared::ledger::BorrowedTemplate;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::{Value, json};

use super::patch::TestedPatch;
use super::workload::Workload;
use crate::drivers::{Recorder, StepError};
use crate::terminal::output;

const UPDATE_STRATEGY: &str = "/spec/updateStrategy";
pub(super) const REVISION: &str = "controller-revision-hash";

impl Workload<'_> {
    pub(super) async fn restore_template(&self, journal: &dyn Recorder) -> Result<(), StepError> {
        let Some(borrowed) =
            self.at.seen.ledger.journal.as_ref().and_then(|journal| journal.template.as_ref())
        else {
            return Ok(());
        };
        let (patch, foreign) = undo(borrowed, self.set);
        if !patch.is_empty() {
            self.relabel(borrowed).await?;
        }
        let restored = self.apply(patch).await?;
        if foreign.is_empty() {
            self.restore_managers(borrowed, &restored).await?;
        }
        for path in foreign {
            output::note(format_args!(
                "Someone else has changed {} or its entry in the journal meanwhile, so it stays as it is.",
                etcd_guard_shared::printable(path)
            ));
        }
        journal.note(&|journal| journal.template = None).await
    }

    /// Once the strategy is back, the controller restarts every Pod that does not bear the original revision.
    async fn relabel(&self, borrowed: &BorrowedTemplate) -> Result<(), ApiError> {
        // Under a user's own `OnDelete`, a Pod may truly be of an older revision, and nothing would restart it.
        if !borrowed.edits.iter().any(|edit| edit.path == UPDATE_STRATEGY) {
            return Ok(());
        }
        let patch = Patch::Merge(json!({"metadata": {"labels": {REVISION: borrowed.revision}}}));
        let pods = self
            .at
            .seen
            .topology
            .hosts
            .iter()
            .filter(|host| host.uid.is_some() && !host.leaving)
            .filter_map(|host| host.pod.as_ref());
        for etcd in pods.filter(|etcd| etcd.pod.labels().get(REVISION) != Some(&borrowed.revision)) {
            api::patch(&self.pods, &etcd.pod.name_any(), &patch).await?;
        }
        Ok(())
    }

    /// Editing a field made it ours, and the next server-side apply that changes it would conflict.
    async fn restore_managers(&self, borrowed: &BorrowedTemplate, set: &StatefulSet) -> Result<(), ApiError> {
        let (now, before) =
            (set.managed_fields(), managers_without_us(&borrowed.managers, set.managed_fields()));
        if before.is_empty() || before == now {
            return Ok(());
        }
        let mut patch = TestedPatch::default();
        // The controller's status updates change this list all the time, so the generation is what to test.
        let generation = json!(set.metadata.generation);
        patch.set("/metadata/generation", Some(&generation), Some(&generation));
        patch.set("/metadata/managedFields", None, Some(&json!(before)));
        self.apply(patch).await.map(drop)
    }
}

/// The patch that puts back each field that is as we left it, and the fields that someone else has changed.
fn undo<'a>(borrowed: &'a BorrowedTemplate, set: &StatefulSet) -> (TestedPatch, Vec<&'a str>) {
    let (set, mut patch, mut foreign) = (json!(set), TestedPatch::default(), Vec::new());
    for path in borrowed.edits.iter().map(|edit| edit.path.as_str()).collect::<BTreeSet<_>>() {
        let edits = || borrowed.edits.iter().filter(|edit| edit.path == path);
        let (now, original) = (set.pointer(path), edits().next().and_then(|first| first.before.as_ref()));
        if now == original {
            continue;
        }
        if edits().any(|edit| now == Some(&edit.after)) && is_a_joins_edit(path, now, original) {
            patch.set(path, now, original)
        } else {
            foreign.push(path)
        }
    }
    (patch, foreign)
}

/// Whoever may write Leases writes the journal. So it can put back only what a join changes: the update strategy,
/// and the initial cluster and its state.
fn is_a_joins_edit(path: &str, now: Option<&Value>, original: Option<&Value>) -> bool {
    let field = path.strip_prefix("/spec/template/spec/containers/").and_then(|rest| rest.split_once('/'));
    match field {
        Some((_, "command" | "args" | "env")) => all_but_the_join(now) == all_but_the_join(original),
        _ => path == UPDATE_STRATEGY,
    }
}

fn all_but_the_join(list: Option<&Value>) -> Vec<&Value> {
    let (mut items, mut rest) = (list.and_then(Value::as_array).into_iter().flatten(), Vec::new());
    while let Some(item) = items.next() {
        let flag =
            item.as_str().filter(|word| word.starts_with('-')).map(|word| word.trim_start_matches('-'));
        match (flag.map(|flag| flag.split_once('=').ok_or(flag)), item.get("name").and_then(Value::as_str)) {
            (Some(Ok(("initial-cluster" | "initial-cluster-state", _))), _) => {}
            (Some(Err("initial-cluster" | "initial-cluster-state")), _) => drop(items.next()),
            (_, Some("ETCD_INITIAL_CLUSTER" | "ETCD_INITIAL_CLUSTER_STATE")) => {}
            _ => rest.push(item),
        }
    }
    rest
}

/// The managers as they were, but for those that have written since.
fn managers_without_us(before: &[ManagedFieldsEntry], now: &[ManagedFieldsEntry]) -> Vec<ManagedFieldsEntry> {
    let same = |one: &ManagedFieldsEntry, other: &ManagedFieldsEntry| {
        (&one.manager, &one.operation, &one.subresource)
            == (&other.manager, &other.operation, &other.subresource)
    };
    let others = now.iter().filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
    let written_since: Vec<_> =
        others.filter(|entry| !before.iter().any(|old| same(old, entry) && old.time == entry.time)).collect();
    let unchanged = before.iter().filter(|old| !written_since.iter().any(|entry| same(old, entry)));
    unchanged.chain(written_since.iter().copied()).cloned().collect()
}

#[cfg(test)]
mod tests {
    use etcd_guard_shared::spec::FieldEdit;

    use super::*;

    const COMMAND: &str = "/spec/template/spec/containers/0/command";

    /// Whether a journal that says `path` was `before` gets that put back.
    fn is_undone(path: &str, before: Value) -> bool {
        let container = json!({
            "name": "etcd", "image": "etcd",
            "command": ["etcd", "--initial-cluster", "a,b", "--initial-cluster-state=existing"],
            "env": [{"name": "ETCD_INITIAL_CLUSTER", "value": "a,b"}],
        });
        let spec = json!({"replicas": 3, "selector": {}, "updateStrategy": {"type": "OnDelete"}, "template": {"spec": {"containers": [container]}}});
        let set = json!({"spec": spec});
        let edit = FieldEdit {
            path: path.to_owned(),
            before: Some(before),
            after: set.pointer(path).unwrap().clone(),
        };
        let borrowed = BorrowedTemplate { revision: String::new(), edits: vec![edit], managers: Vec::new() };
        let (patch, foreign) = undo(&borrowed, &serde_json::from_value(set).unwrap());
        assert_eq!(patch.is_empty(), foreign == [path]);
        !patch.is_empty()
    }

    #[test]
    fn what_a_join_changes_is_put_back() {
        assert!(is_undone(UPDATE_STRATEGY, json!({"type": "RollingUpdate"})));
        assert!(is_undone(COMMAND, json!(["etcd", "--initial-cluster", "a"])));
        assert!(is_undone("/spec/template/spec/containers/0/env", json!([])));
    }

    #[test]
    fn a_journal_can_change_nothing_else() {
        assert!(!is_undone("/spec/replicas", json!(0)));
        assert!(!is_undone("/spec/template/spec/containers/0/image", json!("other")));
        assert!(!is_undone(COMMAND, json!(["etcd", "--force-new-cluster"])));
        assert!(!is_undone(
            "/spec/template/spec/containers/0/env",
            json!([{"name": "ETCD_DATA_DIR", "value": "/"}])
        ));
    }
}
