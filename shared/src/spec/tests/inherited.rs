use serde_json::{Value, json};

use crate::spec::fixtures::{container, pod, sources};
use crate::spec::{Inherited, Settings, Sources, Uninheritable};

async fn inherited(etcd: Value, rest: Value, sources: &Sources) -> Result<String, Uninheritable> {
    let pod = pod(etcd, rest);
    let settings = Settings::read(&pod, container(&pod), sources).await;
    let Inherited { program, variables, .. } =
        Inherited::read(&pod, container(&pod), &settings, sources).await?;
    let set = variables
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!(" {name}={value}"));
    Ok(program + &set.collect::<String>())
}

#[tokio::test]
async fn flags_are_kept_as_they_are_written() {
    let command = [
        "tini",
        "--",
        "/bin/etcd",
        "--auth-token=$(TOKEN)",
        "--quota-backend-bytes",
        "9",
        "--peer-auto-tls",
        "-data-dir=/d",
    ];
    assert_eq!(
        inherited(json!({"command": command}), json!({}), &sources()).await.unwrap(),
        "/bin/etcd ETCD_AUTH_TOKEN=$(TOKEN) ETCD_DATA_DIR=/d ETCD_PEER_AUTO_TLS=true ETCD_QUOTA_BACKEND_BYTES=9"
    );
}

#[tokio::test]
async fn of_a_script_what_is_known_is_kept() {
    let script = |text: &str| json!({"command": ["sh", "-c", text]});
    let text = "export ETCD_MAX_TXN_OPS=7; exec /opt/etcd --data-dir '/d$' --initial-cluster $(peers) --snapshot-count=5";
    assert_eq!(
        inherited(script(text), json!({}), &sources()).await.unwrap(),
        "/opt/etcd ETCD_DATA_DIR=/d$$ ETCD_MAX_TXN_OPS=7 ETCD_SNAPSHOT_COUNT=5"
    );
    assert_eq!(
        inherited(script("etcd --data-dir `pwd`"), json!({}), &sources()).await,
        Err(Uninheritable::DataDir)
    );
}

#[tokio::test]
async fn a_config_file_is_kept_whole_and_a_missing_one_is_named() {
    let file = "data-dir: /d\nelection-timeout: 900\ngrpc-keepalive-timeout: 20\npeer-transport-security: {cert-file: /p.crt}";
    let etcd = json!({"command": ["etcd", "--config-file=/etc/etcd/a.yaml"], "volumeMounts": [{"name": "c", "mountPath": "/etc/etcd"}]});
    let rest = json!({"volumes": [{"name": "c", "configMap": {"name": "config"}}]});
    assert_eq!(
        inherited(etcd.clone(), rest.clone(), &sources().with_config_map("config", &[("a.yaml", file)]))
            .await
            .unwrap(),
        "etcd ETCD_DATA_DIR=/d ETCD_ELECTION_TIMEOUT=900 ETCD_GRPC_KEEPALIVE_TIMEOUT=20ns ETCD_PEER_CERT_FILE=/p.crt"
    );
    let missing = inherited(etcd, rest, &sources().with_config_map("config", &[("b.yaml", file)])).await;
    assert_eq!(missing, Err(Uninheritable::ConfigFile("/etc/etcd/a.yaml".to_owned())));
}
