//! A serving host tells the commands that are run in its home where the fleet's database is. So
//! they need no URL of their own, and the URL is written nowhere. No sandbox holds the home.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixListener;

use hermes_config::Home;
use hermes_util::error::{AtPath, Error, Result};

/// Opens the socket, and returns the work of answering on it. Only the home's one serving host may
/// call this function.
pub fn open(home: &Home, url: String) -> Result<impl Future<Output = ()> + use<>> {
    let listener = at_socket(home, |path| {
        _ = std::fs::remove_file(path);
        UnixListener::bind(path)
    });
    let listener = listener.at(&home.fleet())?;
    Ok(async move {
        loop {
            let Ok((mut caller, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            if caller.peer_cred().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw()) {
                _ = caller.write_all(url.as_bytes()).await;
            }
        }
    })
}

/// Returns the database's URL, if a host of a fleet serves this home.
pub fn knock(home: &Home) -> Result<Option<String>> {
    let Ok(mut host) = at_socket(home, |path| std::os::unix::net::UnixStream::connect(path)) else {
        return Ok(None);
    };
    let mut url = String::new();
    match host.set_read_timeout(Some(Duration::from_secs(20))).and_then(|()| host.read_to_string(&mut url)) {
        Ok(1..) => Ok(Some(url)),
        _ => Err(Error::Busy(
            "the host that serves this home does not say where its fleet is. Try again, or pass --database".into(),
        )),
    }
}

/// Calls `act` with the socket's path. Such a path may have only about 100 bytes, so on Linux it
/// goes by way of the open folder.
fn at_socket<T>(home: &Home, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(home.fleet())?;
    match cfg!(target_os = "linux") {
        true => act(format!("/proc/self/fd/{}/door", folder.as_raw_fd()).as_ref()),
        false => act(&home.fleet().join("door")),
    }
}
