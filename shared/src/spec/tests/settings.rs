use proptest::prelude::*;
use serde_json::{Value, json};

use crate::spec::fixtures::{pod, settings, sources};
use crate::spec::listener::Listener;
use crate::spec::{Settings, Url, Via, etcd_container};

async fn read(container: Value) -> Settings {
    settings(&pod(container, json!({})), &sources()).await
}

fn texts(urls: &[Url]) -> Vec<String> {
    urls.iter().map(Url::to_string).collect()
}

#[tokio::test]
async fn a_command_in_the_pod_goes_to_an_address_that_the_member_listens_on() {
    for (urls, address, shuns_loopback) in [
        ("https://127.0.0.1:2379,https://127.0.0.9:2379", None, false),
        ("https://[2001:db8::1]:2379,https://[::1]:2379", Some("::1"), false),
        ("https://[::]:2379", None, false),
        ("https://[2001:db8::1]:2379", Some("2001:db8::1"), true),
    ] {
        let settings = read(json!({"command": ["etcd", format!("--listen-client-urls={urls}")]})).await;
        let found = settings.local_address().map(|it| it.to_string());
        assert_eq!((found.as_deref(), settings.shuns_loopback()), (address, shuns_loopback), "{urls}");
    }
}

#[tokio::test]
async fn flags_are_read_in_every_form() {
    let settings = read(json!({
        "command": ["etcd", "-name=first", "--client-cert-auth", "-name", "$(POD)", "--data-dir"],
        "args": ["/data", "--advertise-client-urls= https://a:1, http://b:2", "--quota-backend-bytes=8",
            "--initial-cluster", "etcd-0=http://x:2380,etcd-1=http://y:2380,etcd-1=https://y:2381"],
    }))
    .await;
    assert_eq!(settings.name.as_deref(), Some("etcd-1"));
    assert_eq!(settings.data_dir.as_deref(), Some("/data"));
    assert_eq!(settings.quota_bytes, Some(8));
    assert_eq!(texts(&settings.client_urls), ["https://a:1", "http://b:2"]);
    assert_eq!(texts(&settings.peer_urls), ["http://y:2380", "https://y:2381"]);
}

#[tokio::test]
async fn variables_expand_by_the_rules_of_kubernetes() {
    let settings = read(json!({"env": [
        {"name": "SERVICE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['service']"}}},
        {"name": "TEXT", "value": "$(POD).$(SERVICE) $$(POD) $(LATER) $POD $( $"},
        {"name": "LATER", "value": "x"},
    ]}))
    .await;
    assert_eq!(settings.env("TEXT"), Some("etcd-1.peers $(POD) $(LATER) $POD $( $"));
}

#[tokio::test]
async fn env_overrides_env_from_and_only_what_is_needed_is_fetched() {
    let secret = |name| json!({"secretKeyRef": {"name": name, "key": "k"}});
    let container = json!({
        "args": ["--auth-token=$(TOKEN)"],
        "envFrom": [{"configMapRef": {"name": "state"}, "prefix": "ETCD_"}, {"secretRef": {"name": "s3"}, "prefix": "S3_"}],
        "env": [
            {"name": "TOKEN", "valueFrom": secret("token")},
            {"name": "ETCD_ROOT_PASSWORD", "valueFrom": secret("password")},
            {"name": "PREFIX", "valueFrom": secret("prefix")},
            {"name": "ETCD_NAME", "value": "$(PREFIX)-$(POD)"},
        ],
    });
    let sources = sources()
        .with_config_map("state", &[("NAME", "lost"), ("DATA_DIR", "/data")])
        .with_secret("prefix", &[("k", "main")]);
    let settings = settings(&pod(container, json!({})), &sources).await;
    assert_eq!(
        (settings.name.as_deref(), settings.data_dir.as_deref()),
        (Some("main-etcd-1"), Some("/data"))
    );
    assert_eq!(sources.touched(), ["prefix", "state"]);
    assert!(!format!("{:?}", settings.environment).contains("main"));
}

#[tokio::test]
async fn a_config_file_silences_flags_and_variables() {
    let container = json!({
        "command": ["etcd", "--config-file=/conf/./$(POD).yml", "--data-dir=/ignored"],
        "volumeMounts": [{"name": "conf", "mountPath": "/conf/"}],
    });
    let volume = json!({"name": "conf", "secret": {"secretName": "conf", "items": [{"key": "one", "path": "etcd-1.yml"}]}});
    let pod = pod(container, json!({"volumes": [volume]}));
    for file in [
        "\u{feff}# comment\r\nname: 'm1'\r\nlisten-client-urls: https://0.0.0.0:4001\r\nquota-backend-bytes: 9\r\n",
        "{\t\"name\": \"m1\", \"listen-client-urls\": \"https://0.0.0.0:4001\", \"quota-backend-bytes\": 9}",
    ] {
        let settings = settings(&pod, &sources().with_secret("conf", &[("one", file)])).await;
        assert_eq!(settings.listener(Via::PodIp), Listener { port: 4001, tls: true });
        assert_eq!(
            (settings.name.as_deref(), settings.data_dir, settings.quota_bytes),
            (Some("m1"), None, Some(9))
        );
    }
}

