//! Operators and charts. Their controllers do not run here, so each test simulates their steps.

use etcd_guard_tests::loopback::{Authority, EtcdSet, Layout, Sandbox, owned_by};
use serde_json::{Value, json};

use crate::layouts::assert_understood;
use etcd_guard_tests::prelude::*;

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "finalizers": ["loopback.test/controller"]});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// The operator's layout: no owner reference, and one client URL for all members.
fn karmada(finish: fn(Layout) -> Layout) -> (EtcdSet, Value) {
    let (sandbox, authority) = (Sandbox::guarded(), Authority::new("karmada"));
    let spec = json!({"components": {"etcd": {"local": {"replicas": 3}}}});
    let owner = sandbox.create(object("operator.karmada.io/v1alpha1", "Karmada", "karmada", spec));
    let service = format!("karmada-etcd-client.{}.svc.cluster.local", sandbox.namespace);
    let layout = Layout::new(sandbox, "karmada-etcd", 3)
        .labelled(&json!({
            "app.kubernetes.io/name": "etcd",
            "app.kubernetes.io/instance": "karmada",
            "app.kubernetes.io/managed-by": "karmada-operator",
        }))
        .mutual_tls(&authority, &authority.peer(&["localhost".into(), service.clone()]), json!({}))
        .flag("advertise-client-urls", &format!("https://{service}:2379"));
    (finish(layout).start(), owner)
}

#[test]
fn karmada_is_left_in_agreement_after_a_scale() {
    let (etcd, owner) = karmada(|layout| layout);
    assert_understood(&etcd);
    etcd.assert_refused(
        "scale karmada-etcd --replicas 2 --yes",
        "restarts every Pod, and two members can spare neither",
    );

    etcd.plugin("scale karmada-etcd --replicas 1 --yes").succeeds().says("the operator restarts every Pod");

    assert_eq!(etcd.ctl.voters(), ["karmada-etcd-0"]);
    assert_eq!(etcd.api().refresh(&owner).unwrap()["spec"]["components"]["etcd"]["local"]["replicas"], 1);
}

#[test]
fn karmadas_defaults_are_warned_of_and_not_scaled() {
    let (etcd, _) = karmada(Layout::on_empty_dir);
    etcd.kubectl(r#"patch service karmada-etcd -p {"spec":{"publishNotReadyAddresses":false}}"#).succeeds();

    let status = Status::of(&etcd, 0);
    status.finding("ephemeral-storage");
    status.finding("hidden-peers");
    etcd.assert_refused("scale karmada-etcd --replicas 1 --yes", "emptyDir");
}

#[test]
fn karmadas_operator_may_delete_the_statefulset_once_the_karmada_is_being_deleted() {
    let (etcd, _) = karmada(|layout| layout);
    etcd.kubectl("delete sts/karmada-etcd").denied_with(LAST_MEMBER);

    etcd.kubectl("delete karmada karmada --wait=false").succeeds();

    etcd.kubectl("delete sts/karmada-etcd service/karmada-etcd").succeeds();
    eventually("the Pods are gone", || (0..3).all(|ordinal| etcd.pod(ordinal).is_null()));
}

/// With the launcher, the spec shows no etcd flag, and only `ETCDCTL_*` hints at the credentials.
fn kubermatic(sandbox: Sandbox, size: u8) -> (EtcdSet, Value) {
    let id = sandbox.namespace.strip_prefix("cluster-").unwrap().to_owned();
    let blocks = json!({"cidrBlocks": ["127.98.0.0/16"]});
    let spec = json!({
        "features": {"etcdLauncher": true},
        "componentsOverride": {"etcd": {"clusterSize": size}},
        "cloud": {"dc": "here", "providerName": "bringyourown"},
        "clusterNetwork": {"dnsDomain": "cluster.local", "proxyMode": "ipvs", "pods": blocks, "services": blocks},
        "exposeStrategy": "NodePort",
        "humanReadableName": id,
        "version": "1.34.0",
    });
    let owner = sandbox.api().create(&object("kubermatic.k8c.io/v1", "Cluster", &id, spec));
    let authority = Authority::new("root-ca");
    let client = authority.client("apiserver");
    let extra = json!({"client.crt": client.cert, "client.key": client.key});
    let layout = Layout::new(sandbox, "etcd", size)
        .labelled(&json!({"app": "etcd", "cluster": id}))
        .edit(|set| set["metadata"]["labels"] = Value::Null)
        .mutual_tls(&authority, &authority.server(&["localhost".into(), "127.0.0.1".into()]), extra)
        .env("ETCDCTL_CACERT", "/etc/etcd/tls/ca.crt")
        .env("ETCDCTL_CERT", "/etc/etcd/tls/client.crt")
        .env("ETCDCTL_KEY", "/etc/etcd/tls/client.key")
        .launched_by(&["/opt/bin/etcd-launcher", "run", "--cluster", &id]);
    (layout.start(), owner)
}

#[test]
fn kubermatic_may_drop_a_pod_before_its_member_even_under_strict_but_not_outrun_the_list() {
    let (etcd, _) = kubermatic(Sandbox::guarded_with(&["--strict"]), 3);
    assert_understood(&etcd);
    etcd.dry_run("scale sts/etcd --replicas 4").succeeds().never_says("cannot join");

    etcd.kubectl("scale sts/etcd --replicas 2").succeeds();
    eventually("the Pod is gone", || etcd.pod(2).is_null());
    etcd.ctl.wait_until_healthy(0..2);
    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE);
}

