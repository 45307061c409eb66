//! Settings and credentials are found with no flags, however the StatefulSet gives them.

use etcd_guard_tests::loopback::{Authority, EtcdSet, Layout};
use etcd_guard_tests::prelude::*;
use serde_json::{Map, Value, json};

/// Both programs read this three-member etcd live.
#[track_caller]
pub fn assert_understood(etcd: &EtcdSet) {
    Status::of(etcd, 0).counts(3, 3);
    etcd.kubectl(&format!("scale sts/{} --replicas 1", etcd.name))
        .denied_with(ONE_OF_THREE)
        .never_says(BLIND);
}

#[track_caller]
fn assert_shrinks(etcd: &EtcdSet) {
    assert_understood(etcd);
    etcd.plugin("scale sts/etcd --replicas 2 --yes").succeeds();
    assert_eq!(etcd.ctl.members().len(), 2);
}

#[track_caller]
fn assert_shrinks_and_grows(etcd: &EtcdSet) {
    let spec = etcd.spec();
    assert_shrinks(etcd);
    etcd.plugin("scale sts/etcd --replicas 3 --yes --delete-data").succeeds();
    assert_eq!((etcd.ctl.voters().len(), etcd.spec()), (3, spec));
}

#[test]
fn split_flags_in_args_behind_a_sidecar() {
    let mut layout = Layout::of(3);
    let args: Vec<_> =
        layout.take_flags().into_iter().flat_map(|(name, value)| [format!("-{name}"), value]).collect();
    let layout = layout.edit_container(|container| {
        container["name"] = "store".into();
        container["command"] = json!(["/usr/local/bin/etcd"]);
        container["args"] = args.into();
    });
    let sidecar = json!({"name": "metrics", "image": "loopback.test/exporter:1"});
    let layout = layout
        .edit(|set| set["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().insert(0, sidecar));
    assert_shrinks_and_grows(&layout.start());
}

#[test]
fn variables_only_with_a_root_password_in_a_projected_secret() {
    let layout = Layout::of(3).configured_by_env().env("ETCD_ROOT_PASSWORD_FILE", "/opt/secrets/password");
    layout.sandbox.secret("root", json!({"password": "sesame"}));
    let volume = json!({"name": "secrets", "projected": {"sources": [{"secret": {"name": "root"}}]}});
    let mut etcd = layout.mount("/opt/secrets", volume).start();
    etcd.ctl.require_password("sesame");

    etcd.plugin("status -o wide").succeeds().says("password").never_says("sesame");
    assert_shrinks_and_grows(&etcd);
}

#[test]
fn the_member_list_in_a_config_map_under_ordered_ready() {
    let layout = Layout::of(3).without_flag("initial-cluster").without_flag("initial-cluster-state");
    let peers = [0, 1, 2].map(|n| format!("etcd-{n}=http://{}:2380", layout.sandbox.address(n))).join(",");
    let data = json!({"ETCD_INITIAL_CLUSTER": peers, "ETCD_INITIAL_CLUSTER_STATE": "new"});
    layout.sandbox.create(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "state"}, "data": data}),
    );
    let layout = layout.edit(|set| set["spec"]["podManagementPolicy"] = "OrderedReady".into());
    let layout = layout.edit_container(|container| {
        container["envFrom"] = json!([{"configMapRef": {"name": "state"}}]);
        container["readinessProbe"] = Value::Null;
    });
    assert_shrinks_and_grows(&layout.start());
}

#[test]
fn a_config_file_for_each_member() {
    let mut layout = Layout::of(3);
    let settings: String =
        layout.take_flags().iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    let file = |n: u8| settings.replace("$(POD)", &format!("etcd-{n}")).replace("$(INDEX)", &n.to_string());
    let data: Map<_, _> = (0..3).map(|n| (format!("etcd-{n}.yaml"), file(n).into())).collect();
    layout.sandbox.create(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config"}, "data": data}),
    );
    let etcd = layout
        .mount("/etc/config", json!({"name": "config", "configMap": {"name": "config"}}))
        .edit_container(|container| {
            container["command"] = json!(["etcd", "--config-file=/etc/config/$(POD).yaml"])
        })
        .start();

    etcd.assert_refused(
        "scale sts/etcd --replicas 4 --yes",
        "\"/etc/config/etcd-3.yaml\" is in no ConfigMap",
    );
    assert_shrinks_and_grows(&etcd);
}

