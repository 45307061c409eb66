use k8s_openapi::api::core::v1::Pod;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use serde_json::{Value, json};

use super::{Pair, handshake, params};
use crate::credentials::discover::NoCredentials;
use crate::credentials::{CertificateRole, Credentials, mounted_certificates};
use crate::spec::fixtures::{container, pod, settings, sources};
use crate::spec::{SecretAccess, Sources, Via};

fn mounting_certs(mut container: Value) -> Pod {
    container["volumeMounts"] = json!([{"name": "certs", "mountPath": "/pki"}]);
    pod(
        container,
        json!({"volumes": [{"name": "certs", "projected": {"sources": [{"secret": {"name": "certs"}}]}}]}),
    )
}

fn mutual_tls() -> Pod {
    mounting_certs(json!({"args": [
        "--listen-client-urls=https://0.0.0.0:2379,http://127.0.0.1:2379",
        "--trusted-ca-file=/pki/ca.crt",
        "--cert-file=/pki/server.crt",
    ]}))
}

fn certs(ca: &Pair, server: &Pair, more: &[(&str, &str)]) -> Sources {
    let own = [("ca.crt", &*ca.crt), ("server.crt", &server.crt), ("server.key", &server.key)];
    sources().with_secret("certs", &[&own, more].concat())
}

async fn discover(pod: &Pod, sources: &Sources, named: Option<&str>) -> Result<Credentials, NoCredentials> {
    fn sendable<T: Send>(future: T) -> T {
        future
    }
    let settings = sendable(settings(pod, sources)).await;
    sendable(mounted_certificates(pod, container(pod), &settings, sources)).await;
    sendable(Credentials::discover(pod, container(pod), &settings, sources, named, Via::PodIp)).await
}

fn shown(credentials: &Credentials, server: &Pair, clients: &Pair) -> String {
    handshake(credentials.tls.as_ref().unwrap(), &["etcd-1.peers.db"], server, clients).unwrap()
}

#[tokio::test]
async fn only_a_pair_that_etcd_would_accept_is_chosen() {
    let ca = Pair::authority();
    let mut expired = params("root", &[], &[ClientAuth]);
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let (server, foreign, expired, good) =
        (ca.server(), Pair::authority().client("root"), ca.sign(expired), ca.client("good"));
    let unusable =
        [("a.crt", &*foreign.crt), ("a.key", &foreign.key), ("b.crt", &expired.crt), ("b.key", &expired.key)];

    let error = discover(&mutual_tls(), &certs(&ca, &server, &unusable), None).await.unwrap_err();
    assert!(!error.to_string().contains("Allow `get`"));
    for expected in [
        "key a.crt: it is not signed by the CA that etcd trusts",
        "key b.crt: it is valid only from",
        "key server.crt: it lacks client usage",
        "etcd-root-client-certs",
        "etcd-guard.io/client-secret",
    ] {
        assert!(error.to_string().contains(expected), "{error}");
    }

    let sources =
        certs(&ca, &server, &[&unusable[..], &[("c.pem", &good.crt), ("d.pem", &good.key)]].concat());
    let found = discover(&mutual_tls(), &sources, None).await.unwrap();
    assert_eq!(found.source, "client certificate from Secret certs, key c.pem");
    assert_eq!(shown(&found, &server, &ca), "CN=good");
    assert_eq!(sources.touched(), ["certs"]);
}

#[tokio::test]
async fn an_unmounted_client_comes_before_the_server_s_own_and_minting_comes_last() {
    let ca = Pair::authority();
    let (both, root) =
        (ca.sign(params("both", &["*.peers.db"], &[ServerAuth, ClientAuth])), ca.client("root"));
    let with = |server| certs(&ca, server, &[("ca.key", &ca.key)]);
    let server = ca.server();
    let unmounted = [("tls.crt", &*root.crt), ("tls.key", &root.key)];
    for (sources, expected) in [
        (with(&both).with_secret("etcd-root-client-certs", &unmounted), "CN=root"),
        (with(&both), "CN=both"),
        (with(&server), "O=etcd-guard, CN=root"),
    ] {
        assert_eq!(shown(&discover(&mutual_tls(), &sources, None).await.unwrap(), &server, &ca), expected);
    }
}

