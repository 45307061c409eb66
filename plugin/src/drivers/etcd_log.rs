//! What etcd, or one of its tools, wrote as it failed. No I/O.

use etcd_guard_shared::quorum::MemberId;
use serde::Deserialize;

/// The starts of lines that are not JSON, and yet tell why: Go's, the flag parser's and etcdutl's.
const PLAIN_ERRORS: [&str; 5] =
    ["panic: ", "flag provided but not defined", "invalid value", "invalid boolean value", "Error: "];

/// "Failed to open database" is not among them, since a wrong owner or mode gives that too.
const DAMAGE: [&str; 8] = [
    "invalid database",
    "checksum error",
    "crc mismatch",
    "file size too small",
    "freepages: failed",
    "failed to recover v3 backend",
    "wal: file not found",
    "cannot be repaired",
];

#[derive(Deserialize)]
struct Line {
    level: String,
    msg: String,
    error: Option<String>,
}

pub(crate) fn last_words(log: &str) -> Option<String> {
    let structured = |line| {
        let Line { level, msg, error } = serde_json::from_str(line).ok()?;
        // A bad setting is logged as a warning, and ends it all the same.
        let is_fatal = matches!(level.as_str(), "fatal" | "panic") || msg == "failed to verify flags";
        is_fatal.then(|| error.into_iter().fold(msg, |msg, error| format!("{msg}: {error}")))
    };
    // etcd 3.4 marks a fatal line with a C.
    let plain = |line: &str| {
        let words = line.split_once(" C | ").map(|(_, words)| words);
        words.or(PLAIN_ERRORS.iter().any(|start| line.starts_with(start)).then_some(line)).map(str::to_owned)
    };
    log.lines().rev().find_map(structured).or_else(|| log.lines().rev().find_map(plain))
}

pub(crate) fn shows_damage(words: &str) -> bool {
    DAMAGE.iter().any(|phrase| words.contains(phrase))
}

pub(crate) fn shows_full_disk(words: &str) -> bool {
    words.contains("no space left on device")
}

/// The writer's own cluster ID, if it has met a peer with another. Both sides log that, so it does not show which is astray.
pub(crate) fn own_id_in_mismatch(log: &str) -> Option<MemberId> {
    log.lines().rev().filter(|line| line.contains("cluster ID mismatch")).find_map(|line| {
        let (_, rest) = line.split_once(r#""local-member-cluster-id":""#).or(line.split_once(", local="))?;
        rest.split(['"', ')']).next()?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_is_found_before_a_stack_trace_or_the_usage() {
        let panic = r#"{"level":"panic","msg":"failed to open database","error":"invalid database"}"#;
        for (log, words, is_damage) in [
            (
                format!("{panic}\npanic: failed to open database\n\ngoroutine 1"),
                "failed to open database: invalid database",
                true,
            ),
            (
                panic.replace("invalid database", "permission denied"),
                "failed to open database: permission denied",
                false,
            ),
            (
                "flag provided but not defined: -x\nUsage:".to_owned(),
                "flag provided but not defined: -x",
                false,
            ),
            (
                "2030-01-01 00:00:00.0 C | etcdmain: walpb: crc mismatch".to_owned(),
                "etcdmain: walpb: crc mismatch",
                true,
            ),
        ] {
            assert_eq!((last_words(&log).unwrap().as_str(), shows_damage(words)), (words, is_damage));
        }
        assert_eq!(last_words(r#"{"level":"warn","msg":"slow fdatasync"}"#), None);
    }
}
