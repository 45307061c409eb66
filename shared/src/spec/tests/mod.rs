mod detect;
mod inherited;
mod join;
mod settings;
mod sources;
mod storage;

use super::Url;

#[test]
fn urls_are_taken_as_people_type_them() {
    for (text, expected) in [
        (" https://etcd-0.db:2380/ ", "https://etcd-0.db:2380"),
        ("etcd-0", "http://etcd-0:2379"),
        ("HTTPS://127.0.0.1", "https://127.0.0.1:2379"),
        ("https://[::1]:4001", "https://[::1]:4001"),
        ("[::1]", "http://[::1]:2379"),
        ("::1", "http://[::1]:2379"),
    ] {
        assert_eq!(text.parse::<Url>().unwrap().to_string(), expected);
    }
}

#[test]
fn a_bad_url_is_refused_with_the_reason() {
    for (text, reason) in [
        ("", "its host"),
        ("unix://socket", "its scheme"),
        ("http://user@host", "its host"),
        ("http://$(POD):2379", "its host"),
        ("host:70000", "its port"),
        ("host:2379/path", "its port"),
    ] {
        assert!(text.parse::<Url>().unwrap_err().to_string().contains(reason), "{text}");
    }
}
