//! What a reading costs in memory. Tenants write the objects, and a few bytes of JSON can become a large struct.

use futures::future::BoxFuture;

/// Is told of so many more bytes. It need never return, if that is too many.
pub type Meter = fn(usize) -> BoxFuture<'static, ()>;

/// As received, as a string, and in the settings that follow from it.
const BYTE: usize = 4;
/// A value in a list or map, or a variable that a string refers to.
const ITEM: usize = 96;
/// A map's first node, or any struct of Kubernetes but those in `LARGE_LISTS`.
const OBJECT: usize = 768;
const LARGE_OBJECT: usize = 4096;
const LARGE_LISTS: [&[u8]; 5] =
    [b"volumes", b"ontainers", b"ontainerStatuses", b"volumeClaimTemplates", b"items"];
/// Where serde_json gives up.
const DEEPEST: usize = 128;

/// An upper bound on what this JSON takes once it is parsed, found in one pass and without parsing it.
pub fn parsed_size(json: &[u8]) -> usize {
    let (mut size, mut bytes) = (json.len() * BYTE, json.iter().enumerate());
    // For each open bracket, what an object directly inside it costs.
    let (mut open, mut last_string) = (Vec::new(), [].as_slice());
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => {
                while let Some((end, byte)) = bytes.next() {
                    match byte {
                        b'\\' => drop(bytes.next()),
                        b'$' => size += ITEM,
                        b'"' => {
                            last_string = json.get(at..end).unwrap_or_default();
                            break;
                        }
                        _ => {}
                    }
                }
            }
            b'[' | b'{' if open.len() > DEEPEST => break,
            b'[' => {
                size += 2 * ITEM;
                let is_large = LARGE_LISTS.iter().any(|name| last_string.ends_with(name));
                open.push(Some(if is_large { LARGE_OBJECT } else { OBJECT }));
            }
            b'{' => {
                // `managedFields` is full of empty ones, which allocate nothing.
                let in_map = if json.get(at + 1) == Some(&b'}') { 0 } else { OBJECT };
                size += open.last().copied().flatten().unwrap_or(in_map);
                open.push(None);
            }
            b']' | b'}' => drop(open.pop()),
            b',' => size += ITEM,
            _ => {}
        }
    }
    size
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{
        Container, ContainerStatus, EnvVar, PersistentVolumeClaim, Volume, VolumeProjection,
    };

    use super::*;

    #[test]
    fn no_struct_is_larger_than_it_is_counted() {
        let large = [
            size_of::<Volume>(),
            size_of::<Container>(),
            size_of::<ContainerStatus>(),
            size_of::<PersistentVolumeClaim>(),
        ];
        assert!(large.iter().all(|size| *size <= LARGE_OBJECT), "{large:?}");
        assert!(size_of::<EnvVar>().max(size_of::<VolumeProjection>()) <= OBJECT);
    }

    #[test]
    fn brackets_count_only_outside_strings() {
        let structure = |json: &str| parsed_size(json.as_bytes()) - json.len() * BYTE;
        assert_eq!(structure(r#""{[,\"{""#), 0);
        assert_eq!(structure(r#"{"a":{}}"#), OBJECT);
        assert_eq!(structure(r#"{"env":[{},{}]}"#), 3 * OBJECT + 3 * ITEM);
        assert_eq!(structure(r#"{"initContainers":[{},{}]}"#), OBJECT + 2 * LARGE_OBJECT + 3 * ITEM);
    }
}
