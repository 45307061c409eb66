//! `make demo`, which checks each of its own steps.

use std::time::Duration;

use etcd_guard_tests::command::Command;

#[test]
fn the_demo_tells_its_whole_story() {
    let demo = Command::new(env!("CARGO_BIN_EXE_demo")).deadline(Duration::from_secs(600)).run();
    demo.succeeds().says("would lose quorum").says("It went on from etcd-0").says("keys on each member");
}
