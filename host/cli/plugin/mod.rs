//! `plugin`.

mod grant;
mod install;
mod view;

use self::view::View;
use super::FAILED;
use super::args::Plugin as Command;
use super::output::{Output, table};
use crate::error::Result;
use crate::orchestrator::Orchestrator;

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
        Command::Check { file } => {
            let (plugin, _) = install::inspect(host, &file, &config).await?;
            let view = View::new(&plugin);
            output.print(&view, || view.describe());
            return Ok(if plugin.loaded.is_ok() { 0 } else { FAILED });
        }
        Command::Remove { name } => return install::remove(host, &name, &config, output).await,
        Command::Show { name } => name,
        Command::Install { source } => install::install(host, &source, &config).await?,
        Command::Grant(grant) => grant::grant(host, grant, &config).await?,
        Command::Revoke { name } => grant::revoke(host, name, &config).await?,
    };
    let view = View::new(&host.registry.find(&name, &host.config()?).await?);
    output.print(&view, || view.describe() + &view.advice(&host.command()));
    Ok(0)
}
