//! Listens for the signals that ask a command to stop.

use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

/// Listens at once. A hang-up counts unless it is ignored, as under `nohup`.
pub fn stop_signal() -> impl Future<Output = ()> {
    let mut before = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, `sigaction` only fills in the old one; all zeros is valid too.
    let ignores_hangup = unsafe {
        libc::sigaction(libc::SIGHUP, std::ptr::null(), before.as_mut_ptr());
        before.assume_init().sa_sigaction == libc::SIG_IGN
    };
    let hangup = (!ignores_hangup).then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    let mut signals: Vec<_> = kinds.filter_map(|kind| signal(kind).ok()).collect();
    async move {
        match signals.is_empty() {
            true => std::future::pending().await,
            false => {
                drop(select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await)
            }
        }
    }
}
