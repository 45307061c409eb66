//! The chart's values, as managed clusters and parent charts need them. The API server checks what they make.

use etcd_guard_tests::command::{Command, repository};
use etcd_guard_tests::loopback::Sandbox;
use serde_json::{Value, json};

fn template(sandbox: &Sandbox, values: &str) -> Command {
    let helm = Command::new("helm").line("template guard").arg(repository().join("charts/etcd-guard"));
    helm.args(["-n", &sandbox.namespace, "-f", &sandbox.file("values.yaml", values)])
}

/// The Pod's spec, and the webhook configuration.
fn made_by(sandbox: &Sandbox, values: &str) -> [Value; 2] {
    let manifests = template(sandbox, values).run().succeeds().stdout.clone();
    let made = sandbox.kubectl_command("create --dry-run=server -o json -f -").stdin(manifests).run();
    let objects: Vec<Value> =
        serde_json::Deserializer::from_str(&made.succeeds().stdout).into_iter().flatten().collect();
    let find = |kind| objects.iter().find(|it| it["kind"] == kind).unwrap().clone();
    [find("Deployment")["spec"]["template"]["spec"].take(), find("ValidatingWebhookConfiguration")]
}

#[test]
fn each_managed_cluster_has_its_values() {
    let sandbox = Sandbox::unguarded();
    let [pod, webhook] = made_by(&sandbox, "{}");
    assert_eq!(pod["securityContext"]["runAsUser"], 65532);
    assert!(webhook.to_string().contains(r#"["nodes"]"#));
    template(&sandbox, "ports: {https: 8080}").run().fails().says("give each its own");

    let values = json!({
        "webhook": {"annotations": {"admissions.enforcer/disabled": "true"}},
        "guardNodes": false,
        "ports": {"https": 10250},
        "hostNetwork": true,
        "openShift": true,
        "readSecrets": false,
        "strict": true,
    });
    let [pod, webhook] = made_by(&sandbox, &values.to_string());
    assert_eq!(webhook["metadata"]["annotations"], values["webhook"]["annotations"]);
    assert!(!webhook.to_string().contains(r#"["nodes"]"#) && !webhook.to_string().contains(r#""secrets""#));
    assert_eq!(pod["containers"][0]["ports"][0]["containerPort"], 10250);
    assert_eq!(pod["containers"][0]["args"][0], "--listen=0.0.0.0:10250");
    assert_eq!(json!([pod["hostNetwork"], pod["dnsPolicy"]]), json!([true, "ClusterFirstWithHostNet"]));
    assert_eq!(
        pod["securityContext"],
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
    );
}

#[test]
fn an_image_is_named_as_it_was_written_and_a_parent_chart_may_add_its_keys() {
    let (sandbox, digest) = (Sandbox::unguarded(), format!("sha256:{}", "ab".repeat(32)));
    for (values, image) in [
        ("image: {tag: 20261225}".to_owned(), "etcd-guard:20261225".to_owned()),
        (format!("image: {{tag: v1, digest: '{digest}'}}"), format!("etcd-guard:v1@{digest}")),
        ("{enabled: true, global: {a: b}, image: {tag: '1.10'}}".to_owned(), "etcd-guard:1.10".to_owned()),
        // As after an upgrade with --reuse-values from a chart that lacked them.
        (
            "{ports: null, guardNodes: null, webhook: {annotations: null}, image: {tag: v1, digest: null}}"
                .to_owned(),
            "etcd-guard:v1".to_owned(),
        ),
    ] {
        assert_eq!(made_by(&sandbox, &values)[0]["containers"][0]["image"], image);
    }
    template(&sandbox, "image: {tag: 1.10}").run().fails().says("tag").says("string");
}
