//! The Secrets and ConfigMaps without which the kubelet does not start a Pod.

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Container, KeyToPath, Pod, Volume};

use super::pod::volumes;
use super::{Object, Sources};

/// Each costs a read in every review.
const MOST_OBJECTS: usize = 16;

/// An object, and a key that it must have.
type Need<'a> = (Object, Option<&'a str>);

/// The first that is known to be missing, such as `ConfigMap etcd does not exist`.
pub(crate) async fn missing(pod: &Pod, sources: &Sources) -> Option<String> {
    let containers = || {
        pod.spec.iter().flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()))
    };
    let mounted: BTreeSet<_> =
        containers().flat_map(|it| it.volume_mounts.iter().flatten()).map(|it| &it.name).collect();
    let of_volumes = volumes(pod).filter(|volume| mounted.contains(&volume.name)).flat_map(of_volume);
    let needs: BTreeSet<_> = of_volumes.chain(containers().flat_map(of_environment)).collect();
    let objects: BTreeSet<_> = needs.iter().map(|(object, _)| object).collect();
    let objects: Vec<_> = objects.into_iter().take(MOST_OBJECTS).collect();
    let reads = join_all(objects.iter().map(|object| sources.get(object)).collect::<Vec<_>>()).await;
    objects.into_iter().zip(reads).find_map(|(object, read)| match read {
        Err(error) => error.is_missing().then(|| error.to_string()),
        Ok(data) => {
            let mut keys = needs.iter().filter(|(own, _)| own == object).filter_map(|(_, key)| *key);
            keys.find(|key| !data.contains_key(*key))
                .map(|key| format!("{object} has no key {}", key.escape_debug()))
        }
    })
}

fn of_volume(volume: &Volume) -> Vec<Need<'_>> {
    let projected = || volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
    let secret = volume
        .secret
        .iter()
        .filter_map(|it| Some((Object::Secret(it.secret_name.clone()?), it.optional, &it.items)));
    let map = volume.config_map.iter().map(|it| (Object::ConfigMap(it.name.clone()), it.optional, &it.items));
    let secrets = projected()
        .filter_map(|it| it.secret.as_ref())
        .map(|it| (Object::Secret(it.name.clone()), it.optional, &it.items));
    let maps = projected()
        .filter_map(|it| it.config_map.as_ref())
        .map(|it| (Object::ConfigMap(it.name.clone()), it.optional, &it.items));
    let needed = secret
        .chain(map)
        .chain(secrets)
        .chain(maps)
        .filter(|(object, optional, _)| *optional != Some(true) && !object.is_ambient());
    needed.flat_map(|(object, _, items)| with_keys(object, items.as_deref().unwrap_or_default())).collect()
}

fn with_keys(object: Object, items: &[KeyToPath]) -> impl Iterator<Item = Need<'_>> {
    [None]
        .into_iter()
        .chain(items.iter().map(|item| Some(item.key.as_str())))
        .map(move |key| (object.clone(), key))
}

fn of_environment(container: &Container) -> Vec<Need<'_>> {
    let mut needs = Vec::new();
    for import in container.env_from.iter().flatten() {
        needs.extend(import.secret_ref.iter().map(|it| (Object::Secret(it.name.clone()), None, it.optional)));
        needs.extend(
            import.config_map_ref.iter().map(|it| (Object::ConfigMap(it.name.clone()), None, it.optional)),
        );
    }
    for source in container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref()) {
        needs.extend(
            source
                .secret_key_ref
                .iter()
                .map(|it| (Object::Secret(it.name.clone()), Some(&*it.key), it.optional)),
        );
        needs.extend(
            source
                .config_map_key_ref
                .iter()
                .map(|it| (Object::ConfigMap(it.name.clone()), Some(&*it.key), it.optional)),
        );
    }
    needs
        .into_iter()
        .filter(|(.., optional)| *optional != Some(true))
        .map(|(object, key, _)| (object, key))
        .collect()
}
