//! The names that Kubernetes accepts. None has anything in it that could alter a request's URL.

/// Whether Kubernetes could have an object of this name.
pub fn is_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_word)
}

/// Whether this can be one part of a name in DNS, as a Service's name must be.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_word(name)
}

fn is_word(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(is_allowed) && text.trim_matches('-') == text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_dns_subdomains() {
        for name in ["etcd-0", "3rd", "node.example.test", &"a".repeat(253)] {
            assert!(is_name(name), "{name}");
        }
        for name in ["", "Etcd", "-a", "a-", "..", "a/b", "a?watch=1", &"a".repeat(254)] {
            assert!(!is_name(name), "{name}");
        }
    }

    #[test]
    fn a_label_is_one_short_part() {
        assert!(is_dns_label(&"a".repeat(63)));
        assert!(!is_dns_label(&"a".repeat(64)) && !is_dns_label("a.b"));
    }
}