#[tokio::test]
async fn the_annotated_secret_wins_or_fails_aloud() {
    let ca = Pair::authority();
    let (server, root, mine, foreign) =
        (ca.server(), ca.client("root"), ca.client("mine"), Pair::authority().client("x"));
    let sources = certs(&ca, &server, &[("root.crt", &root.crt), ("root.key", &root.key)])
        .with_secret("mine", &[("tls.crt", &mine.crt), ("tls.key", &mine.key), ("password", "hush\n")])
        .with_secret("foreign", &[("tls.crt", &foreign.crt), ("tls.key", &foreign.key)]);

    let found = discover(&mutual_tls(), &sources, Some("mine")).await.unwrap();
    assert_eq!(shown(&found, &server, &ca), "CN=mine");
    assert_eq!(found.login.as_ref().unwrap().password, "hush");
    assert!(!format!("{found:?} {:?}", found.login).contains("hush"));
    for (name, expected) in [("foreign", "not signed by the CA"), ("typo", "Secret typo does not exist")] {
        let error = discover(&mutual_tls(), &sources, Some(name)).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_server_from_another_ca_than_its_clients_is_verified() {
    let (clients, servers) = (Pair::authority(), Pair::authority());
    let (server, client) = (servers.server(), clients.client("me"));
    let sources = certs(&clients, &server, &[("c.crt", &client.crt), ("c.key", &client.key)]);
    let found = discover(&mutual_tls(), &sources, None).await.unwrap();
    assert_eq!(shown(&found, &server, &clients), "CN=me");
}

#[tokio::test]
async fn a_launcher_s_certificates_are_told_apart_by_what_they_say() {
    let (ca, other) = (Pair::authority(), Pair::authority());
    let (server, client, stranger) = (ca.server(), ca.client("me"), other.client("stranger"));
    let more = [
        ("a-ca.crt", &*other.crt),
        ("a.crt", &stranger.crt),
        ("a.key", &stranger.key),
        ("b.crt", &client.crt),
        ("b.key", &client.key),
    ];
    let (pod, sources) =
        (mounting_certs(json!({"command": ["launcher", "run"]})), certs(&ca, &server, &more));
    assert_eq!(shown(&discover(&pod, &sources, None).await.unwrap(), &server, &ca), "CN=me");

    let mounted =
        mounted_certificates(&pod, container(&pod), &settings(&pod, &sources).await, &sources).await;
    assert_eq!(
        mounted.iter().map(|found| (found.role, &*found.source)).collect::<Vec<_>>(),
        [
            (CertificateRole::Server, "Secret certs, key server.crt"),
            (CertificateRole::Ca, "Secret certs, key ca.crt")
        ]
    );
}

#[tokio::test]
async fn a_root_password_is_found_in_a_file_or_a_variable() {
    for variable in [
        json!({"name": "ETCD_ROOT_PASSWORD_FILE", "value": "/pki/pw"}),
        json!({"name": "ETCD_ROOT_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "certs", "key": "pw"}}}),
        json!({"name": "ETCDCTL_USER", "value": "root:a:b"}),
    ] {
        let pod = mounting_certs(json!({"env": [variable]}));
        let found =
            discover(&pod, &sources().with_secret("certs", &[("pw", "a:b\r\n")]), None).await.unwrap();
        let login = found.login.unwrap();
        assert_eq!((&*login.user, &*login.password, found.tls.is_none()), ("root", "a:b", true));
    }
}

#[tokio::test]
async fn without_secrets_only_plain_http_on_loopback_is_left() {
    let (pod, sources) = (mutual_tls(), Sources::offline(SecretAccess::Forbidden));
    assert!(discover(&pod, &sources, None).await.unwrap_err().to_string().contains("Allow `get`"));
    let settings = settings(&pod, &sources).await;
    let found = Credentials::discover(&pod, container(&pod), &settings, &sources, None, Via::Loopback).await;
    assert_eq!(found.unwrap().source, "none");
}
