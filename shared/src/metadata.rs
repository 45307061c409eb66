//! Short ways to read an object's metadata.

use jiff::Timestamp;
use kube::api::ObjectMeta;

pub(crate) fn label<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.labels.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn annotation<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn is_deleting(object: &ObjectMeta) -> bool {
    object.deletion_timestamp.is_some()
}

pub(crate) fn created(object: &ObjectMeta) -> Option<Timestamp> {
    object.creation_timestamp.as_ref().map(|time| time.0)
}
