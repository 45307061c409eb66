use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::{Value, json};

use crate::spec::fixtures::{set, settings, sources};
use crate::spec::{CannotJoin, FieldEdit, join_edits, pod_of};

async fn edits(set: &StatefulSet, list: &str) -> Result<Vec<FieldEdit>, CannotJoin> {
    let sources = sources()
        .with_config_map("state", &[("ETCD_INITIAL_CLUSTER", "a"), ("ETCD_INITIAL_CLUSTER_STATE", "new")]);
    join_edits(set, &settings(&pod_of(set, 3), &sources).await, list)
}

/// The container once told to join `a=$1`. An earlier edit, for another list, must leave no trace in it.
async fn joined(container: Value) -> Value {
    let original = set(container, json!({}));
    let direct = edits(&original, "a=$1").await.unwrap();
    let mut document = json!(original);
    for edit in edits(&original, "earlier").await.unwrap() {
        assert_eq!(document.pointer(&edit.path), edit.before.as_ref());
        *document.pointer_mut(&edit.path).unwrap() = edit.after;
    }
    let again = edits(&serde_json::from_value(document.clone()).unwrap(), "a=$1").await.unwrap();
    let outcome =
        |edits: &[FieldEdit]| edits.iter().map(|e| (e.path.clone(), e.after.clone())).collect::<Vec<_>>();
    assert_eq!(outcome(&again), outcome(&direct));
    for edit in direct {
        *document.pointer_mut(&edit.path).unwrap() = edit.after;
    }
    document["spec"]["template"]["spec"]["containers"][0].take()
}

#[tokio::test]
async fn flags_keep_their_form() {
    let container = joined(json!({
        "command": ["etcd", "--name=$(POD)", "--initial-cluster-state=new"],
        "args": ["-initial-cluster", "$(LIST)", "--initial-cluster-token=t"],
    }))
    .await;
    assert_eq!(container["command"], json!(["etcd", "--name=$(POD)", "--initial-cluster-state=existing"]));
    assert_eq!(container["args"], json!(["-initial-cluster", "a=$$1", "--initial-cluster-token=t"]));
}

#[tokio::test]
async fn absent_settings_follow_the_form_of_the_others() {
    let container = joined(json!({"args": ["--name", "$(POD)"]})).await;
    assert_eq!(
        container["args"],
        json!(["--name", "$(POD)", "--initial-cluster=a=$$1", "--initial-cluster-state=existing"])
    );
}

#[tokio::test]
async fn variables_stay_variables() {
    let name = json!({"name": "ETCD_NAME", "value": "$(POD)"});
    let list = json!({"name": "ETCD_INITIAL_CLUSTER", "value": "old"});
    for container in [
        json!({"env": [name, list]}),
        json!({"args": ["--name=$(POD)"], "envFrom": [{"configMapRef": {"name": "state"}}]}),
        json!({"command": ["sh", "-c", "exec etcd --name $HOSTNAME"], "env": [list]}),
    ] {
        let edited = joined(container.clone()).await;
        assert_eq!((&edited["command"], &edited["args"]), (&container["command"], &container["args"]));
        assert!(edited["env"].as_array().unwrap().ends_with(&[
            json!({"name": "ETCD_INITIAL_CLUSTER", "value": "a=$$1"}),
            json!({"name": "ETCD_INITIAL_CLUSTER_STATE", "value": "existing"}),
        ]));
    }
}

#[tokio::test]
async fn what_cannot_be_told_to_join_says_why() {
    for (container, reason) in [
        (json!({"command": ["sh", "-c", "exec etcd --initial-cluster $peers"]}), "shell script"),
        (json!({"command": ["etcd", "--config-file=/etcd.yml"]}), "config file \"/etcd.yml\""),
        (json!({"command": ["/opt/bin/etcd-launcher", "run"]}), "launcher"),
        (json!({"args": ["--name=$(POD)", "--discovery-srv=db"]}), "--discovery-srv"),
        (json!({"args": ["--name=$(POD)", "--force-new-cluster"]}), "--force-new-cluster"),
        (json!({"args": ["--name=etcd0"]}), "name of its own"),
        (json!({"envFrom": [{"secretRef": {"name": "gone"}}]}), "Secret gone does not exist"),
    ] {
        let error = edits(&set(container, json!({})), "a").await.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