#[test]
fn kubermatic_is_scaled_through_its_cluster_and_followed() {
    let (etcd, owner) = kubermatic(Sandbox::guarded(), 4);
    let size =
        || etcd.api().refresh(&owner).unwrap()["spec"]["componentsOverride"]["etcd"]["clusterSize"].take();
    etcd.assert_refused("scale sts/etcd --replicas 2 --yes", "cannot have 2 members");

    let mut plugin = etcd.plugin_command("scale sts/etcd --replicas 3 --yes").spawn();
    eventually("the Cluster is edited", || plugin.has_ended() || size() == 3);
    assert!(!plugin.has_ended(), "{:?}", plugin.output());
    assert_eq!((etcd.replicas(), etcd.ctl.members().len()), (4, 4), "the rest is Kubermatic's to do");

    etcd.kubectl("scale sts/etcd --replicas 3").succeeds();
    etcd.ctl.remove(3);
    plugin.wait().succeeds();
}

#[test]
fn a_kubermatic_restore_may_delete_everything() {
    let (etcd, owner) = kubermatic(Sandbox::guarded(), 3);
    etcd.api().update(&owner, &json!({"spec": {"pause": true}}));
    etcd.kubectl("delete sts/etcd").denied_with(LAST_MEMBER);

    etcd.api()
        .update(&owner, &json!({"metadata": {"annotations": {"kubermatic.k8c.io/active-restore": "r"}}}));

    etcd.kubectl("delete sts/etcd").succeeds();
    etcd.kubectl("delete pvc -l app=etcd").succeeds();
}

#[test]
fn bitnami_members_join_by_themselves_and_are_scaled_through_helm() {
    let layout = Layout::of(3).configured_by_env().env("ETCD_ON_K8S", "yes").edit_container(|container| {
        let source = json!({"secretKeyRef": {"name": "etcd", "key": "etcd-root-password"}});
        container["env"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "ETCD_ROOT_PASSWORD", "valueFrom": source}));
    });
    layout.sandbox.secret("etcd", json!({"etcd-root-password": "sesame"}));
    let labels = json!({"app.kubernetes.io/name": "etcd", "app.kubernetes.io/component": "etcd"});
    let mut etcd = layout.labelled(&labels).start();
    etcd.ctl.require_password("sesame");

    assert_understood(&etcd);
    etcd.dry_run("scale sts/etcd --replicas 5").succeeds().never_says("cannot join");
    etcd.assert_refused("scale sts/etcd --replicas 5 --yes", "--reuse-values --set replicaCount=");
    etcd.dry_run("scale sts/etcd --replicas 1")
        .denied_with(ONE_OF_THREE)
        .says("--reuse-values --set replicaCount=")
        .says("only while the Pods are Ready");

    // Up to chart 10, each Pod takes its member with it.
    let script = json!({"preStop": {"exec": {"command": ["/opt/bitnami/scripts/etcd/prestop.sh"]}}});
    let layout = Layout::of(3).configured_by_env().env("ETCD_ON_K8S", "yes").labelled(&labels);
    let etcd = layout.edit_container(|container| container["lifecycle"] = script).start();
    etcd.dry_run("scale sts/etcd --replicas 1").succeeds();
    etcd.dry_run("scale sts/etcd --replicas 0").denied_with(LAST_MEMBER);
}

fn operated(api_version: &str, kind: &str, spec: Value, finish: fn(Layout) -> Layout) -> (EtcdSet, Value) {
    let layout = finish(Layout::of(3));
    let owner = layout.sandbox.create(object(api_version, kind, "etcd", spec));
    (layout.edit(|set| set["metadata"]["ownerReferences"] = owned_by(&owner)).start(), owner)
}

fn druid() -> (EtcdSet, Value) {
    operated("druid.gardener.cloud/v1alpha1", "Etcd", json!({"replicas": 3}), |layout| {
        let labels =
            json!({"app.kubernetes.io/managed-by": "etcd-druid", "app.kubernetes.io/part-of": "etcd"});
        layout.labelled(&labels).launched_by(&["/etcd-wrapper", "start-etcd"])
    })
}

