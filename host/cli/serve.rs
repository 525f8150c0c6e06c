//! `serve`.

use super::args::Serve;
use super::output::{Output, log};
use super::run::stop_signal;
use crate::config::ServeConfig;
use crate::orchestrator::Builder;
use crate::server::Server;
use crate::util::error::Result;

pub async fn serve(serve: Serve, builder: Builder) -> Result<u8> {
    let stop = stop_signal();
    let host = serve.agent.apply(builder).build()?;
    let file = host.config()?.serve;
    let options = ServeConfig {
        listen: serve.listen.unwrap_or(file.listen),
        concurrency: serve.concurrency.unwrap_or(file.concurrency),
        roots: if serve.root.is_empty() { file.roots } else { serve.root },
        drain: serve.drain.unwrap_or(file.drain),
        ..file
    };
    // Each run holds some ten files, and the usual soft limit is 1,024.
    let mut files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    files.current = files.current.map(|now| now.max(files.maximum.unwrap_or(u64::MAX).min(16_384)));
    _ = rustix::process::setrlimit(rustix::process::Resource::Nofile, files);

    let server = Server::open(host, options).await?;
    Output { json: false }.print(&(), || server.url.clone());
    log(&format!("The operator's page: {}/#token={}", server.url, server.token));
    if !server.is_loopback {
        log(
            "warning: this address is open to the network, without TLS. Whoever has the token can run commands as you.",
        );
    }
    server.run(stop).await;
    Ok(0)
}
