//! This crate is the command line. Results go to stdout, and progress and errors to stderr.

mod args;
mod backlog;
mod changes;
mod control;
mod demo;
mod doctor;
mod eval;
mod fleet;
mod follow;
mod help;
mod history;
mod host;
mod init;
mod land;
mod lessons;
mod live;
mod memory;
mod morning;
mod output;
mod plugin;
mod remote;
mod replay;
mod result;
mod route;
mod run;
mod run_remotely;
mod sandbox;
mod schedule;
mod scripted;
mod serve;
mod signal;
mod submit;
mod target;
mod task_args;
mod terminal;
mod token;
mod trying;

use std::process::ExitCode;

use clap::FromArgMatches;

use self::args::{Cli, Command};
use self::host::{Global, builder, quiet_builder};
use self::output::Output;
use self::target::Target;
use hermes_config::DATABASE_VARIABLE;
use hermes_core::task::Status;
use hermes_engine::orchestrator::Services;
use hermes_util::error::{Error, Result};
use hermes_wasm::compile_if_asked;

const FAILED: u8 = 1;
const USAGE: u8 = 2;
/// A command that has printed its result stays up to this long for memory and channel plugins.
const FLUSH_TIME: std::time::Duration = std::time::Duration::from_secs(3);

/// Serves as the binary's `main`. It is not part of the library's interface.
pub fn main() -> ExitCode {
    if let Some(code) = hermes_sandbox::run_if_asked() {
        return code;
    }
    // The compiler is kept from the parser, which would offer it in completions.
    let result = compile_if_asked().map_or_else(run_command, |compiled| {
        compiled.map(|()| 0).map_err(|error| Error::Usage(format!("{error:#}")))
    });
    ExitCode::from(result.unwrap_or_else(|error| {
        output::log(&format!("error: {error}"));
        USAGE
    }))
}

fn run_command() -> Result<u8> {
    let parsed = Cli::from_arg_matches(&help::command().get_matches());
    let Cli { mut global, command } = parsed.unwrap_or_else(|error| error.exit());
    global.database = global.database.or(take_database_variable());
    let runtime = tokio::runtime::Runtime::new().map_err(|error| {
        Error::Usage(format!("cannot start threads: {error}. Raise the process limit"))
    })?;
    let result = runtime.block_on(dispatch(command, &global, Output { json: global.json }));
    // A read from the terminal may still be waiting.
    runtime.shutdown_background();
    result
}

/// Takes the database's URL out of the environment, so that no child and no plugin's secret can get
/// it.
fn take_database_variable() -> Option<String> {
    let url = std::env::var(DATABASE_VARIABLE).ok().filter(|url| !url.trim().is_empty());
    // SAFETY: no other thread has started yet.
    unsafe { std::env::remove_var(DATABASE_VARIABLE) };
    url
}

async fn dispatch(command: Command, global: &Global, output: Output) -> Result<u8> {
    let services = || global.open(builder(global));
    let at = |place| Target::new(services()?, &place);
    let home = || services().map(|services| services.config.home);
    match command {
        Command::Run(run) if run.launch.place.url.is_some() => {
            run_remotely::run(*run, &home()?, output).await
        }
        Command::Retry(retry) if retry.launch.place.url.is_some() => {
            run_remotely::retry(*retry, &home()?, output).await
        }
        Command::Continue(follow_up) if follow_up.run.launch.place.url.is_some() => {
            run_remotely::follow_up(*follow_up, &home()?, output).await
        }
        Command::Run(run) => run::run(*run, global, output).await,
        Command::Retry(retry) => run::retry(*retry, global, output).await,
        Command::Continue(follow_up) => run::follow_up(*follow_up, global, output).await,
        Command::Review(arguments) => {
            let services = global.open(arguments.agent.clone().apply(builder(global)))?;
            morning::review(services, arguments, output).await
        }
        Command::Changes(command) => changes::run(services()?, command, output).await,
        Command::Init { no_try } => init::init(&services()?.tasks.workshop, !no_try, output).await,
        Command::Demo => demo::demo(global, output).await,
        Command::Route { text, each, place } => route::route(&at(place)?, text, each, output).await,
        Command::History { pattern, limit, place } => {
            history::list(&at(place)?, pattern, limit, output).await
        }
        Command::Show { task, place } => history::show(&at(place)?, &task, output).await,
        Command::Replay { files, place } => replay::replay(&at(place)?, &files, output).await,
        Command::Eval { arguments, agent } => eval::eval(arguments, agent, global, output).await,
        Command::Page(place) => token::page(&home()?, place, output).await,
        Command::Token(command) => {
            let Services { config, store, .. } = services()?;
            token::token(&config.home, &*store.tokens(), command, output).await
        }
        Command::Serve(serve) => serve::serve(serve, quiet_builder(global), global).await,
        Command::Client(command) => {
            let Services { config, tasks, .. } = services()?;
            control::run(&config.home, &tasks, *command, output).await
        }
        Command::Schedule(command) => schedule::schedule(services()?, command, output).await,
        Command::Fleet(command) => fleet::fleet(command, global, output).await,
        Command::Doctor { all, no_try, agent } => {
            let depth = doctor::Depth { lists_all: all, tries_commands: !no_try };
            doctor::doctor(global.open(agent.apply(builder(global)))?, depth, output).await
        }
        Command::Sandbox(arguments) => sandbox::sandbox(services()?, arguments).await,
        Command::Completions { shell } => {
            let script = help::completions(shell);
            output.print(&script, || script.clone());
            Ok(0)
        }
        Command::ManPages { folder } => {
            let pages = help::write_man_pages(&folder)?;
            output.print(&pages, || {
                format!("Wrote {} to {}", output::count(pages.len(), "page"), folder.display())
            });
            Ok(0)
        }
        Command::Memory(command) => memory::memory(services()?, command, output).await,
        Command::Plugin(command) => {
            // An author wants to see what a trap left behind.
            let verbose = global.verbose || matches!(command, plugin::args::Plugin::Test { .. });
            plugin::plugin(
                global.open(builder(&Global { verbose, ..global.clone() }))?,
                command,
                output,
            )
            .await
        }
    }
}

fn exit_code(status: Status) -> u8 {
    match status {
        Status::Completed => 0,
        Status::Aborted => 3,
        Status::AwaitingConfirm => 4,
        _ => FAILED,
    }
}
