//! `ctl`, with the etcdctl on this machine. The lab runs the one in a Pod.

use etcd_guard_tests::command::Signal;
use etcd_guard_tests::loopback::{Authority, Layout};
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn etcdctl_gets_a_certificate_and_a_password_that_show_nowhere() {
    let (layout, authority) = (Layout::of(2).with_root_password("sesame"), Authority::new("etcd"));
    let mut etcd = layout.mutual_tls(&authority, &authority.peer(&["localhost".into()]), json!({})).start();
    etcd.ctl.require_password("sesame");
    let directory = tempfile::tempdir().unwrap();
    let ctl = |line: &str| etcd.plugin_command("ctl").line(line).env("TMPDIR", directory.path());

    ctl("-- put greeting").stdin("hello").run().succeeds();
    assert_eq!(etcd.ctl.run("get greeting --print-value-only").stdout, "hello\n");
    assert_eq!(ctl("-- get greeting --print-value-only").run().succeeds().stdout, "hello\n");
    assert!(etcd.event("CommandRun", "StatefulSet").ends_with("ran: kubectl etcd ctl -- put"));
    for _ in 0..2 {
        ctl("-- put again x").run().succeeds().never_says("No Event");
    }
    // An hour may have begun meanwhile.
    assert!(etcd.list("events?fieldSelector=reason%3DCommandRun").len() < 3);
    assert_eq!(ctl("-- get").run().code, etcd.ctl.on(0, "get").fails().code);

    let ids = |line| {
        let answers = ctl(line).line("endpoint status -w json").run().succeeds().json();
        Vec::from_iter(
            answers
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["Status"]["header"]["member_id"].as_u64().unwrap()),
        )
    };
    assert_eq!(ids("--member etcd-1 --"), [etcd.ctl.member(1).id]);
    assert_eq!(ids("-- --cluster=true").len(), 2);

    let mut watch = ctl("-- watch greeting --rev 1").spawn();
    watch.wait_until_it_says("hello");
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", watch.id())).unwrap();
    assert_eq!(
        std::fs::read_to_string(format!("/proc/{}/cmdline", children.trim())).unwrap(),
        "etcdctl\0watch\0greeting\0--rev\x001\0"
    );
    let files =
        || etcd.paste(&format!("find {} -mindepth 1 -printf '%y '", directory.path().display())).stdout;
    assert_eq!(files(), "d s ", "a directory with a socket, and no file");
    watch.signal(Signal::Terminate);
    watch.wait().exits(130);
    assert_eq!(files(), "");

    let members = etcd.members();
    for line in [
        "member add x --peer-urls http://127.0.0.1:1",
        &format!("mem rem {}", members[1].hex_id()),
        "member promote ff",
    ] {
        ctl("--").line(line).run().exits(3).says("To do that safely: kubectl etcd");
    }
    assert_eq!(etcd.members(), members);
}
