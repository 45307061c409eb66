//! Both programs on each layout in `tests/layouts`, with no flag that describes it.

use etcd_guard_tests::lab::Lab;
use etcd_guard_tests::members::Members;
use etcd_guard_tests::prelude::*;

use self::Growth::{IsRefused, Works};

/// What comes of growing from two members back to three.
#[derive(Clone, Copy)]
enum Growth {
    Works,
    IsRefused(&'static str),
}

macro_rules! layouts {
    ($($test:ident: $set:literal, $denial:expr, $growth:expr;)*) => {$(
        #[test]
        fn $test() {
            shrinks_and_grows(&stringify!($test).replace('_', "-"), $set, $denial, $growth);
        }
    )*};
}

// The StatefulSet; why a scale to 1 is denied; growth. `plain` is the subject of every other test.
layouts! {
    config_file: "etcd-main", ONE_OF_THREE, IsRefused(CONFIG_FILE);
    emptydir: "etcd", ONE_OF_THREE, IsRefused(ON_EMPTY_DIR);
    env_password: "demo-etcd", ONE_OF_THREE, Works;
    etcd_docs: "etcd", ONE_OF_THREE, Works;
    kamaji: "kamaji-etcd", ONE_OF_THREE, IsRefused("Service kamaji-etcd hides Pods that are not Ready");
    karmada_helm: "etcd", ONE_OF_THREE, Works;
    karmada_operator: "karmada-etcd", ONE_OF_THREE, Works;
    kubermatic: "etcd", ONE_OF_THREE, Works;
    operator_envfrom: "store", ONE_OF_THREE, Works;
    script: "etcd", ONE_OF_THREE, IsRefused(SHELL_SCRIPT);
}

fn shrinks_and_grows(layout: &str, set: &str, denial: &str, growth: Growth) {
    let lab = Lab::shared(layout);
    lab.layout(layout).run().succeeds();
    let etcdctl = |line: &str| lab.layout(layout).arg("--").line(line).run_until_ok();
    let stored = || lab.get(&format!("statefulsets/{set}"));
    let template = || ["template", "updateStrategy"].map(|field| stored()["spec"][field].take());
    let generation = || stored()["metadata"]["generation"].take();
    let original = template();

    Status::once_healthy(lab.plugin_command("status"), 3);
    lab.kubectl(&format!("scale sts/{set} --replicas 1"))
        .denied_with(&format!("etcd {layout}/{set} {denial}"))
        .never_says(BLIND);

    lab.plugin(&format!("scale sts/{set} --replicas 2 --yes")).succeeds();
    let shrunk = (Members::through(etcdctl), generation());
    assert!(shrunk.0.are_voters(2), "{shrunk:?}");
    assert_eq!(stored()["spec"]["replicas"], 2);

    let grown = lab.plugin(&format!("scale sts/{set} --replicas 3 --yes --delete-data"));
    let members = Members::through(etcdctl);
    match growth {
        Works => {
            grown.succeeds();
            assert!(members.are_voters(3), "{members:?}");
            Status::once_healthy(lab.plugin_command("status"), 3);
        }
        IsRefused(reason) => {
            grown.exits(3).says(reason);
            assert_eq!((members, generation()), shrunk, "a refusal changed something");
        }
    }
    assert_eq!(template(), original);
    assert_eq!(etcdctl("get layout --print-value-only").stdout.trim(), layout);
}
