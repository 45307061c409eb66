//! That Helm has begun to uninstall the etcd's release. It says so only in its own Secret, before it deletes anything.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Helm's deletes follow at once. One that failed must not leave the etcd open to the next slip.
const LIFETIME: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Uninstall {
    pub release: String,
    /// Where Helm keeps its record.
    pub namespace: String,
    pub user: String,
    pub since: Timestamp,
}

impl Uninstall {
    pub fn covers(&self, user: &str, now: Timestamp) -> bool {
        self.user == user && now.duration_since(self.since).abs() < LIFETIME
    }
}

#[cfg(test)]
mod tests {
    use super::super::record::decode;
    use super::*;

    #[test]
    fn version_1_covers_its_own_user_for_five_minutes() {
        let stored =
            r#"{"version":1,"release":"etcd","namespace":"db","user":"ops","since":"2030-01-01T00:00:00Z"}"#;
        let covers =
            |user, time: &str| decode::<Uninstall>(stored).unwrap().covers(user, time.parse().unwrap());
        assert!(covers("ops", "2030-01-01T00:04:59Z"));
        assert!(!covers("ops", "2030-01-01T00:05:00Z"));
        assert!(!covers("dev", "2030-01-01T00:00:01Z"));
    }
}
