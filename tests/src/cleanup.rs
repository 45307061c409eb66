//! Putting things back after a test.

/// Runs when it goes out of scope, so also when the test fails. It must not panic.
pub struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
