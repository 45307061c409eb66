//! Turns a container's spec into a process. With no namespaces to hide behind, mount paths and
//! listening addresses are rewritten wherever they appear.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Container, Pod, Volume};
use kube::ResourceExt;
use serde_json::{Value, from_value};

use super::{Shared, ordinal};
use crate::loopback::network::Subnet;
use crate::loopback::process::Scratch;

/// With the tag `broken` it never starts, with `idle` it is only reported as running, and `3.5.30` is Debian forky's.
pub(in crate::loopback) const IMAGE: &str = "loopback.test/etcd";
/// On a Pod, the command line that its launcher would end up running.
pub(in crate::loopback) const RUNS_ANNOTATION: &str = "loopback.test/runs";

pub(super) fn etcd_in(pod: &Pod) -> Option<&Container> {
    let is_real = |image: &String| image.starts_with(IMAGE) && !image.ends_with(":idle");
    pod.spec.as_ref()?.containers.iter().find(|container| container.image.as_ref().is_some_and(is_real))
}

pub(super) fn is_broken(container: &Container) -> bool {
    container.image.as_ref().is_some_and(|image| image.ends_with(":broken"))
}

/// In MiB, and only if it is written so.
pub(super) fn memory_limit(container: &Container) -> Option<u32> {
    container.resources.as_ref()?.limits.as_ref()?.get("memory")?.0.strip_suffix("Mi")?.parse().ok()
}

/// The environment of every member.
pub(in crate::loopback) fn tuning(closed_address: &str) -> Vec<(String, String)> {
    // Go dials loopback addresses directly and names through the proxy, so no name is ever looked up.
    let proxy = format!("http://{closed_address}");
    // With dozens of members on a few cores, more threads would only spend CPU on waking each other.
    let settings = [
        ("ETCD_UNSAFE_NO_FSYNC", "true"),
        ("GOMAXPROCS", "1"),
        ("GOGC", "400"),
        ("HTTP_PROXY", &proxy),
        ("HTTPS_PROXY", &proxy),
    ];
    settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

pub(super) struct Launch {
    pub(super) words: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    pub(super) data: Vec<PathBuf>,
}

impl Launch {
    /// `None` while a PVC, Secret or ConfigMap is missing.
    pub(super) fn prepare(
        shared: &Shared,
        scratch: &Scratch,
        subnet: Subnet,
        pod: &Pod,
        container: &Container,
    ) -> Option<Self> {
        let source = Source { shared, pod, subnet };
        let mounts = source.mounts(scratch, container)?;
        let ordinal = ordinal(&pod.name_any());
        let localize = |text: &str| {
            let text = text.replace("//127.0.0.1:", &format!("//{}:", subnet.localhost_of(ordinal)));
            let text = text.replace("//0.0.0.0:", &format!("//{}:", subnet.member(ordinal)));
            mounts
                .iter()
                .fold(text, |text, mount| text.replace(&mount.path, &mount.dir.display().to_string()))
        };
        for mount in &mounts {
            fs::create_dir_all(&mount.dir).ok()?;
            for (name, content) in &mount.files {
                // A member that runs must never find half a file.
                let next = mount.dir.join("..next");
                fs::write(&next, localize(content))
                    .and_then(|()| fs::rename(next, mount.dir.join(name)))
                    .ok()?;
            }
        }
        let variables = source.variables(container)?;
        let words =
            command_line(pod, container).iter().map(|word| localize(&expand(word, &variables))).collect();
        let mut env = tuning(&shared.closed_address);
        env.push(("HOSTNAME".to_owned(), pod.name_any()));
        env.extend(variables.into_iter().map(|(name, value)| (name, localize(&value))));
        let data = mounts.into_iter().filter(|mount| mount.files.is_empty()).map(|mount| mount.dir).collect();
        Some(Self { words, env, data })
    }
}

fn command_line(pod: &Pod, container: &Container) -> Vec<String> {
    if let Some(line) = pod.annotations().get(RUNS_ANNOTATION) {
        return line.split_whitespace().map(str::to_owned).collect();
    }
    let mut words = container.command.clone().unwrap_or_else(|| vec!["etcd".to_owned()]);
    words.extend(container.args.iter().flatten().cloned());
    words[0] = words[0].rsplit('/').next().unwrap_or_default().to_owned();
    if words[0] == "etcd" && container.image.as_ref().is_some_and(|image| image.ends_with(":3.5.30")) {
        "etcd-forky".clone_into(&mut words[0]);
    }
    words
}

fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
    variables.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("$({name})"), value))
}

