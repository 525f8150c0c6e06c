//! Becomes the home's one server. A predecessor that was killed holds its lock and its port for a
//! moment longer, and so does any child that it was just starting.

use std::fs::File;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use backon::Retryable;
use tokio::net::TcpListener;

use hermes_config::Home;
use hermes_util::clock::{every, within};
use hermes_util::error::{Error, Result};
use hermes_web as web;

pub struct Seat {
    pub listener: TcpListener,
    pub address: SocketAddr,
    _lock: File,
}

impl Seat {
    pub async fn take(home: &Home, listen: &str) -> Result<Self> {
        let other = std::fs::read_to_string(home.url()).unwrap_or_default();
        let unless_it_answers = async {
            tokio::select! {
                biased;
                lock = home.wait_for_lock("serve") => Some(lock),
                () = until_it_answers(other.trim()) => None,
            }
        };
        let Some(lock) = within(LOCK_TIME, unless_it_answers).await.flatten().transpose()? else {
            let (home, url) = (home.root().display(), other.trim());
            return Err(Error::Usage(format!(
                "another `serve` already uses {home} ({url}). Stop it, or pass another --home"
            )));
        };
        let refuse = |error| {
            Error::Usage(format!(
                "cannot listen on {listen}: {error}. Pass another HOST:PORT to --listen"
            ))
        };
        let listener = (|| TcpListener::bind(listen))
            .retry(every(BIND_PAUSE).with_max_times(BIND_TRIES))
            .when(|error| error.kind() == ErrorKind::AddrInUse)
            .await
            .map_err(refuse)?;
        Ok(Self { address: listener.local_addr().map_err(refuse)?, listener, _lock: lock })
    }
}

async fn until_it_answers(url: &str) {
    let ask = async {
        let url = format!("{url}/healthz").parse().ok()?;
        web::client(&url).ok()?.get(url).send().await.ok()
    };
    if ask.await.is_none() {
        std::future::pending().await
    }
}

const LOCK_TIME: Duration = Duration::from_secs(10);
const BIND_PAUSE: Duration = Duration::from_millis(50);
const BIND_TRIES: usize = 20;
