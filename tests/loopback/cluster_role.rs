//! The ClusterRoles in `deploy/` are enough for a user who has nothing else.

use etcd_guard_tests::command::{Command, Output, repository};
use etcd_guard_tests::loopback::{EtcdSet, Sandbox};

use etcd_guard_tests::loopback::cluster_api::Workload;
use etcd_guard_tests::prelude::*;

const FULL: &str = "kubectl-etcd";
const STATUS: &str = "kubectl-etcd-status";

const CLUSTER_WIDE: &str = "clusterrolebinding";
const IN_NAMESPACE: &str = "rolebinding";

struct User<'a> {
    name: String,
    sandbox: &'a Sandbox,
}

impl<'a> User<'a> {
    fn with(sandbox: &'a Sandbox, role: &str, binding: &str) -> Self {
        let name = format!("{}-{role}", sandbox.namespace);
        let apply = sandbox.kubectl_command("apply --server-side -f").arg(repository().join("deploy"));
        // Another test may be creating them too.
        eventually("the roles exist", || apply.clone().run());
        sandbox.kubectl(&format!("create {binding} {name} --clusterrole {role} --user {name}")).succeeds();
        eventually("the role is in force", || sandbox.kubectl(&format!("auth can-i list pods --as {name}")));
        Self { name, sandbox }
    }

    fn command(&self, line: &str) -> Command {
        self.sandbox.plugin_command(line).args(["--as", &self.name])
    }

    #[track_caller]
    fn plugin(&self, line: &str) -> Output {
        self.command(line).run()
    }

    /// For a command that cannot finish here: it must get as far as `reached`.
    #[track_caller]
    fn gets_as_far_as(&self, line: &str, reached: impl Fn() -> bool) {
        let mut plugin = self.command(line).spawn();
        eventually("the plugin has made its change", || plugin.has_ended() || reached());
        assert!(reached(), "{:?}", plugin.output());
    }

    /// Some reads are optional, so success alone would not show that a permission is missing.
    #[track_caller]
    fn sees_what_an_administrator_sees(&self, voters: u8) {
        let codes = |status: Status| Vec::from_iter(status.findings.into_iter().map(|finding| finding.code));
        let seen = Status::from(self.plugin("status -o json").succeeds());
        seen.counts(voters, voters);
        assert_eq!(codes(seen), codes(Status::of(self.sandbox, 0)));
    }
}

#[test]
fn the_roles_are_enough_for_a_statefulset() {
    let etcd = EtcdSet::of(2);
    the_status_role_sees_everything_and_changes_nothing(&etcd);
    the_first_releases_role_is_told_what_it_lacks(&etcd);
    the_full_role_changes_members(&etcd);
    the_full_role_creates_an_etcd();
}

fn the_status_role_sees_everything_and_changes_nothing(etcd: &EtcdSet) {
    let user = User::with(etcd, STATUS, CLUSTER_WIDE);
    let before = etcd.snapshot();

    user.sees_what_an_administrator_sees(2);
    user.plugin("endpoints").succeeds().says(":2379");
    user.plugin("scale sts/etcd --replicas 1 --yes").exits(1).says("you may not").says("patch statefulsets");

    assert_eq!(etcd.snapshot(), before);
}

fn the_first_releases_role_is_told_what_it_lacks(etcd: &EtcdSet) {
    for (role, rule) in [
        (
            "old",
            "--verb get,list,patch,delete --resource statefulsets,pods,persistentvolumeclaims,configmaps,secrets",
        ),
        ("old-ledger", "--verb get,create,update --resource leases,pods/portforward"),
        ("old-reads", "--verb get --resource services,namespaces"),
    ] {
        etcd.kubectl(&format!("create role {role} {rule}")).succeeds();
        etcd.kubectl(&format!("create rolebinding {role} --role {role} --user old")).succeeds();
    }
    etcd.plugin_command("status --as old").run_until_ok();
    let before = etcd.snapshot();

    let refusal = etcd.plugin("replace sts/etcd etcd-1 --yes --delete-data --as old");
    refusal
        .exits(1)
        .says("you may not create persistentvolumeclaims")
        .says("create pods")
        .says("Nothing was changed");
    assert_eq!(etcd.snapshot(), before);
}

fn the_full_role_changes_members(etcd: &EtcdSet) {
    let user = User::with(etcd, FULL, IN_NAMESPACE);

    user.plugin("list").succeeds().says("sts/etcd");
    user.plugin("scale sts/etcd --replicas 3 --yes").succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(3));

    user.plugin("move-leader sts/etcd etcd-0").succeeds();
    assert_eq!(etcd.ctl.leader(), 0);

    let old_id = etcd.ctl.member(1).id;
    etcd.wipe(1);
    etcd.revive(1);
    eventually("status names the fault", || user.plugin("status -o json").contains("lost-data"));
    user.plugin("repair --yes --delete-data --grace 0s").succeeds();
    assert_ne!(etcd.ctl.member(1).id, old_id);

    user.plugin("remove sts/etcd etcd-2 --yes").succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(2));

    user.plugin("allow sts/etcd").succeeds();
    etcd.dry_run("scale sts/etcd --replicas 0").succeeds();
}

fn the_full_role_creates_an_etcd() {
    let sandbox = Sandbox::guarded();
    let user = User::with(&sandbox, FULL, IN_NAMESPACE);

    user.gets_as_far_as("create fresh --image loopback.test/etcd:idle --yes", || {
        sandbox.find("statefulsets/fresh").is_some()
    });
}

#[test]
fn the_roles_are_enough_for_cluster_api() {
    let workload = Workload::etcdadm(3);
    User::with(&workload.hosts, STATUS, CLUSTER_WIDE).sees_what_an_administrator_sees(3);
    let user = User::with(&workload.hosts, FULL, CLUSTER_WIDE);
    user.plugin("remove cluster/workload machine-2 --yes").succeeds();
    assert_eq!((workload.hosts.ctl.members().len(), workload.is_deleting(2)), (2, true));

    let workload = Workload::kubeadm(1);
    User::with(&workload.hosts, STATUS, CLUSTER_WIDE).sees_what_an_administrator_sees(1);
    let user = User::with(&workload.hosts, FULL, CLUSTER_WIDE);
    user.plugin("allow cluster/workload").succeeds();
    user.gets_as_far_as("scale cluster/workload --replicas 3 --yes", || workload.replicas() == 3);
}
