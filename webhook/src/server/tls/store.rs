//! What the replicas share in their Secret, and the steps by which it is renewed. No I/O.
//!
//! Every later version must read these keys, all PEM, and keep any others:
//!
//! | Key | Holds |
//! |---|---|
//! | `ca.crt` | every authority that the API server should trust |
//! | `tls.crt`, `tls.key` | the pair to serve |
//! | `next.crt`, `next.key` | during a renewal, the pair to serve once its authority is trusted |

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use rustls::pki_types::ServerName;

use super::pair::{Authority, Pair};

const BUNDLE: &str = "ca.crt";
const CURRENT: [&str; 2] = ["tls.crt", "tls.key"];
const NEXT: [&str; 2] = ["next.crt", "next.key"];

type Data = BTreeMap<String, ByteString>;

pub(crate) struct Policy {
    pub name: ServerName<'static>,
    pub lifetime: Duration,
}

impl Policy {
    pub(super) fn poll(&self) -> Duration {
        (self.lifetime / 60).min(Duration::from_secs(10))
    }

    /// Time for every API server and every replica to see one step of a renewal, before the next.
    pub(super) fn overlap(&self) -> Duration {
        (self.lifetime / 10).min(Duration::from_mins(5))
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Store {
    pub authorities: Vec<Authority>,
    pub current: Pair,
    next: Option<Pair>,
}

impl Store {
    /// A new pair. Replicas may still serve older ones, so what is `trusted` stays so for now.
    pub(super) fn issue(
        mut trusted: Vec<Authority>,
        policy: &Policy,
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        let (authority, current) = Pair::issue(&policy.name, now, policy.lifetime)?;
        trusted.push(authority);
        Ok(Self { authorities: trusted, current, next: None })
    }

    /// `None` if the data holds no pair that the API server would accept.
    pub(super) fn read(data: &Data, policy: &Policy, now: Timestamp) -> Option<Self> {
        let authorities = Authority::parse_bundle(&data.get(BUNDLE)?.0);
        let usable = |[certificate, key]: [&str; 2]| {
            let pair = Pair::parse(data.get(certificate)?.0.clone(), data.get(key)?.0.clone(), now).ok()?;
            authorities
                .iter()
                .any(|authority| authority.vouches_for(&pair, &policy.name, now))
                .then_some(pair)
        };
        Some(Self { current: usable(CURRENT)?, next: usable(NEXT), authorities })
    }

    pub(super) fn write(&self, data: &mut Data) {
        data.insert(BUNDLE.into(), ByteString(Authority::bundle(&self.authorities)));
        for ([certificate, key], pair) in [(CURRENT, Some(&self.current)), (NEXT, self.next.as_ref())] {
            data.retain(|name, _| name != certificate && name != key);
            if let Some(pair) = pair {
                data.insert(certificate.into(), ByteString(pair.certificate.clone()));
                data.insert(key.into(), ByteString(pair.key.clone()));
            }
        }
    }

    /// Takes the step that is due, if any: trust a new authority, serve its pair, forget the old one.
    /// `settled` says that this very store has been published for the policy's overlap.
    pub(super) fn advance(mut self, policy: &Policy, now: Timestamp, settled: bool) -> anyhow::Result<Self> {
        let due = now.checked_add(policy.lifetime / 3)? >= self.current.expires;
        if self.next.is_none() && due {
            let (authority, next) = Pair::issue(&policy.name, now, policy.lifetime)?;
            self.authorities.push(authority);
            self.next = Some(next);
        } else if settled {
            match self.next.take() {
                Some(next) => self.current = next,
                None => self.authorities.retain(|ca| ca.vouches_for(&self.current, &policy.name, now)),
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    fn policy(name: &'static str) -> Policy {
        Policy { name: name.try_into().unwrap(), lifetime: 90 * DAY }
    }

    fn stored(store: &Store) -> Data {
        let mut data = Data::new();
        store.write(&mut data);
        data
    }

    #[test]
    fn a_renewal_trusts_first_then_serves_then_forgets() {
        let (policy, start) = (policy("guard.ns.svc"), Timestamp::now());
        let step = |store: &Store, days: u32, settled| {
            let now = start + days * DAY;
            Store::read(&stored(store), &policy, now).unwrap().advance(&policy, now, settled).unwrap()
        };
        let first = Store::issue(Vec::new(), &policy, start).unwrap();
        assert!(step(&first, 59, true) == first);

        let staged = step(&first, 61, true);
        assert!(staged.current == first.current && staged.authorities.len() == 2);
        assert!(step(&staged, 62, false) == staged);

        let switched = step(&staged, 62, true);
        assert!(
            Some(&switched.current) == staged.next.as_ref() && switched.authorities == staged.authorities
        );
        assert!(step(&switched, 63, false) == switched);

        let done = step(&switched, 63, true);
        assert!(done.current == switched.current && done.authorities == staged.authorities[1..]);
        assert!(step(&done, 64, true) == done);
    }

    #[test]
    fn the_stored_keys_are_fixed_and_others_survive() {
        let (policy, now) = (policy("127.0.0.1"), Timestamp::now());
        let store = Store::issue(Vec::new(), &policy, now).unwrap();
        let staged = store.clone().advance(&policy, now + 61 * DAY, false).unwrap();
        let mut data = Data::from([("other".into(), ByteString(vec![1]))]);

        staged.write(&mut data);
        assert!(data.keys().eq(["ca.crt", "next.crt", "next.key", "other", "tls.crt", "tls.key"]));
        store.write(&mut data);
        assert!(data.keys().eq(["ca.crt", "other", "tls.crt", "tls.key"]));
        assert!(Store::read(&data, &policy, now) == Some(store));
    }

    #[test]
    fn a_pair_that_the_api_server_would_refuse_is_not_read() {
        let (ours, now) = (policy("guard.ns.svc"), Timestamp::now());
        let good = stored(&Store::issue(Vec::new(), &ours, now).unwrap());
        let other = stored(&Store::issue(Vec::new(), &ours, now).unwrap());

        assert!(Store::read(&good, &ours, now + 91 * DAY).is_none());
        assert!(Store::read(&good, &policy("renamed.ns.svc"), now).is_none());
        for (key, value) in &good {
            for damage in [other[key].0.clone(), value.0[..100].to_vec(), Vec::new()] {
                let mut data = good.clone();
                data.insert(key.clone(), ByteString(damage));
                assert!(Store::read(&data, &ours, now).is_none(), "{key}");
            }
        }
    }
}
