//! A container's environment, and Kubernetes' `$(VAR)` expansion.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVar, Pod};

use super::sources::{Object, SourceError, Sources};

/// Stands in a value for a part that the spec does not reveal, such as the IP of a Pod yet to be made.
/// The rest stays useful: `https://$(POD_IP):2379` still tells the scheme and the port.
pub(super) const UNKNOWN: char = '\u{fffd}';

const MAX_OBJECTS: usize = 16;
const MAX_VARIABLES: usize = 4096;
/// What a variable takes in a map, beside its name and value.
const ENTRY: usize = 128;

/// The value, if all of it is known.
pub(crate) fn known(value: &str) -> Option<&str> {
    (!value.contains(UNKNOWN)).then_some(value)
}

/// The bytes that substitutions may still add. Variables that double each other would otherwise fill memory.
pub(super) struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(1 << 18)
    }
}

impl Budget {
    pub(super) fn append(&mut self, text: &mut String, value: Option<&str>) {
        match value.filter(|value| value.len() <= self.0) {
            Some(value) => {
                self.0 -= value.len();
                text.push_str(value);
            }
            None => text.push(UNKNOWN),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Environment {
    variables: BTreeMap<String, String>,
    /// Some of `envFrom` went unread, so a variable that seems unset may be set.
    pub(super) incomplete: bool,
    /// Why wanted variables could not be read.
    pub(crate) failures: Vec<SourceError>,
}

/// Values may be passwords.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.variables.keys()).finish()
    }
}

impl Environment {
    /// Fetches only the Secrets and ConfigMaps that the `wanted` variables depend on.
    pub(crate) async fn read(
        pod: &Pod,
        container: &Container,
        sources: &Sources,
        mut wanted: BTreeSet<String>,
    ) -> Self {
        let entries = container.env.as_deref().unwrap_or_default();
        for entry in entries.iter().rev() {
            if wanted.contains(&entry.name) {
                wanted.extend(references(entry.value.as_deref().unwrap_or_default()));
            }
        }
        let imports: Vec<Import> = container.env_from.iter().flatten().filter_map(Import::new).collect();
        let imports: Vec<&Import> = imports.iter().filter(|import| import.may_set(&wanted)).collect();
        let selected = entries.iter().filter(|entry| wanted.contains(&entry.name)).filter_map(selector);
        let imported = imports.iter().map(|import| import.object.clone());
        let objects: BTreeSet<Object> = selected.map(|(object, _)| object).chain(imported).collect();
        let results = join_all(objects.iter().take(MAX_OBJECTS).map(|object| sources.get(object))).await;
        let fetched: BTreeMap<_, _> = objects.iter().zip(results).collect();

        let mut environment = Self::default();
        environment.failures.extend(fetched.values().filter_map(|result| result.clone().err()));
        let mut budget = Budget::default();
        for (index, import) in imports.iter().enumerate() {
            match fetched.get(&import.object).filter(|_| index < MAX_OBJECTS) {
                Some(Ok(data)) => environment.import(import.prefix, data, &mut budget),
                Some(Err(error)) if error.is_missing() && import.optional => {}
                _ => environment.incomplete = true,
            }
        }
        for entry in entries {
            let mut value = String::new();
            if let Some((object, key)) = selector(entry) {
                match fetched.get(&object) {
                    Some(Ok(data)) => match data.get(key) {
                        Some(bytes) => budget.append(&mut value, str::from_utf8(bytes).ok()),
                        None => continue,
                    },
                    Some(Err(error)) if error.is_missing() => continue,
                    _ => value.push(UNKNOWN),
                }
            } else if let Some(source) = &entry.value_from {
                let field = source.field_ref.as_ref().and_then(|field| field_value(pod, &field.field_path));
                budget.append(&mut value, field);
            } else {
                value = environment.expand(entry.value.as_deref().unwrap_or_default(), &mut budget);
            }
            environment.set(&entry.name, value);
        }
        environment
    }

