//! Certificates that someone else renews, such as cert-manager.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use jiff::Timestamp;

use super::{Serving, pair::Pair};

const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Directory {
    path: PathBuf,
    serving: Arc<Serving>,
}

impl Directory {
    pub(crate) fn load(path: PathBuf, serving: Arc<Serving>) -> anyhow::Result<Self> {
        let directory = Self { path, serving };
        directory.reload().context("--tls-dir needs a valid tls.crt and tls.key")?;
        Ok(directory)
    }

    pub(crate) async fn watch(self) {
        loop {
            tokio::time::sleep(POLL).await;
            self.serving.report(self.reload());
        }
    }

    fn reload(&self) -> anyhow::Result<()> {
        let read = |name| {
            let path = self.path.join(name);
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let (certificate, key) = (read("tls.crt")?, read("tls.key")?);
        if !self.serving.is(&certificate, &key) {
            self.serving.set(&Pair::parse(certificate, key, Timestamp::now())?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::metrics::Metrics;

    fn issue(now: Timestamp) -> Pair {
        Pair::issue(&"localhost".try_into().unwrap(), now, Duration::from_hours(1)).unwrap().1
    }

    #[test]
    fn only_a_whole_valid_pair_replaces_the_old_one() {
        let now = Timestamp::now();
        let (old, new, expired) = (issue(now), issue(now), issue(now - Duration::from_hours(2)));
        let files = tempfile::tempdir().unwrap();
        let write = |certificate: &[u8], key: &[u8]| {
            fs::write(files.path().join("tls.crt"), certificate).unwrap();
            fs::write(files.path().join("tls.key"), key).unwrap();
        };
        let serving = Arc::new(Serving::new(Arc::new(Metrics::new())));
        write(&old.certificate, &old.key);
        let directory = Directory::load(files.path().into(), serving.clone()).unwrap();

        for (certificate, key, complaint) in [
            (&new.certificate[..], &old.key[..], "does not fit"),
            (&new.certificate[..200], &new.key[..], "not valid PEM"),
            (&[][..], &new.key[..], "no certificate"),
            (&new.certificate[..], &new.key[..50], "no private key"),
            (&expired.certificate[..], &expired.key[..], "expired at"),
        ] {
            write(certificate, key);
            let error = directory.reload().unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
            assert!(serving.is(&old.certificate, &old.key));
        }

        write(&new.certificate, &new.key);
        directory.reload().unwrap();
        assert!(serving.is(&new.certificate, &new.key));
    }
}
