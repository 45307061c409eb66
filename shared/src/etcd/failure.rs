//! Why a call to a member failed, in the classes that lead to different conclusions.

use std::error::Error;
use std::io;

use jiff::Timestamp;
use rustls::CertificateError;

use crate::api::root_cause;
use crate::printable;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    #[error("connection refused")]
    Refused,
    #[error("no answer in time")]
    TimedOut,
    /// `etcdctl` ran in a Pod, and got no answer from there.
    #[error("no answer from inside the cluster")]
    Unreached,
    /// We lack a permission or credentials, so trying again will not help.
    #[error("{0}")]
    NoAccess(String),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("{0}")]
    Transport(String),
    /// etcd answered with this message. Its gRPC codes vary between releases, and its messages do not.
    #[error("{0}")]
    Etcd(String),
}

impl Failure {
    /// Whether the call may yet take effect. If so, only the member list can tell.
    pub fn is_ambiguous(&self) -> bool {
        match self {
            Self::Etcd(_) => {
                self.says(&["timed out", "leader changed", "server stopped", "canceled", "deadline"])
            }
            Self::TimedOut | Self::Unreached | Self::Transport(_) => true,
            Self::Refused | Self::NoAccess(_) | Self::Tls(_) => false,
        }
    }

    /// Whether trying again is pointless.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::NoAccess(_) | Self::Tls(_))
            || self.wants_login()
            || self.says(&["authentication failed", "member URLs are invalid"])
    }

    pub fn wants_login(&self) -> bool {
        self.says(&[
            "user name is empty",
            "user name not found",
            "permission denied",
            "invalid auth token",
            "revision of auth store is old",
        ])
    }

    /// The member is alive, and cannot log us in for lack of a leader.
    #[doc(hidden)]
    pub fn has_no_leader(&self) -> bool {
        self.says(&["no leader"])
    }

    pub(super) fn says(&self, phrases: &[&str]) -> bool {
        matches!(self, Self::Etcd(message) if phrases.iter().any(|phrase| message.contains(phrase)))
    }

    fn tls(cause: &str) -> Self {
        let verdict = if cause.contains("fatal alert") {
            "the member refused our client certificate, or the lack of one: "
        } else {
            ""
        };
        Self::Tls(printable(&format!("{verdict}{cause}")))
    }

    /// Finds the class in an error that our connector, rustls or the socket raised somewhere below.
    pub(super) fn from_transport(error: &(dyn Error + 'static)) -> Self {
        let classify = |error: &(dyn Error + 'static)| {
            if let Some(failure) = error.downcast_ref::<Self>() {
                return Some(failure.clone());
            }
            let io = error.downcast_ref::<io::Error>()?;
            match io.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
                Some(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext {
                    not_after,
                    ..
                })) => {
                    let end = Timestamp::from_second(not_after.as_secs().cast_signed()).ok()?;
                    Some(Self::Tls(format!("the member's certificate expired at {end}")))
                }
                Some(tls) => Some(Self::tls(&tls.to_string())),
                None => (io.kind() == io::ErrorKind::ConnectionRefused).then_some(Self::Refused),
            }
        };
        let mut chain = std::iter::successors(Some(error), |&error| error.source());
        chain.find_map(classify).unwrap_or_else(|| match root_cause(error) {
            // HTTP/2 keeps only the text of an alert.
            alert if alert.contains("received fatal alert") => Self::tls(&alert),
            other => Self::Transport(other),
        })
    }
}

impl From<etcd_client::Error> for Failure {
    fn from(error: etcd_client::Error) -> Self {
        match error {
            etcd_client::Error::GRpcStatus(status) => match status.source() {
                Some(source) => Self::from_transport(source),
                None => Self::Etcd(printable(status.message())),
            },
            other => Self::Transport(printable(&other.to_string())),
        }
    }
}
