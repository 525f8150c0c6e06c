//! `plugin`.

pub mod args;
mod author;
mod grant;
mod install;

use serde_json::json;

use self::args::Plugin as Command;
use super::FAILED;
use super::output::{Output, count, table};
use crate::orchestrator::Orchestrator;
use crate::plugin::View;
use crate::util::error::Result;

pub async fn plugin(host: &Orchestrator, command: Command, output: Output) -> Result<u8> {
    let config = host.config()?;
    let name = match command {
        Command::List => {
            let views: Vec<View> =
                host.registry.scan(&config).await?.iter().map(View::new).collect();
            output.print(&views, || {
                table(&["NAME", "KIND", "VERSION", "STATUS", ""], views.iter().map(View::row))
            });
            return Ok(0);
        }
        Command::New { dir, lang, kind } => return author::new(&dir, lang, kind, output),
        Command::Build { dir, backend } => return author::build(host, &dir, backend, output).await,
        Command::Test { dir } => return author::test(host, &dir, output).await,
        Command::Check { file } => return author::check(host, &file, output).await,
        Command::Compare { file, limit } => {
            return author::compare(host, &file, limit, output).await;
        }
        Command::Remove { name, purge } => {
            return install::remove(host, &name, purge, &config, output).await;
        }
        Command::Ping { name } => {
            host.registry.find(&name, &config).await?;
            let error = host.delivery.ping(&name).await.err();
            output.print(&json!({ "name": name, "ok": error.is_none(), "error": error }), || {
                match &error {
                    None => format!("{name} works."),
                    Some(error) => format!("{name} does not work: {error}"),
                }
            });
            return Ok(error.map_or(0, |_| FAILED));
        }
        Command::Show { name } => name,
        Command::Install { source, name, digest } => {
            install::install(host, &source, name, digest, &config).await?
        }
        Command::Grant(grant) => grant::grant(host, grant, &config).await?,
        Command::Revoke { name } => grant::revoke(host, name, &config).await?,
    };
    let plugin = host.registry.find(&name, &host.config()?).await?;
    let view = View::new(&plugin);
    let (health, mut all) = (host.delivery.health(&config, &name)?, json!(view));
    let mut text = view.describe();
    if let Some(origin) = install::origin(host, &plugin)? {
        text += &format!("from:     {origin}\n");
        all["installedFrom"] = origin.into();
    }
    if let Some(health) = health {
        text += &format!(
            "backlog:  {}\nlast error: {}\n",
            count(health.backlog, "event"),
            health.last_error.as_deref().unwrap_or("none")
        );
        (all["backlog"], all["lastError"]) = (json!(health.backlog), json!(health.last_error));
    }
    output.print(&all, || text + &view.advice(&host.command()));
    Ok(0)
}
