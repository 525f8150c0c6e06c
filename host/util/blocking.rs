//! Work that waits on the disk, kept off the runtime's workers.

use super::error::Result;

/// The work runs to its end even if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    #[cfg(test)]
    if super::faults::are_simulated() {
        return super::faults::perform(work).await;
    }
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and takes the caller with it.
        Err(_) => std::future::pending().await,
    }
}
