use k8s_openapi::ByteString;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_RSA_SHA256};
use rustls::{CertificateError, Error};
use x509_parser::der_parser::parse_der;

use super::{Pair, handshake};
use crate::credentials::{CertificateFacts, PemError, Tls};

const MEMBER: &[&str] = &["localhost", "etcd-1.peers.db"];

fn load(ca: &str, crt: &str, key: &str) -> Result<Tls, PemError> {
    Tls::from_pem(Some(ca.as_bytes()), Some((crt.as_bytes(), key.as_bytes())))
}

#[test]
fn files_as_people_save_them_work_like_clean_ones() {
    let (ca, other) = (Pair::authority(), Pair::authority());
    let client = ca.client("me");
    let messy = |text: &str| format!("\u{feff}{}# the end", text.replace('\n', " \r\n  "));
    let bundle = format!("{}{}", other.crt.trim(), ca.crt);
    let all_in_one = format!("Bag Attributes\n{}{}{}", ca.crt, client.key, client.crt);
    let tls = load(&messy(&bundle), &messy(&all_in_one), &messy(&all_in_one)).unwrap();
    assert_eq!(handshake(&tls, MEMBER, &ca.server(), &ca).unwrap(), "CN=me");
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let ca = Pair::authority();
    let Pair { crt, key } = ca.client("me");
    let encrypted = key.replace("PRIVATE", "ENCRYPTED PRIVATE");
    for (outcome, expected) in [
        (load("", &crt, &key), PemError::NoCertificate("CA")),
        (load(&ca.crt, &crt[..200], &key), PemError::Damaged("certificate")),
        (load(&ca.crt, &crt, &crt), PemError::NoKey),
        (load(&ca.crt, &crt, &ca.key), PemError::KeyMismatch),
        (load(&ca.crt, &crt, &encrypted), PemError::EncryptedKey),
        (load(&ca.crt.repeat(513), &crt, &key), PemError::TooLarge("CA")),
        (Tls::minted(crt.as_bytes(), key.as_bytes()), PemError::CannotMint("it is not a CA".into())),
    ] {
        assert_eq!(outcome.unwrap_err(), expected);
    }
}

#[test]
fn a_certificate_is_minted_from_a_key_in_any_form() {
    for (algorithm, label) in
        [(&PKCS_RSA_SHA256, "RSA"), (&PKCS_ECDSA_P256_SHA256, "EC"), (&PKCS_ECDSA_P384_SHA384, "EC")]
    {
        let key = KeyPair::generate_for(algorithm).unwrap();
        // PKCS#8 wraps the PKCS#1 or SEC1 form.
        let inner = parse_der(key.serialized_der()).unwrap().1[2].as_slice().unwrap().to_vec();
        let base64 = serde_json::to_value(ByteString(inner)).unwrap();
        let base64 = base64.as_str().unwrap();
        let bare =
            format!("-----BEGIN {label} PRIVATE KEY-----\n{base64}\n-----END {label} PRIVATE KEY-----");
        let ca = Pair::authority_with(key);
        for key in [&ca.key, &bare] {
            let tls = Tls::minted(ca.crt.as_bytes(), key.as_bytes()).unwrap();
            assert_eq!(handshake(&tls, MEMBER, &ca.server(), &ca).unwrap(), "O=etcd-guard, CN=root");
        }
    }
}

#[test]
fn the_chain_and_one_of_the_names_must_both_hold() {
    let ca = Pair::authority();
    let tls = Tls::from_pem(Some(ca.crt.as_bytes()), None).unwrap();
    assert_eq!(handshake(&tls, &["[::1]"], &ca.server(), &ca), Ok(String::new()));
    assert_eq!(handshake(&tls, &["ca.test"], &ca, &ca), Ok(String::new()));

    let error = handshake(&tls, &["localhost", "127.0.0.1"], &ca.server(), &ca).unwrap_err();
    assert!(error.to_string().contains("names tried: [localhost, 127.0.0.1]"), "{error}");
    let error = handshake(&tls, MEMBER, &Pair::authority().server(), &ca).unwrap_err();
    assert_eq!(error, Error::InvalidCertificate(CertificateError::BadSignature));
}

#[test]
fn a_wildcard_covers_one_label() {
    let facts = CertificateFacts::parse(&Pair::authority().server().der()).unwrap();
    assert!(["ETCD-9.peers.db.", "[0::1]"].iter().all(|host| facts.covers(host)));
    assert!(!["peers.db", "a.b.peers.db", "server", "127.0.0.1"].iter().any(|host| facts.covers(host)));
}
