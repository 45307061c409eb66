//! Both programs on each layout in `tests/layouts`, with no flag that describes it.

use etcd_guard_tests::lab::Lab;
use etcd_guard_tests::members::Members;
use etcd_guard_tests::prelude::*;
use serde_json::json;

use self::Joining::{IsRefused, Works};

/// What comes of growing from two members back to three, and of replacing the first.
#[derive(Clone, Copy)]
enum Joining {
    Works,
    IsRefused(&'static str),
}

macro_rules! layouts {
    ($($test:ident: $set:literal, $joining:expr;)*) => {$(
        #[test]
        fn $test() {
            shrinks_and_joins(&stringify!($test).replace('_', "-"), $set, $joining);
        }
    )*};
}

// With the name of the StatefulSet. `plain` is the subject of every other test.
layouts! {
    bare_name: "etcd", Works;
    config_file: "etcd-main", Works;
    emptydir: "etcd", IsRefused(ON_EMPTY_DIR);
    env_password: "demo-etcd", Works;
    etcd_docs: "etcd", Works;
    host_path: "etcd", Works;
    kamaji: "kamaji-etcd", Works;
    karmada_helm: "etcd", Works;
    karmada_operator: "karmada-etcd", Works;
    kubermatic: "etcd", Works;
    operator_envfrom: "store", Works;
    restricted: "etcd", Works;
    script: "etcd", Works;
}

const FLAGS: &str = "--yes --delete-data --wipe-image lab.test/pause:1";

fn shrinks_and_joins(layout: &str, set: &str, joining: Joining) {
    let lab = Lab::shared(layout);
    lab.layout(layout).run().succeeds();
    let etcdctl = |line: &str| lab.layout(layout).arg("--").line(line).run_until_ok();
    let stored = || lab.get(&format!("statefulsets/{set}"));
    let generation = || stored()["metadata"]["generation"].take();
    let original = lab.definition_of(set);

    Status::once_healthy(lab.plugin_command("status"), 3);
    lab.kubectl(&format!("scale sts/{set} --replicas 1"))
        .denied_with(&format!("etcd {layout}/{set} {ONE_OF_THREE}"))
        .never_says(BLIND);

    let founders = Members::through(etcdctl);
    let middle = || {
        lab.get(&format!("pods/{}", founders[1].name))["status"]["containerStatuses"]
            .as_array()
            .map(|all| Vec::from_iter(all.iter().map(|it| it["containerID"].clone())))
    };
    let bystander = middle();
    lab.plugin(&format!("scale sts/{set} --replicas 2 --yes")).succeeds();
    let shrunk = (Members::through(etcdctl), generation());
    assert!(shrunk.0.are_voters(2), "{shrunk:?}");
    assert_eq!(stored()["spec"]["replicas"], 2);

    let commands =
        [format!("scale sts/{set} --replicas 3"), format!("replace sts/{set} {}", founders[0].name)];
    let outputs = commands.map(|line| lab.plugin(&format!("{line} {FLAGS}")));
    match joining {
        Works => {
            outputs.iter().for_each(|output| _ = output.succeeds());
            let members = Members::through(etcdctl);
            let urls = |members: &Members| Vec::from_iter(members.iter().map(|it| it.peer_urls.clone()));
            assert!(members.are_voters(3) && members[0].id != founders[0].id, "{members:?}");
            assert_eq!(urls(&members), urls(&founders));
            Status::once_healthy(lab.plugin_command("status"), 3);
        }
        IsRefused(reason) => {
            outputs.iter().for_each(|output| _ = output.exits(3).says(reason));
            assert_eq!((Members::through(etcdctl), generation()), shrunk, "a refusal changed something");
        }
    }
    assert_eq!((lab.definition_of(set), middle()), (original, bystander));
    lab.assert_nothing_of_ours_is_left();
    assert_eq!(etcdctl("get layout --print-value-only").stdout.trim(), layout);
}

/// A port-forward dials loopback, and so cannot reach it.
#[test]
fn a_member_that_listens_on_its_pod_ip_alone_is_read() {
    let lab = Lab::shared("pod-ip");
    let container = json!({
        "name": "etcd",
        "image": "lab.test/etcd:3.5.16-bare",
        "env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "command": ["etcd", "--name=etcd-0", "--listen-client-urls=http://$(IP):2379", "--advertise-client-urls=http://$(IP):2379"],
    });
    let mut set = idle_set("etcd", &container);
    set["spec"]["replicas"] = 1.into();
    lab.create(set);
    Status::once_healthy(lab.plugin_command("status"), 1);
}