#[test]
fn a_shell_script_whose_peer_urls_follow_no_pattern() {
    let mut layout = Layout::of(3);
    let flags: String =
        layout.take_flags().iter().map(|(name, value)| format!(" --{name} {value}")).collect();
    let script = format!("n=${{HOSTNAME##*-}}\nexec etcd{flags}")
        .replace("$(POD)", "$HOSTNAME")
        .replace("$(INDEX)", "$n");
    let etcd =
        layout.edit_container(|container| container["command"] = json!(["/bin/sh", "-c", script])).start();

    etcd.assert_refused("scale sts/etcd --replicas 4 --yes", "no peer URL of its own");
    assert_shrinks(&etcd);
}

#[test]
fn members_that_are_not_named_after_their_pods() {
    let layout = Layout::of(3);
    let peers = [0, 1, 2].map(|n| format!("member{n}=http://{}:2380", layout.sandbox.address(n))).join(",");
    assert_shrinks(&layout.flag("name", "member$(INDEX)").flag("initial-cluster", &peers).start());
}

#[test]
fn a_server_certificate_that_lacks_localhost_and_a_mounted_client_certificate() {
    let (layout, authority) = (Layout::of(3), Authority::new("etcd"));
    let server = authority.server(&[format!("*.etcd.{}.svc", layout.sandbox.namespace)]);
    let client = authority.client("client");
    let etcd = layout
        .mutual_tls(&authority, &server, json!({"client.crt": client.cert, "client.key": client.key}))
        .start();

    etcd.plugin("status -o wide").succeeds().says("etcd-cert");
    assert_shrinks(&etcd);
}

#[test]
fn a_client_certificate_is_minted_from_the_ca_key_or_taken_from_the_annotated_secret() {
    let authority = Authority::new("etcd");
    let server = authority.server(&["localhost".into()]);
    assert_understood(
        &Layout::of(3).mutual_tls(&authority, &server, json!({"ca.key": authority.key()})).start(),
    );

    let etcd = Layout::of(3).mutual_tls(&authority, &server, json!({})).start();
    let client = authority.client("client");
    etcd.secret("hard-to-guess", json!({"tls.crt": client.cert, "tls.key": client.key}));
    etcd.kubectl("annotate sts/etcd etcd-guard.io/client-secret=hard-to-guess").succeeds();
    assert_understood(&etcd);
}

#[test]
fn a_secret_in_another_namespace_is_never_used() {
    let (authority, neighbour) = (Authority::new("etcd"), etcd_guard_tests::loopback::Sandbox::unguarded());
    let client = authority.client("client");
    neighbour.secret("client", json!({"tls.crt": client.cert, "tls.key": client.key}));
    let etcd =
        Layout::of(3).mutual_tls(&authority, &authority.server(&["localhost".into()]), json!({})).start();

    for name in ["NS/client", "../../NS/secrets/client"].map(|name| name.replace("NS", &neighbour.namespace))
    {
        etcd.kubectl(&format!("annotate sts/etcd etcd-guard.io/client-secret={name} --overwrite")).succeeds();
        etcd.kubectl("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE).says(BLIND);
        etcd.plugin("status").exits(1);
    }
}

#[test]
fn plain_http_on_loopback_only_and_a_certificate_that_lacks_the_next_name() {
    let (layout, authority) = (Layout::of(3), Authority::new("etcd"));
    let domain = format!("etcd.{}.svc.cluster.local", layout.sandbox.namespace);
    let server = authority.peer(&[0, 1, 2].map(|n| format!("etcd-{n}.{domain}")));
    let etcd = layout
        .mutual_tls(&authority, &server, json!({}))
        .flag("listen-client-urls", "https://$(POD_IP):2379,http://127.0.0.1:2379")
        .flag("advertise-client-urls", &format!("https://$(POD).{domain}:2379"))
        .edit_container(|container| {
            let address = json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
            container["env"].as_array_mut().unwrap().push(address);
        })
        .start();

    etcd.assert_refused("scale sts/etcd --replicas 4 --yes", &format!("does not cover etcd-3.{domain}"));
    assert_shrinks(&etcd);
}
