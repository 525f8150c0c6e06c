//! Defines the options that shape a host, and makes a builder from them.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::live::LiveView;
use hermes_config::Steer;
use hermes_engine::orchestrator::{Builder, Services};
use hermes_fleet::Membership;
use hermes_util::error::Result;
use hermes_wasm::Compiler;

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// The host's folder [default: $HERMES_HOST_HOME, else ~/.hermes-host]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// A second folder of plugins
    #[arg(long, global = true, value_name = "DIR")]
    pub plugins: Option<PathBuf>,
    /// The postgresql:// URL of a fleet's database [default: $HERMES_HOST_DATABASE]
    #[arg(long, global = true, value_name = "URL")]
    pub database: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Also show tool results and plugins' logs
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

impl Global {
    /// A command joins the fleet that it is given, or else that of the host which serves its home.
    pub fn membership(&self) -> Membership {
        self.database.clone().map_or(Membership::AsServed, Membership::At)
    }

    pub fn open(&self, builder: Builder) -> Result<Services> {
        Ok(self.membership().open(builder)?.0)
    }
}

#[derive(Args, Clone)]
pub struct AgentArgs {
    /// The claude CLI to start [default: claude]
    #[arg(long, value_name = "PATH", env = "HERMES_HOST_CLAUDE_BIN")]
    pub claude_bin: Option<PathBuf>,
    /// How a nudge reaches a working agent [default: interrupt]
    #[arg(long, value_name = "HOW", value_parser = steer(), env = "HERMES_HOST_STEER")]
    pub steer: Option<Steer>,
}

impl AgentArgs {
    pub fn apply(self, mut builder: Builder) -> Builder {
        if let Some(path) = self.claude_bin {
            builder = builder.claude_bin(path);
        }
        if let Some(steer) = self.steer {
            builder = builder.steer(steer);
        }
        builder
    }
}

pub fn builder(global: &Global) -> Builder {
    let view = LiveView::new(global.verbose);
    quiet_builder(global).observer(move |progress| view.show(progress))
}

pub fn quiet_builder(global: &Global) -> Builder {
    let mut builder = Builder::default();
    if let Some(home) = &global.home {
        builder = builder.home(home);
    }
    if let Some(plugins) = &global.plugins {
        builder = builder.plugins(plugins);
    }
    match own_binary() {
        Some(binary) => builder
            .sandbox_helper(small_helper().unwrap_or(binary.clone()))
            .compiler(Compiler::Process(binary)),
        None => builder,
    }
}

/// Finds the sandbox's small helper, which `cargo install` puts beside this program.
fn small_helper() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.with_file_name("hermes-host-sandbox"))
        .filter(|it| it.is_file())
}

pub fn own_binary() -> Option<PathBuf> {
    // On Linux this name still works after an upgrade has replaced the file.
    let itself = Some("/proc/self/exe".into()).filter(|path: &PathBuf| path.exists());
    itself.or(std::env::current_exe().ok())
}

fn steer() -> impl TypedValueParser<Value = Steer> {
    PossibleValuesParser::new(["interrupt", "resume"])
        .map(|name| if name == "resume" { Steer::Resume } else { Steer::Interrupt })
}
