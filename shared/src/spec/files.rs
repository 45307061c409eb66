//! From a path inside a container to the volume, and the Secret or ConfigMap, behind it.

use k8s_openapi::api::core::v1::{Container, KeyToPath, Pod, Volume, VolumeMount};

use super::environment::{Budget, Environment};
use super::pod::volumes;
use super::sources::{Object, SourceError, Sources};

const MAX_OBJECTS: usize = 12;

/// One key of a Secret or ConfigMap.
pub(crate) struct File {
    pub(crate) object: Object,
    pub(crate) key: String,
    pub(crate) bytes: Vec<u8>,
}

/// The file at `path`, or `None` if no Secret or ConfigMap provides it.
pub(crate) async fn read_file(
    pod: &Pod,
    container: &Container,
    environment: &Environment,
    sources: &Sources,
    path: &str,
) -> Result<Option<File>, SourceError> {
    let Some((mount, below)) = mount_at(container, path) else { return Ok(None) };
    let Some(volume) = volume_of(pod, mount) else { return Ok(None) };
    let sub_path = sub_path(mount, environment);
    let inside = [segments(&sub_path), segments(&below)].concat();

    let mut outcome = Ok(None);
    // In a projected volume, the last source to provide a path wins.
    for (object, items) in projections(volume).into_iter().rev().take(MAX_OBJECTS) {
        let key = match items {
            [] => Some(inside.join("/")),
            items => items.iter().find(|item| segments(&item.path) == inside).map(|item| item.key.clone()),
        };
        let Some(key) = key else { continue };
        match sources.get(&object).await.map(|data| data.get(&key).cloned()) {
            Ok(Some(bytes)) => return Ok(Some(File { object, key, bytes })),
            Ok(None) => {}
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

/// The Secrets and ConfigMaps in the Pod's volumes, those that `container` mounts first.
pub(crate) fn mounted_objects(pod: &Pod, container: &Container) -> Vec<Object> {
    let is_mounted =
        |volume: &&Volume| container.volume_mounts.iter().flatten().any(|m| m.name == volume.name);
    let (own, others): (Vec<_>, Vec<_>) = volumes(pod).take(128).partition(is_mounted);
    let mut objects = Vec::new();
    for (object, _) in own.into_iter().chain(others).flat_map(projections) {
        if objects.len() < MAX_OBJECTS && !object.is_ambient() && !objects.contains(&object) {
            objects.push(object);
        }
    }
    objects
}

pub(super) fn sub_path(mount: &VolumeMount, environment: &Environment) -> String {
    match &mount.sub_path_expr {
        Some(expression) => environment.expand(expression, &mut Budget::default()),
        None => mount.sub_path.clone().unwrap_or_default(),
    }
}

/// The innermost mount that holds `path`, and the rest of the path below it.
pub(super) fn mount_at<'a>(container: &'a Container, path: &str) -> Option<(&'a VolumeMount, String)> {
    let base = container.working_dir.as_deref().filter(|_| !path.starts_with('/')).unwrap_or_default();
    let absolute = format!("{base}/{path}");
    let path = segments(&absolute);
    let holders = container.volume_mounts.iter().flatten().filter_map(|mount| {
        path.strip_prefix(segments(&mount.mount_path).as_slice()).map(|below| (mount, below))
    });
    holders.min_by_key(|(_, below)| below.len()).map(|(mount, below)| (mount, below.join("/")))
}

pub(super) fn volume_of<'a>(pod: &'a Pod, mount: &VolumeMount) -> Option<&'a Volume> {
    volumes(pod).find(|volume| volume.name == mount.name)
}

/// The objects that fill a volume, each with its chosen keys; none chosen means all.
pub(super) fn projections(volume: &Volume) -> Vec<(Object, &[KeyToPath])> {
    let mut found = Vec::new();
    if let Some(secret) = &volume.secret {
        found.push((Object::Secret(secret.secret_name.clone().unwrap_or_default()), &secret.items));
    }
    found.extend(volume.config_map.iter().map(|map| (Object::ConfigMap(map.name.clone()), &map.items)));
    for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
        found.extend(source.secret.iter().map(|secret| (Object::Secret(secret.name.clone()), &secret.items)));
        found.extend(source.config_map.iter().map(|map| (Object::ConfigMap(map.name.clone()), &map.items)));
    }
    found.into_iter().map(|(object, items)| (object, items.as_deref().unwrap_or_default())).collect()
}

fn segments(path: &str) -> Vec<&str> {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments
}
