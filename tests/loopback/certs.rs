//! Certificates that are not ours to renew.

use etcd_guard_tests::loopback::{Authority, Layout};
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn cert_managers_certificates_are_left_to_it() {
    let (layout, authority) = (Layout::of(1), Authority::new("etcd"));
    let server = authority.peer(&["localhost".into(), "etcd-0.etcd".into()]);
    let etcd = layout.mutual_tls(&authority, &server, json!({})).start();
    let before = etcd.get("secrets/etcd-cert")["data"].take();
    etcd.plugin("certs renew sts/etcd --yes").exits(3).says("in none of its Secrets");

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = [json!({"name": "v1", "served": true, "storage": true, "schema": schema})];
    let spec = json!({"group": "cert-manager.io", "scope": "Namespaced", "names": {"kind": "Certificate", "plural": "certificates"}, "versions": versions});
    etcd.api().create(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "certificates.cert-manager.io"}, "spec": spec}));
    let certificate = json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "etcd"}, "spec": {"dnsNames": ["etcd-0.etcd"]}});
    etcd.kubectl_command("apply -f -").stdin(certificate.to_string()).run_until_ok();
    etcd.kubectl("annotate secret etcd-cert cert-manager.io/certificate-name=etcd").succeeds();

    let refusal = etcd.plugin("certs renew sts/etcd --members 2 --yes");
    etcd.paste(command_after(&refusal.exits(3).stderr, "Ask that instead:")).succeeds();
    assert_eq!(
        etcd.kubectl("get certificate etcd -o json").json()["spec"]["dnsNames"],
        json!(["etcd-0.etcd", "etcd-1.etcd"])
    );
    assert_eq!(etcd.get("secrets/etcd-cert")["data"], before);
}
