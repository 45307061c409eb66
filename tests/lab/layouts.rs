//! Both programs on each layout in `tests/layouts`, with no flag that describes it.

use crate::harness::lab::{BLIND, Lab, reports_healthy};
use crate::harness::members::Members;

/// What comes of growing from two members back to three.
#[derive(Clone, Copy, PartialEq)]
enum Growth {
    Works,
    WorksOrIsRefused,
    IsRefused,
}

macro_rules! layouts {
    ($($test:ident: $set:literal, $growth:ident;)*) => {$(
        #[test]
        fn $test() {
            shrinks_and_grows(&stringify!($test).replace('_', "-"), $set, Growth::$growth);
        }
    )*};
}

// `plain` is the subject of every other test.
layouts! {
    config_file: "etcd-main", WorksOrIsRefused;
    emptydir: "etcd", IsRefused;
    env_password: "demo-etcd", Works;
    etcd_docs: "etcd", WorksOrIsRefused;
    kamaji: "kamaji-etcd", IsRefused;
    karmada_helm: "etcd", Works;
    karmada_operator: "karmada-etcd", Works;
    kubermatic: "etcd", Works;
    operator_envfrom: "store", WorksOrIsRefused;
    script: "etcd", WorksOrIsRefused;
}

fn shrinks_and_grows(layout: &str, set: &str, growth: Growth) {
    let lab = Lab::enter(layout);
    lab.layout(layout).run().succeeds();
    let etcdctl = || lab.layout(layout).arg("--");
    let read = |path: &str| {
        lab.kubectl(&format!("get sts/{set} -o jsonpath={path}")).run().succeeds().stdout.clone()
    };
    let template = || read("{.spec.template}{.spec.updateStrategy}");
    let original = template();

    reports_healthy(lab.plugin("status"), 3);
    lab.kubectl(&format!("scale sts/{set} --replicas 1"))
        .run()
        .denied_with(&format!("etcd {layout}/{set} would "))
        .says("1 of 3")
        .never_says(BLIND);

    lab.plugin(&format!("scale sts/{set} --replicas 2 --yes")).run().succeeds();
    let (two, generation) = (Members::through(etcdctl()), read("{.metadata.generation}"));
    assert!(two.are_voters(2), "{two:?}");
    assert_eq!(read("{.spec.replicas}"), "2");

    let grown = lab.plugin(&format!("scale sts/{set} --replicas 3 --yes --delete-data")).run();
    let members = Members::through(etcdctl());
    if growth == Growth::Works || (growth == Growth::WorksOrIsRefused && grown.ok()) {
        grown.succeeds();
        assert!(members.are_voters(3), "{members:?}");
        reports_healthy(lab.plugin("status"), 3);
    } else {
        grown.exits(3);
        assert_eq!(
            (members, read("{.metadata.generation}")),
            (two, generation),
            "a refusal changed something"
        );
    }
    assert_eq!(template(), original);
    assert_eq!(etcdctl().line("get layout --print-value-only").run().succeeds().stdout.trim(), layout);
}