#[tokio::test]
async fn a_config_file_that_an_init_container_writes_is_read() {
    let script = "set -ex\ncat <<EOF | tee /etc/etcd/etcd.conf\nname: ${HOSTNAME}\n\
        listen-client-urls: https://${POD_IP}:2379,http://127.0.0.1:2379\nEOF\n";
    let init = json!({"initContainers": [{"name": "init", "command": ["sh", "-c", script]}]});
    let pod = pod(json!({"command": ["etcd", "--config-file=/etc/etcd/etcd.conf"]}), init);
    let settings = settings(&pod, &sources()).await;
    assert_eq!(settings.name.as_deref(), Some("etcd-1"));
    assert!(settings.listener(Via::PodIp).tls);
    assert!(!settings.listener(Via::Loopback).tls);
}

#[tokio::test]
async fn a_launcher_s_config_is_found_beside_it() {
    let file = "name: etcd-config\nlisten-client-urls: https://0.0.0.0:2479\ninitial-advertise-peer-urls:\n  \
        p-etcd-1: [https://one:2380]\n  p-etcd-11: [https://eleven:2380]\n";
    let volumes = json!({"volumes": [{"name": "conf", "configMap": {"name": "conf"}}]});
    let sources = sources().with_config_map("conf", &[("etcd.conf.yaml", file)]);
    let settings = settings(&pod(json!({"args": ["start-etcd"]}), volumes), &sources).await;
    assert_eq!(settings.name.as_deref(), Some("p-etcd-1"));
    assert_eq!(texts(&settings.peer_urls), ["https://one:2380"]);
    assert_eq!(settings.listener(Via::Loopback), Listener { port: 2479, tls: true });
}

#[tokio::test]
async fn a_script_yields_only_what_is_certain() {
    let script = r#"
        # Don't run: etcd --name wrong
        domain=peers.db; set=${HOSTNAME%-*}
        for i in $(seq 0 $((N - 1))); do peers=$peers,$i; done
        if [ -e /old ]; then exec etcd --name "$HOSTNAME" --data-dir /old; fi
        exec etcd --name ${POD} --data-dir '/new' --listen-client-urls https://$(hostname -i):4001 \
          --advertise-client-urls "https://$HOSTNAME.$domain:4001" \
          --initial-advertise-peer-urls http://$set:2380 --initial-cluster "a=http://a:2380$peers"
    "#;
    let settings = read(json!({"command": ["/bin/sh", "-ec"], "args": [script]})).await;
    assert_eq!(settings.name.as_deref(), Some("etcd-1"));
    assert_eq!(texts(&settings.client_urls), ["https://etcd-1.peers.db:4001"]);
    assert_eq!(settings.listener(Via::PodIp), Listener { port: 4001, tls: true });
    assert_eq!((settings.data_dir, settings.peer_urls, settings.initial_cluster), (None, vec![], vec![]));
}

#[tokio::test]
async fn a_launcher_s_listener_is_guessed_from_hints() {
    let mut container =
        json!({"command": ["launcher", "run"], "ports": [{"name": "client", "containerPort": 4001}]});
    assert_eq!(read(container.clone()).await.listener(Via::PodIp), Listener { port: 4001, tls: false });
    container["env"] = json!([{"name": "ETCDCTL_CACERT", "value": "/ca.crt"}]);
    assert_eq!(read(container).await.listener(Via::PodIp), Listener { port: 4001, tls: true });
}

#[tokio::test]
async fn etcdctl_gets_the_member_s_own_files_unless_variables_name_others() {
    let mut container =
        json!({"command": ["etcd", "--cert-file=/s.crt", "--key-file=/s.key", "--trusted-ca-file=/ca.crt"]});
    assert_eq!(
        read(container.clone()).await.etcdctl_tls_flags(),
        ["--cacert=/ca.crt", "--cert=/s.crt", "--key=/s.key"]
    );
    container["env"] =
        json!([{"name": "ETCDCTL_CERT", "value": "/c.crt"}, {"name": "ETCDCTL_KEY", "value": "/c.key"}]);
    assert_eq!(read(container).await.etcdctl_tls_flags(), ["--cacert=/ca.crt"]);

    let rke2 =
        read(json!({"command": ["etcd", "--config-file=/var/lib/rancher/rke2/server/db/etcd/config"]})).await;
    assert_eq!(rke2.etcdctl_tls_flags()[0], "--cacert=/var/lib/rancher/rke2/server/tls/etcd/server-ca.crt");
}

#[tokio::test]
async fn variables_that_double_each_other_are_cut_off() {
    let mut env = vec![json!({"name": "ETCD_NAME", "value": "x"})];
    env.extend(vec![json!({"name": "ETCD_NAME", "value": "$(ETCD_NAME)$(ETCD_NAME)"}); 200]);
    assert_eq!(read(json!({"env": env})).await.name, None);
}

proptest! {
    #[test]
    fn no_script_causes_a_panic(script in r#"(etcd |--name|if |fi|<<E|[-$(){}'"`\\=;&#é \nxE]){0,60}"#) {
        let pod = pod(json!({"command": ["sh", "-c", script]}), json!({}));
        etcd_container(&Default::default(), pod.spec.as_ref().unwrap());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let settings = runtime.block_on(settings(&pod, &sources()));
        prop_assert_eq!(settings.listener(Via::PodIp), Listener { port: 2379, tls: false });
    }
}
