//! Runs the table beside each product:     STATEFULSET | OWNER | WHAT IS DETECTED
//!
//! The first two columns set fields, each as `PATH=VALUE`, on a plain etcd and on the object that we then ask for.
//! OWNER starts with that object's `GROUP/KIND/NAME`, or is `-` if none must be read. It may be `missing` or `forbidden`.

use std::fs;

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::{Detected, Owner, OwnerName, detect, is_karmada_operator, owners_of};
use crate::api::ApiError;
use crate::quorum::{ManagedBy, Sizing};
use crate::read::Read;
use crate::table::check;

#[test]
fn every_table() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/products")).unwrap();
    let tables: Vec<_> =
        files.map(|file| file.unwrap().path()).filter(|it| it.extension() == Some("txt".as_ref())).collect();
    assert!(!tables.is_empty());
    for table in tables {
        println!("{}", table.display());
        check(&fs::read_to_string(table).unwrap(), |row| {
            let set = statefulset(row.given);
            let (expected, fields) = row.question.split_once(' ').unwrap_or((row.question, ""));
            let names: Vec<_> = owners_of(&set).collect();
            let read: Vec<_> =
                names.iter().map(|it| format!("{}/{}/{}", it.group, it.kind, it.name)).collect();
            assert_eq!(
                if read.is_empty() { "-".to_owned() } else { read.join(",") },
                expected,
                "line {}",
                row.line
            );
            describe(&detect(
                Some(&set),
                &names.iter().map(|name| (name.clone(), owner(name, fields))).collect(),
            ))
        });
    }
}

#[test]
fn pods_with_no_statefulset_cannot_be_scaled() {
    assert_eq!(describe(&detect(None, &Vec::new())), "members by us, size refused");
}

#[test]
fn only_karmadas_own_account_on_its_own_statefulset_is_its_operator() {
    let (managed, own) = (
        statefulset("label:app.kubernetes.io/managed-by=karmada-operator"),
        "system:serviceaccount:any:karmada-operator",
    );
    assert!(is_karmada_operator(own, &managed));
    assert!(!is_karmada_operator(own, &statefulset("")));
    assert!(!is_karmada_operator("system:serviceaccount:any:other", &managed));
    assert!(!is_karmada_operator("karmada-operator", &managed));
}

fn statefulset(fields: &str) -> StatefulSet {
    let mut set = json!({
        "metadata": {"name": "etcd", "namespace": "db"},
        "spec": {"selector": {}, "template": {"spec": {"containers": [{"name": "etcd", "command": ["etcd"]}]}}},
    });
    set_fields(&mut set, fields);
    serde_json::from_value(set).unwrap()
}

fn owner(name: &OwnerName, fields: &str) -> Read<Owner> {
    match fields {
        "missing" => return Read::NotFound,
        "forbidden" => return Read::Failed(ApiError::forbidden("get it")),
        _ => {}
    }
    let mut object = json!({"metadata": {"name": name.name, "uid": "uid"}});
    set_fields(&mut object, fields);
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&name.group, "v1", &name.kind));
    Read::Found(Owner { object: serde_json::from_value(object).unwrap(), resource })
}

/// A PATH has dots between its keys, or is one of the short forms here.
fn set_fields(object: &mut Value, fields: &str) {
    for field in fields.split_whitespace().filter(|field| *field != "-") {
        let (path, text) = field.split_once('=').unwrap_or((field, ""));
        match path.split_once(':').unwrap_or((path, "")) {
            ("deleting", _) => object["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z"),
            ("label", key) => object["metadata"]["labels"][key] = json!(text),
            ("annotation", key) => object["metadata"]["annotations"][key] = json!(text),
            ("env", name) => {
                object["spec"]["template"]["spec"]["containers"][0]["env"] =
                    json!([{"name": name, "value": text}])
            }
            ("container", key) => {
                object["spec"]["template"]["spec"]["containers"][0][key] = serde_json::from_str(text).unwrap()
            }
            ("controller" | "owner", _) => {
                let [group, kind, name] = text.split('/').collect::<Vec<_>>()[..] else { panic!("{field}") };
                let reference = json!({
                    "apiVersion": format!("{group}/v1"), "kind": kind, "name": name, "uid": "uid", "controller": path == "controller",
                });
                let earlier = object["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
                object["metadata"]["ownerReferences"] = earlier.into_iter().chain([reference]).collect();
            }
            _ => {
                *path.split('.').fold(&mut *object, |it, key| &mut it[key]) =
                    text.parse().unwrap_or_else(|_| json!(text))
            }
        }
    }
}

fn describe(Detected { policy, size_field, teardown, paused_until, .. }: &Detected) -> String {
    let members = match policy.members {
        ManagedBy::Us => "us",
        ManagedBy::Owner => "its owner",
        ManagedBy::Product { .. } => "itself",
        ManagedBy::Admin { .. } => "an admin",
        ManagedBy::Unknown => "unknown",
    };
    let size = match &policy.size {
        Sizing::Direct => "by us".to_owned(),
        Sizing::DirectThenOwner { field } => format!("by us and then {field}"),
        Sizing::Owner { field, sizes } => format!("by {field} ({sizes})"),
        Sizing::Refused(_) => "refused".to_owned(),
        Sizing::Unknown(_) => "unknown".to_owned(),
    };
    let parts = [
        policy.product.map(str::to_owned),
        Some(format!("members by {members}")),
        policy.joins_members.then(|| "joins".to_owned()),
        policy.removes_members.then(|| "removes".to_owned()),
        Some(format!("size {size}")),
        size_field.as_ref().and_then(|field| field.value()).map(|size| format!("now {size}")),
        paused_until.map(|end| format!("paused until {}", end.strftime("%Y"))),
        teardown.map(|reason| format!("teardown: {reason:?}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