#[test]
fn druid_may_recreate_its_statefulset_and_hibernate() {
    let (etcd, owner) = druid();
    assert_understood(&etcd);
    etcd.assert_refused("scale sts/etcd --replicas 1 --yes", "spec.replicas");
    etcd.dry_run("delete sts/etcd --cascade=orphan").succeeds();
    etcd.kubectl("scale sts/etcd --replicas 0").denied_with(LAST_MEMBER);

    etcd.api().update(&owner, &json!({"spec": {"replicas": 0}}));

    etcd.kubectl("scale sts/etcd --replicas 0").succeeds();
    eventually("the Pods are gone", || (0..3).all(|ordinal| etcd.pod(ordinal).is_null()));
}

#[test]
fn an_override_and_an_opt_out_outlast_an_operator_that_rewrites_its_statefulset() {
    let (etcd, owner) = druid();
    etcd.plugin("allow sts/etcd").succeeds();
    etcd.kubectl("annotate sts/etcd etcd-guard.io/allow-until-").succeeds();
    etcd.dry_run("scale sts/etcd --replicas 1").succeeds();
    etcd.plugin("allow sts/etcd --for 0").succeeds();
    etcd.dry_run("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE);

    etcd.api().update(&owner, &json!({"metadata": {"labels": {"etcd-guard.io/guard": "false"}}}));
    etcd.dry_run("scale sts/etcd --replicas 1").succeeds();
}

#[test]
fn druids_recovery_from_lost_quorum_passes() {
    let (etcd, owner) = druid();
    etcd.crash(1);
    etcd.crash(2);

    let suspended = json!({"druid.gardener.cloud/suspend-etcd-spec-reconcile": ""});
    etcd.api().update(&owner, &json!({"metadata": {"annotations": suspended}}));

    for step in ["scale sts/etcd --replicas 0", "delete pvc --all", "scale sts/etcd --replicas 1"] {
        etcd.kubectl(step).succeeds();
    }
}

#[test]
fn under_the_etcd_io_operator_the_plugin_touches_no_member_and_the_operators_own_shrink_passes() {
    let (etcd, _) = operated("operator.etcd.io/v1alpha1", "EtcdCluster", json!({"size": 3}), |layout| layout);
    assert_understood(&etcd);
    etcd.assert_refused("replace sts/etcd etcd-1 --yes --delete-data", "operator");
    etcd.plugin("scale sts/etcd --replicas 5 --dry-run").succeeds().says("spec.size");

    etcd.ctl.remove(2);
    etcd.kubectl("scale sts/etcd --replicas 2").succeeds().never_says("Warning");
}

#[test]
fn an_operator_may_tear_down_what_its_deleted_object_owns() {
    let (etcd, _) =
        operated("etcd.aenix.io/v1alpha1", "EtcdCluster", json!({"replicas": 3}), |layout| layout);
    assert_understood(&etcd);

    etcd.kubectl("delete etcdclusters.etcd.aenix.io etcd --wait=false").succeeds();

    etcd.kubectl("delete pod,pvc,sts --all --wait=false").succeeds();
}

#[test]
fn no_command_changes_the_members_under_a_controller_that_we_do_not_know() {
    let sandbox = Sandbox::guarded();
    let owner =
        sandbox.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "operator"}}));
    let etcd = Layout::new(sandbox, "etcd", 3)
        .edit(|set| set["metadata"]["ownerReferences"] = owned_by(&owner))
        .start();

    etcd.assert_refused("scale sts/etcd --replicas 1 --yes", "controls its StatefulSet");
    etcd.assert_refused(
        "replace sts/etcd etcd-1 --yes --delete-data",
        "has a controller that we do not know",
    );
    etcd.ctl.remove(1);
    etcd.plugin("repair --yes --delete-data --grace 0s").succeeds();
    assert_eq!(etcd.ctl.voters(), ["etcd-0", "etcd-2"]);
}

#[test]
fn an_operator_that_has_its_own_restore_is_left_to_it() {
    let directory = tempfile::tempdir().unwrap();
    let restore = |etcd: &EtcdSet| {
        let run = |line| etcd.plugin_command(line).within(directory.path()).run();
        run("snapshot save sts/etcd my.db --overwrite").succeeds();
        run("restore sts/etcd my.db --delete-data --yes")
    };
    let (etcd, _) = druid();
    restore(&etcd).exits(3).says(&format!("kubectl -n {} scale sts etcd --replicas 0", etcd.namespace));
    let (etcd, _) = kubermatic(Sandbox::guarded(), 3);
    restore(&etcd).exits(3).says(&format!("In namespace {}, create an EtcdRestore", etcd.namespace));
    assert_eq!(etcd.replicas(), 3);
}
