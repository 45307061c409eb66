//! How tests act on the lab, and see what happened without asking the programs under test.

pub mod control_plane;
pub mod etcd;
pub mod lab;
pub mod members;
pub mod witness;

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::Runtime;

pub type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

/// A call to a node that is gone would otherwise hang for minutes.
pub async fn bounded<T, E>(limit: Duration, call: impl Future<Output = Result<T, E>>) -> Fallible<T>
where
    E: Into<Box<dyn Error + Send + Sync>>,
{
    tokio::time::timeout(limit, call).await?.map_err(Into::into)
}

/// Runs when it goes out of scope, so also when the test fails. It must not panic.
pub struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
