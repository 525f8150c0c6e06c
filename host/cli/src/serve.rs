//! Implements `serve`.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::args::Serve;
use super::host::Global;
use super::output::Output;
use super::signal::stop_signal;
use hermes_config::ServeConfig;
use hermes_engine::orchestrator::Builder;
use hermes_fleet::Membership;
use hermes_server::Server;
use hermes_util::error::Result;

pub async fn serve(serve: Serve, builder: Builder, global: &Global) -> Result<u8> {
    let stop = stop_signal();
    log_to_stderr(global);
    let membership = global.database.clone().map_or(Membership::Alone, Membership::At);
    let (services, fleet) = membership.open(serve.agent.apply(builder))?;
    let config = services.config.load()?;
    let runner = services.intake.runners.find(&config.runner, &config);
    let sandbox_problem = services.worker.sandbox_check().problem(&config).await;
    let file = config.serve;
    let options = ServeConfig {
        listen: serve.listen.unwrap_or(file.listen),
        concurrency: serve.concurrency.unwrap_or(file.concurrency),
        roots: if serve.root.is_empty() { file.roots } else { serve.root },
        drain: serve.drain.unwrap_or(file.drain),
        labels: if serve.label.is_empty() { file.labels } else { serve.label },
        ..file
    };
    // Each run holds some ten files, and the usual soft limit is 1,024.
    let mut files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    files.current = files.current.map(|now| now.max(files.maximum.unwrap_or(u64::MAX).min(16_384)));
    _ = rustix::process::setrlimit(rustix::process::Resource::Nofile, files);

    let command = services.config.home.command();
    let server = Server::open(services, fleet, options).await?;
    Output { json: false }.print(&(), || server.url.clone());
    // A log that is kept or shipped must not hold the token.
    if std::io::stderr().is_terminal() {
        tracing::info!("The operator's page: {}/#token={}", server.url, server.token);
    } else {
        tracing::info!("`{command} page` prints the link to the operator's page");
    }
    if !server.is_loopback {
        tracing::warn!(
            "this address is open to the network, without TLS. Whoever has the token can run commands as you."
        );
    }
    if let Some(problem) = sandbox_problem {
        tracing::warn!("{problem}");
    }
    if let Ok(runner) = runner {
        tokio::spawn(async move {
            if let Err(why) = runner.version().await {
                tracing::warn!("no agent can be started, so tasks will fail: {why}");
            }
        });
    }
    server.run(stop).await;
    Ok(0)
}

fn log_to_stderr(global: &Global) {
    let level = if global.verbose { Level::DEBUG } else { Level::INFO };
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // A host goes on when nobody reads its log.
    let lines = lines.log_internal_errors(false);
    let lines = match global.json {
        true => lines.json().flatten_event(true).with_span_list(false).boxed(),
        false => lines.boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("hermes_", level))
        .init();
}
