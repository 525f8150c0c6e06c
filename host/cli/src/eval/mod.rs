//! Implements `eval`.

pub mod args;
mod progress;
mod report;
mod statement;

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use self::args::EvalArgs;
use self::progress::ProgressView;
use super::host::{AgentArgs, Global, builder, quiet_builder};
use super::output::{Output, count, log};
use super::signal::stop_signal;
use super::{FAILED, exit_code};
use hermes_core::task::Status;
use hermes_engine::orchestrator::Services;
use hermes_eval::{Design, EvalFile, Place, Report, Session, draft};
use hermes_util::error::Result;
use hermes_util::files::expand_tilde;
use hermes_util::text::{shell_path, short_id};

pub async fn eval(
    arguments: EvalArgs,
    agent: AgentArgs,
    global: &Global,
    output: Output,
) -> Result<u8> {
    let services = global.open(agent.clone().apply(builder(global)))?;
    let path = expand_tilde(&arguments.file);
    if arguments.draft {
        return write_draft(&services, path, arguments.limit.unwrap_or(20), output).await;
    }
    let mut file = EvalFile::read(&path)?;
    file.budget_usd = arguments.budget.or(file.budget_usd);
    let place = Place::of(&services.config.home, &file.path);
    let _only_one = (!arguments.dry_run).then(|| place.lock(&services.config.home)).transpose()?;
    let design = Design::resolve(&file, &services, arguments.lend_grants).await?;

    let view = ProgressView::new(&design, global.verbose);
    let new_host = || agent.clone().apply(view.follow(quiet_builder(global)));
    let mut session = Session::open(&design, &place, &services, &new_host)?;
    if !arguments.dry_run {
        session.recover().await?;
    }
    if arguments.restart {
        session.restart()?;
    }
    let recollection = session.recollection().await?;
    let daily_budget_usd = services.config.load()?.daily_budget_usd;
    log(&statement::statement(&session, recollection.as_ref(), daily_budget_usd));
    if arguments.dry_run {
        print(&session.report(None), output);
        return Ok(0);
    }

    let (stop, signalled) = (CancellationToken::new(), stop_signal());
    let stop_when_asked = async {
        signalled.await;
        stop.cancel();
        std::future::pending().await
    };
    view.begin(session.pending().len(), session.spent_usd());
    let ran = tokio::select! {
        ran = session.run(recollection.as_ref(), &view, &stop) => ran,
        never = stop_when_asked => never,
    };
    view.finish();
    let report = session.report(ran?);
    print(&report, output);
    Ok(match (report.stopped, report.left) {
        (Some(_), _) => exit_code(Status::Aborted),
        (None, 0) => 0,
        (None, _) => FAILED,
    })
}

fn print(report: &Report, output: Output) {
    output.print(report, || report::describe(report));
    if let Some(words) = report::what_is_left(report) {
        log(&words);
    }
}

async fn write_draft(services: &Services, path: PathBuf, limit: u16, output: Output) -> Result<u8> {
    let drafted = draft(services, &path, limit.into()).await?;
    for task in &drafted.left_out {
        log(&format!(
            "note: task {} is left out, because {}.",
            short_id(&task.task_id),
            task.reason
        ));
    }
    output.print(&drafted, || {
        format!(
            "Wrote {} with {}. Read its checks and its budget, and then run:\n{} eval {}",
            drafted.path,
            count(drafted.tasks.len(), "task"),
            services.config.home.command(),
            shell_path(&path),
        )
    });
    Ok(0)
}
