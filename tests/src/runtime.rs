//! Tests are blocking. This is where their asynchronous calls run.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::Runtime;

pub type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Runtime::new().expect("a runtime")
});

/// A call to a node that is gone would otherwise hang for minutes.
pub async fn bounded<T, E>(limit: Duration, call: impl Future<Output = Result<T, E>>) -> Fallible<T>
where
    E: Into<Box<dyn Error + Send + Sync>>,
{
    tokio::time::timeout(limit, call).await?.map_err(Into::into)
}
