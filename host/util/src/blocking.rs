//! Keeps work that waits on the disk off the runtime's workers.

use tokio::sync::oneshot;

use super::error::Result;

/// The work runs to its end even if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    #[cfg(feature = "testing")]
    if super::faults::are_simulated() {
        return super::faults::perform(work).await;
    }
    let (sender, receiver) = oneshot::channel();
    run_on_pool(Box::new(move || _ = sender.send(work()))).await;
    receiver.await.expect("work that has ended without a panic has sent its result")
}

/// This function is not generic, so that tokio's large code for a task is compiled once, not for
/// each caller.
async fn run_on_pool(work: Box<dyn FnOnce() + Send>) {
    match tokio::task::spawn_blocking(work).await {
        Ok(()) => {}
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and takes the caller with it.
        Err(_) => std::future::pending().await,
    }
}
