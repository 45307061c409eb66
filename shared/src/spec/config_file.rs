//! etcd's config file, in YAML or JSON.

use k8s_openapi::api::core::v1::{Container, Pod};
use serde_json::Value;

use super::environment::{Environment, references};
use super::files::{mounted_objects, read_file};
use super::launch::{self, basename};
use super::pod::hostname;
use super::setting::{Setting, Values};
use super::shell;
use super::sources::{Object, Sources};

const MAX_BYTES: usize = 64 << 10;

/// The file at `path`: from a Secret or ConfigMap, or as an init container's script writes it.
pub(super) async fn read(
    pod: &Pod,
    container: &Container,
    environment: &Environment,
    sources: &Sources,
    path: &str,
) -> Option<Values> {
    Some(values(&document(pod, container, environment, sources, path).await?, pod))
}

pub(super) async fn document(
    pod: &Pod,
    container: &Container,
    environment: &Environment,
    sources: &Sources,
    path: &str,
) -> Option<Value> {
    if let Some(file) = read_file(pod, container, environment, sources, path).await.ok()? {
        return parse(&file.bytes);
    }
    let mut writers = pod.spec.as_ref()?.init_containers.iter().flatten();
    let writer = writers.find(|writer| launch::words(writer).any(|word| word.contains(basename(path))))?;
    let wanted = launch::words(writer).flat_map(|word| references(word)).collect();
    let mut environment = Environment::read(pod, writer, sources, wanted).await;
    let words = launch::expanded_words(writer, &mut environment, hostname(pod));
    let text = shell::here_document(launch::script(&words)?, &mut environment)?;
    parse(text.as_bytes())
}

/// A config file that no flag names, in one of the Pod's ConfigMaps. A launcher such as etcd-druid's gets
/// it from a sidecar, which fills in the member's name.
pub(super) async fn find(pod: &Pod, container: &Container, sources: &Sources) -> Option<Values> {
    for object in mounted_objects(pod, container) {
        let Object::ConfigMap(_) = object else { continue };
        let Ok(data) = sources.get(&object).await else { continue };
        let files = data.iter().filter(|(key, _)| key.contains("etcd")).take(4);
        let mut documents = files.filter_map(|(_, bytes)| parse(bytes));
        let Some(document) = documents.find(|file| file.get("listen-client-urls").is_some()) else {
            continue;
        };
        let mut values = values(&document, pod);
        let own = document.get(Setting::AdvertisePeerUrls.flag()).and_then(|urls| own_entry(urls, pod));
        match own {
            Some((name, _)) => drop(values.insert(Setting::Name, name.clone())),
            None => values.retain(|setting, _| {
                !matches!(setting, Setting::Name | Setting::AdvertisePeerUrls | Setting::AdvertiseClientUrls)
            }),
        }
        return Some(values);
    }
    None
}

fn parse(bytes: &[u8]) -> Option<Value> {
    let text = (bytes.len() <= MAX_BYTES).then(|| crate::text::decode(bytes))?;
    let document = serde_json::from_str(&text).ok().or_else(|| serde_saphyr::from_str(&text).ok());
    document.filter(Value::is_object)
}

fn values(document: &Value, pod: &Pod) -> Values {
    Setting::all()
        .filter_map(|setting| Some((setting, text(document.pointer(&setting.pointer())?, pod)?)))
        .collect()
}

/// A value as a flag would have it.
pub(super) fn text(value: &Value, pod: &Pod) -> Option<String> {
    match own_entry(value, pod).map_or(value, |(_, own)| own) {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Array(items) => Some(items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",")),
        Value::Null | Value::Object(_) => None,
        scalar => Some(scalar.to_string()),
    }
}

/// In a map from member names to values, this Pod's entry. The name may have a prefix.
fn own_entry<'a>(value: &'a Value, pod: &Pod) -> Option<(&'a String, &'a Value)> {
    let name = pod.metadata.name.as_deref()?;
    let is_own = |member: &str| member.strip_suffix(name).is_some_and(|p| p.is_empty() || p.ends_with('-'));
    value.as_object()?.iter().find(|(member, _)| is_own(member))
}