struct Mount {
    path: String,
    dir: PathBuf,
    files: BTreeMap<String, String>,
}

/// Reads what a Pod refers to.
struct Source<'a> {
    shared: &'a Shared,
    pod: &'a Pod,
    subnet: Subnet,
}

impl Source<'_> {
    fn mounts(&self, scratch: &Scratch, container: &Container) -> Option<Vec<Mount>> {
        let root = scratch.path(self.pod.namespace()?);
        let volumes = self.pod.spec.as_ref()?.volumes.as_deref().unwrap_or_default();
        let mounts = container.volume_mounts.iter().flatten().map(|mount| {
            let volume = volumes.iter().find(|volume| volume.name == mount.name)?;
            let dir = match &volume.persistent_volume_claim {
                Some(pvc) => {
                    from_value(self.get("persistentvolumeclaims", &pvc.claim_name)?["metadata"]["uid"].take())
                        .ok()?
                }
                None => format!("{}-{}", self.pod.uid()?, volume.name),
            };
            Some(Mount { path: mount.mount_path.clone(), dir: root.join(dir), files: self.files(volume)? })
        });
        mounts.collect()
    }

    fn files(&self, volume: &Volume) -> Option<BTreeMap<String, String>> {
        let projected = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
        let secrets = projected.filter_map(|source| Some(source.secret.as_ref()?.name.clone()));
        let mut files = BTreeMap::new();
        for name in secrets.chain(volume.secret.iter().filter_map(|secret| secret.secret_name.clone())) {
            files.extend(self.secret(&name)?);
        }
        if let Some(config_map) = &volume.config_map {
            files.extend(self.config_map(&config_map.name)?);
        }
        Some(files)
    }

    fn variables(&self, container: &Container) -> Option<BTreeMap<String, String>> {
        let mut variables = BTreeMap::new();
        for source in container.env_from.iter().flatten() {
            variables.extend(self.config_map(&source.config_map_ref.as_ref()?.name)?);
        }
        for variable in container.env.iter().flatten() {
            let value = match &variable.value_from {
                None => expand(variable.value.as_deref().unwrap_or_default(), &variables),
                Some(source) => match &source.secret_key_ref {
                    Some(selector) => self.secret(&selector.name)?.remove(&selector.key)?,
                    None => self.field(&source.field_ref.as_ref()?.field_path)?,
                },
            };
            variables.insert(variable.name.clone(), value);
        }
        Some(variables)
    }

    fn field(&self, path: &str) -> Option<String> {
        match path {
            "metadata.name" => Some(self.pod.name_any()),
            "metadata.namespace" => self.pod.namespace(),
            "status.podIP" => Some(self.subnet.member(ordinal(&self.pod.name_any())).to_string()),
            _ => self.pod.labels().get(path.strip_prefix("metadata.labels['")?.strip_suffix("']")?).cloned(),
        }
    }

    fn secret(&self, name: &str) -> Option<BTreeMap<String, String>> {
        let data: BTreeMap<String, ByteString> =
            from_value(self.get("secrets", name)?["data"].take()).ok()?;
        data.into_iter().map(|(key, value)| Some((key, String::from_utf8(value.0).ok()?))).collect()
    }

    fn config_map(&self, name: &str) -> Option<BTreeMap<String, String>> {
        from_value(self.get("configmaps", name)?["data"].take()).ok()
    }

    fn get(&self, resource: &str, name: &str) -> Option<Value> {
        self.shared.api.get(&format!("/api/v1/namespaces/{}/{resource}/{name}", self.pod.namespace()?))
    }
}
