//! Shows the webhook at work on a machine that cannot run the lab.

use etcd_guard_tests::command::Output;
use etcd_guard_tests::loopback::EtcdSet;

fn main() {
    eprintln!("Starting an API server, the webhook and a 3-member etcd on loopback addresses...");
    let etcd = EtcdSet::of(3);

    show("kubectl etcd status", &etcd.plugin("status")).succeeds();

    let scale = "scale sts/etcd --replicas 1";
    show(&format!("kubectl {scale}"), &etcd.kubectl(scale)).denied_with("would lose quorum");

    let safe_scale = format!("{scale} --yes");
    show(&format!("kubectl etcd {safe_scale}"), &etcd.plugin(&safe_scale)).succeeds();
    show("etcdctl member list", &etcd.ctl.run("member list"));
}

fn show<'a>(command: &str, output: &'a Output) -> &'a Output {
    print!("\n$ {command}\n{}{}", output.stdout, output.stderr);
    output
}