    fn import(&mut self, prefix: &str, data: &BTreeMap<String, Vec<u8>>, budget: &mut Budget) {
        self.incomplete |= data.len() > MAX_VARIABLES;
        for (key, bytes) in data.iter().take(MAX_VARIABLES) {
            let Some(left) = budget.0.checked_sub(prefix.len() + key.len() + ENTRY) else {
                self.incomplete = true;
                return;
            };
            budget.0 = left;
            let mut value = String::new();
            budget.append(&mut value, str::from_utf8(bytes).ok());
            self.set(&format!("{prefix}{key}"), value);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.variables.iter()
    }

    pub(super) fn size(&self) -> usize {
        self.variables.iter().map(|(name, value)| name.len() + value.len() + ENTRY).sum()
    }

    /// The value, which may hold [`UNKNOWN`].
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub(super) fn set(&mut self, name: &str, value: String) {
        self.variables.insert(name.to_owned(), value);
    }

    /// As the kubelet does it: `$$` is `$`, and a reference to nothing stays as it is.
    pub(super) fn expand(&self, text: &str, budget: &mut Budget) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        let mut may_close = true;
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let opened = after.strip_prefix('(').filter(|_| may_close);
            if let Some((name, after)) = opened.and_then(|inside| inside.split_once(')')) {
                match self.get(name) {
                    None if !(self.incomplete && name.chars().all(is_name_character)) => {
                        expanded.extend(["$(", name, ")"]);
                    }
                    value => budget.append(&mut expanded, value),
                }
                rest = after;
            } else {
                // Searching again for a `)` that is not there would take quadratic time.
                may_close &= opened.is_none();
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
        expanded + rest
    }
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The variables that `text` may refer to, in Kubernetes' way or a shell's.
pub(super) fn references(text: &str) -> impl Iterator<Item = String> {
    text.split('$').skip(1).filter_map(|after| {
        let name = match after.strip_prefix('(') {
            Some(inside) => inside.split(')').next(),
            None => after.trim_start_matches('{').split(|c| !is_name_character(c)).next(),
        };
        name.map(str::to_owned)
    })
}

/// One entry of `envFrom`.
struct Import<'a> {
    object: Object,
    prefix: &'a str,
    optional: bool,
}

impl<'a> Import<'a> {
    fn new(source: &'a EnvFromSource) -> Option<Self> {
        let (object, optional) = match (&source.secret_ref, &source.config_map_ref) {
            (Some(secret), _) => (Object::Secret(secret.name.clone()), secret.optional),
            (_, Some(map)) => (Object::ConfigMap(map.name.clone()), map.optional),
            _ => return None,
        };
        let prefix = source.prefix.as_deref().unwrap_or_default();
        (prefix.len() <= 253).then_some(Self { object, prefix, optional: optional == Some(true) })
    }

    fn may_set(&self, wanted: &BTreeSet<String>) -> bool {
        wanted.range(self.prefix.to_owned()..).next().is_some_and(|name| name.starts_with(self.prefix))
    }
}

fn selector(entry: &EnvVar) -> Option<(Object, &str)> {
    let source = entry.value_from.as_ref()?;
    match (&source.secret_key_ref, &source.config_map_key_ref) {
        (Some(secret), _) => Some((Object::Secret(secret.name.clone()), &secret.key)),
        (_, Some(map)) => Some((Object::ConfigMap(map.name.clone()), &map.key)),
        _ => None,
    }
}

fn field_value<'a>(pod: &'a Pod, path: &str) -> Option<&'a str> {
    let metadata = &pod.metadata;
    if let Some((map, key)) = path.strip_suffix("']").and_then(|path| path.split_once("['")) {
        let map = if map == "metadata.labels" { &metadata.labels } else { &metadata.annotations };
        return Some(map.as_ref().and_then(|map| map.get(key)).map_or("", String::as_str));
    }
    match path {
        "metadata.name" => metadata.name.as_deref(),
        "metadata.namespace" => metadata.namespace.as_deref(),
        "metadata.uid" => metadata.uid.as_deref(),
        "spec.nodeName" => pod.spec.as_ref()?.node_name.as_deref(),
        "spec.serviceAccountName" => pod.spec.as_ref()?.service_account_name.as_deref(),
        "status.podIP" => pod.status.as_ref()?.pod_ip.as_deref(),
        "status.hostIP" => pod.status.as_ref()?.host_ip.as_deref(),
        _ => None,
    }
}
