//! Edits that fail if someone else has got there first.

use serde_json::{Value, json};

/// A JSON Patch in which each change first tests that the field is as we saw it.
#[derive(Default)]
pub(super) struct TestedPatch(pub Vec<json_patch::PatchOperation>);

impl TestedPatch {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` stands for an absent field.
    pub(super) fn set(&mut self, path: &str, from: Option<&Value>, to: Option<&Value>) {
        let test = from.map(|value| json!({"op": "test", "path": path, "value": value}));
        let change = match to {
            _ if from == to => None,
            Some(value) => Some(json!({"op": "add", "path": path, "value": value})),
            None => Some(json!({"op": "remove", "path": path})),
        };
        self.0.extend(
            test.into_iter().chain(change).filter_map(|operation| serde_json::from_value(operation).ok()),
        );
    }
}
