//! From what people type as TARGET to one etcd.

use etcd_guard_shared::gather::{ReadError, Reader, Scope};
use etcd_guard_shared::hosts::Target;
use etcd_guard_shared::names::is_name;

use crate::terminal::error::{Error, Result};

const FORMS: &str = "TARGET is sts/NAME, cluster/NAME, control-plane or a bare name.";

pub(crate) async fn resolve(reader: &Reader, namespace: &str, typed: Option<&str>) -> Result<Target> {
    let Some(typed) = typed else { return only_one(reader, namespace).await };
    let candidates = candidates(namespace, typed)?;
    if let [only] = candidates.as_slice() {
        return Ok(only.clone());
    }

    let scope = Scope::default();
    let readings =
        futures::future::join_all(candidates.iter().map(|target| reader.read(target, &scope))).await;
    let (found, mut errors): (Vec<_>, Vec<_>) =
        candidates.into_iter().zip(readings).partition(|(_, reading)| reading.is_ok());
    match found.as_slice() {
        [(only, _)] => Ok(only.clone()),
        [] => {
            errors.sort_by_key(|(_, reading)| matches!(reading, Err(ReadError::NotFound(_))));
            let telling = errors.into_iter().find_map(|(_, reading)| reading.err());
            Err(telling.map_or_else(|| Error::Usage(FORMS.to_owned()), Error::from))
        }
        several => Err(ambiguous(&format!("{typed} could be"), several.iter().map(|(target, _)| target))),
    }
}

/// Whether a word can only be a TARGET, and not a MEMBER.
pub(crate) fn is_unmistakable(word: &str) -> bool {
    candidates("", word).is_ok_and(|candidates| candidates.len() == 1)
}

fn candidates(namespace: &str, typed: &str) -> Result<Vec<Target>> {
    let (kind, name) = typed.trim().split_once('/').unwrap_or(("", typed.trim()));
    let set = Target::of_set(namespace, name);
    let cluster = Target::Cluster { namespace: namespace.to_owned(), name: name.to_owned() };
    if !is_name(name) {
        return Err(Error::Failed(format!("{typed:?} names no etcd.\n{FORMS}")));
    }
    let kind = kind.to_lowercase();
    let (resource, group) = kind.split_once('.').unwrap_or((&kind, ""));
    match (resource, group) {
        ("", "") if name == "control-plane" => Ok(vec![Target::ControlPlane]),
        ("", "") => Ok(vec![set, cluster]),
        ("sts" | "statefulset" | "statefulsets", "" | "apps" | "v1.apps") => Ok(vec![set]),
        ("cl" | "cluster" | "clusters", "" | "cluster.x-k8s.io") => Ok(vec![cluster]),
        _ => Err(Error::Failed(format!("{typed:?} is not a kind of object that runs etcd.\n{FORMS}"))),
    }
}

async fn only_one(reader: &Reader, namespace: &str) -> Result<Target> {
    let mut found = reader.search(Some(namespace)).await?;
    if found.len() > 1 {
        return Err(ambiguous(&format!("namespace {namespace} has more than one etcd:"), found.iter()));
    }
    let none = || {
        Error::Failed(format!(
            "no etcd was found in namespace {namespace}.\nTo see what there is: kubectl etcd list -A"
        ))
    };
    found.pop_first().ok_or_else(none)
}

fn ambiguous<'a>(opening: &str, targets: impl Iterator<Item = &'a Target>) -> Error {
    let names: Vec<_> = targets.map(Target::to_string).collect();
    Error::Failed(format!("{opening} {}.\nName one of them as TARGET.", names.join(" or ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(typed: &str) -> String {
        match candidates("db", typed) {
            Ok(targets) => targets.iter().map(Target::to_string).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn takes_the_spellings_that_kubectl_does() {
        for typed in [
            "sts/x",
            "statefulset/x",
            "StatefulSet/x",
            "statefulsets.apps/x",
            "statefulset.apps/x",
            " sts/x ",
        ] {
            assert_eq!(read(typed), "sts/x", "{typed}");
        }
        assert_eq!(read("clusters.cluster.x-k8s.io/x"), "cluster/x");
        assert_eq!(read("x"), "sts/x cluster/x");
        assert_eq!(read("control-plane"), "control-plane");
        assert_eq!(read("sts/control-plane"), "sts/control-plane");
    }

    #[test]
    fn says_what_a_target_looks_like() {
        for typed in ["deploy/x", "sts/", "", "sts/../x", "sts/x?watch=1"] {
            assert!(read(typed).ends_with(FORMS), "{typed}");
        }
    }
}
