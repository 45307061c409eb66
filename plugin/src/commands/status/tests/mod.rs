//! Reports on made-up facts, as the user sees them.

use insta::assert_snapshot;

use super::render::text;
use crate::diagnosis::{Report, State};
use crate::terminal::format::Format;

#[track_caller]
fn shown(line: &str, format: Option<Format>, exit_code: u8) -> String {
    let report = Report::of(&State::of(line));
    assert_eq!(report.summary.condition.exit_code(), exit_code);
    anstream::adapter::strip_str(&text(&report, format, usize::MAX)).to_string()
}

#[test]
fn healthy() {
    assert_snapshot!(shown("up up up", None, 0));
}

#[test]
fn wide() {
    assert_snapshot!(shown("up", Some(Format::Wide), 0));
}

#[test]
fn degraded() {
    assert_snapshot!(shown("up refuses+crashing up up hangs+node-down=600", None, 4));
}

#[test]
fn sixty_columns() {
    let report = Report::of(&State::of("up refuses+crashing up"));
    let shown = anstream::adapter::strip_str(&text(&report, None, 60)).to_string();
    assert!(shown.lines().all(|line| line.chars().count() <= 60 || line.contains("  kubectl ")), "{shown}");
    assert_snapshot!(shown);
}

#[test]
fn a_full_database_is_the_headline() {
    assert!(shown("up+size=102+quota=100", None, 4).starts_with("etcd db/etcd refuses writes"));
}

#[test]
fn only_a_ready_host_shows_that_it_may_be_serving() {
    assert!(shown("hangs", None, 1).contains("may be serving"));
    assert!(shown("unprobed+pending+pvc=unbound", None, 1).contains("most likely not serving"));
}

#[test]
fn without_quorum() {
    assert_snapshot!(shown("no-leader refuses+crashing refuses+crashing", None, 5));
}

#[test]
fn blind() {
    assert_snapshot!(shown("hangs", None, 1));
}

#[test]
fn stopped_containers_prove_lost_quorum_even_when_blind() {
    assert!(shown("hangs+crashing", None, 5).contains("Quorum is lost"));
}

#[test]
fn knowing_no_member_is_not_lost_quorum() {
    assert!(shown("unprobed+pending+pvc=unbound", None, 1).contains("cannot be read"));
}

#[test]
fn json() {
    assert_snapshot!(serde_json::to_string_pretty(&Report::of(&State::of("up+pvc=deleting"))).unwrap());
}
