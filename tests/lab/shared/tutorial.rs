//! The manual's tutorial, as printed.

use etcd_guard_tests::lab::Lab;
use etcd_guard_tests::prelude::*;

#[test]
fn each_step_does_what_the_tutorial_says() {
    let (lab, directory) = (Lab::shared("tutor"), tempfile::tempdir().expect("a directory"));
    let step = |heading| lab.follow("tutorial.md", heading, directory.path()).run();

    step("Make one").succeeds().says("has quorum, with 1 failure to spare");
    step("Write to it").succeeds().says("hello");
    eventually("the scale is judged in time", || step("Try to break it").contains(ONE_OF_THREE));
    step("Grow it, and shrink it").succeeds().says("etcd-4");
    let restored = step("Back it up, and go back");
    assert!(restored.succeeds().says("To undo it").stdout.trim_end().ends_with("hello"), "{restored:?}");
    step("Clear it away").succeeds().says("deleted");
}
