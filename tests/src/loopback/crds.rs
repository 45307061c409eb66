//! Installs `tests/crds`. A file of the same name in `$ETCD_GUARD_CRDS` takes the place of ours.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::api::Api;
use crate::command::repository;
use crate::wait::eventually;

/// The newest version of Cluster API that a management cluster serves.
#[derive(Clone, Copy, PartialEq)]
pub enum ClusterApi {
    V1beta1,
    V1beta2,
}

pub(super) fn install(api: &Api, newest: ClusterApi) {
    let files = fs::read_dir(repository().join("tests/crds")).expect("tests/crds");
    let files = files.map(|entry| entry.expect("a file").path());
    let definitions: Vec<Value> = files
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
        .map(|path| api.create(&read(&replacement(&path).unwrap_or(path), newest)))
        .collect();
    for definition in definitions {
        eventually("a CRD is established", || {
            let stored = api.refresh(&definition)?;
            let mut conditions = stored["status"]["conditions"].as_array()?.iter();
            conditions.any(|each| each["type"] == "Established" && each["status"] == "True").then_some(())
        });
    }
}

fn replacement(ours: &Path) -> Option<PathBuf> {
    let dir = PathBuf::from(std::env::var_os("ETCD_GUARD_CRDS").filter(|dir| !dir.is_empty())?);
    assert!(dir.is_dir(), "ETCD_GUARD_CRDS names {}, which is no directory", dir.display());
    Some(dir.join(ours.file_name()?)).filter(|path| path.is_file())
}

fn read(path: &Path, newest: ClusterApi) -> Value {
    let mut definition: Value =
        serde_saphyr::from_str(&fs::read_to_string(path).expect("a CRD")).expect("YAML");
    definition.as_object_mut().expect("an object").remove("status");
    let versions = definition["spec"]["versions"].as_array_mut().expect("versions");
    if newest == ClusterApi::V1beta1 && versions.iter().any(|version| version["name"] == "v1beta1") {
        versions.retain(|version| version["name"] == "v1beta1");
        versions[0]["storage"] = true.into();
    }
    definition
}
