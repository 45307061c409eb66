//! The story that `make demo` tells. It fails if any step ends otherwise than it says.

use std::path::Path;
use std::time::Duration;

use etcd_guard_tests::command::{Command, Output};
use etcd_guard_tests::loopback::EtcdSet;
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;

fn main() {
    tell(
        "Starting an API server, the webhook and three etcd members on loopback. Only the kubelet is simulated.",
        15,
    );
    let (etcd, directory) = (EtcdSet::of(3), tempfile::tempdir().expect("a directory"));
    let plugin =
        |line: &str| show(&format!("kubectl etcd {line}"), etcd.plugin_command(line), directory.path());
    plugin("status").succeeds();

    let client = Monitor::start(&etcd);
    tell(
        "A client now writes to each member in turn. Scaling to 1 would destroy quorum, so the webhook denies it.",
        1,
    );
    let scale = "scale sts/etcd --replicas 1";
    let denial = etcd.kubectl(scale);
    print!("$ kubectl {scale}\n{}", denial.denied_with("would lose quorum").stderr);

    tell("The plugin grows it by one learner at a time, and restarts no member.", 15);
    plugin("scale sts/etcd --replicas 5 --yes").succeeds();
    assert!(etcd.members().are_voters(5));

    tell("It also shrinks it safely.", 10);
    plugin("scale sts/etcd --replicas 3 --yes --delete-data").succeeds();
    assert!(etcd.members().are_voters(3));
    client.assert_no_harm();
    let stored = keys(&etcd, 0);

    tell("Now two of the three volumes are lost. No webhook can prevent that.", 10);
    [1, 2].into_iter().for_each(|ordinal| etcd.lose_pvc(ordinal));
    [1, 2].into_iter().for_each(|ordinal| etcd.revive(ordinal));
    eventually("status names the way back", || etcd.plugin("status").contains("kubectl etcd recover"));
    plugin("status").exits(5);

    tell("The plugin saves the survivor's data to a file, and builds three members from that.", 20);
    plugin("recover sts/etcd --delete-data --yes").succeeds();
    etcd.wait_until_whole();
    plugin("status").succeeds();
    assert_eq!([0, 1, 2].map(|ordinal| keys(&etcd, ordinal)), [&stored; 3].map(Vec::clone));
    println!("\n# etcdctl finds all {} of the client's keys on each member.", stored.len());
}

fn tell(what: &str, seconds: u8) {
    println!("\n# {what}\n# (about {seconds} s)");
}

/// Prints what the command does as it goes.
fn show(typed: &str, command: Command, directory: &Path) -> Output {
    println!("$ {typed}");
    let in_one_stream = command.within(directory).through(["sh", "-c", r#"exec "$@" 2>&1"#, "sh"]);
    let (mut running, mut shown) = (in_one_stream.spawn(), 0);
    loop {
        let (has_ended, output) = (running.has_ended(), running.output());
        let lines = output.stdout.rfind('\n').map_or(0, |end| end + 1);
        print!("{}", &output.stdout[std::mem::replace(&mut shown, lines)..lines]);
        if has_ended {
            return output;
        }
        assert!(output.took < Duration::from_secs(180), "out of time: {output:?}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn keys(etcd: &EtcdSet, ordinal: u8) -> Vec<String> {
    let listed = etcd.ctl.command(ordinal, "get --prefix --keys-only monitor/").run_until_ok();
    listed.stdout.split_whitespace().map(str::to_owned).collect()
}
