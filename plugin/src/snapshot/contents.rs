//! What comes back with a snapshot, apart from its keys.

use std::collections::{BTreeMap, BTreeSet};

use etcd_guard_shared::etcd::{AlarmKind, Version};
use prost::Message;

use super::bolt::Database;

#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub revision: u64,
    /// That of its last entry, which is what etcdutl adds a bump to. A compaction can leave it below `revision`.
    pub last_written: u64,
    /// `None` if authentication is off.
    pub users: Option<Vec<User>>,
    pub alarms: BTreeSet<AlarmKind>,
    /// Written from 3.6 on.
    pub storage_version: Option<Version>,
}

#[derive(Message)]
pub(crate) struct User {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(string, tag = "2")]
    pub password_hash: String,
    #[prost(string, repeated, tag = "3")]
    pub roles: Vec<String>,
}

#[derive(Message)]
struct Alarm {
    #[prost(uint32, tag = "2")]
    kind: u32,
}

impl Contents {
    /// `None` if it is damaged, or some other program's.
    pub(super) fn of(database: &Database) -> Option<Self> {
        let mut buckets: BTreeMap<_, _> = database.buckets()?.into_iter().collect();
        let last_written = revision(&database.last_key(buckets.remove(b"key".as_slice())?)?);
        let mut entries = |bucket: &str| {
            buckets.remove(bucket.as_bytes()).map_or(Some(Vec::new()), |root| database.entries(root))
        };
        let meta = entries("meta")?;
        let stored = meta.iter().find(|(key, _)| key == b"storageVersion");
        let storage_version = stored.and_then(|(_, value)| Version::parse(&String::from_utf8_lossy(value)));
        let compactions = meta.into_iter().filter(|(key, _)| key.ends_with(b"CompactRev"));
        let has_auth = entries("auth")?.contains(&(b"authEnabled".to_vec(), vec![1]));
        let users = entries("authUsers")?
            .into_iter()
            .map(|(_, user)| User::decode(&*user).ok())
            .collect::<Option<_>>()?;
        let alarms =
            entries("alarm")?.into_iter().filter_map(|(alarm, _)| match Alarm::decode(&*alarm).ok()?.kind {
                1 => Some(AlarmKind::NoSpace),
                2 => Some(AlarmKind::Corrupt),
                _ => None,
            });
        Some(Self {
            revision: compactions.map(|(_, value)| revision(&value)).fold(last_written.max(1), u64::max),
            last_written,
            users: has_auth.then_some(users),
            alarms: alarms.collect(),
            storage_version,
        })
    }
}

fn revision(key: &[u8]) -> u64 {
    key.first_chunk().copied().map_or(0, u64::from_be_bytes)
}
