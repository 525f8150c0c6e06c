//! Implements `route`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use super::output::{Output, stream};
use super::remote::Remote;
use super::target::Target;
use super::task_args::task_text;
use hermes_core::pattern::Brief;
use hermes_core::task::{LONGEST_TASK, UNKNOWN, check_text, too_long};
use hermes_engine::routing::{Route, Router};
use hermes_util::error::{Error, Result};
use hermes_util::plain_text::decode_text;

/// A voter routes many tasks, and looks the patterns up only once.
enum Voter<'a> {
    Home { router: Box<Router>, runner: String },
    Host(&'a Remote),
}

impl<'a> Voter<'a> {
    async fn new(target: &'a Target) -> Result<Self> {
        match target {
            Target::Home(home) => {
                let config = home.config.load()?;
                Ok(Self::Home {
                    router: home.routing.router(&config).await?.into(),
                    runner: config.runner,
                })
            }
            Target::Host(host) => Ok(Self::Host(host)),
        }
    }

    async fn route(&self, text: &str) -> Result<Route> {
        match self {
            Self::Home { router, runner } => {
                Ok(router.route(&Brief::for_runner("route", text, runner)).await)
            }
            Self::Host(host) => host.route(text).await,
        }
    }
}

pub async fn route(
    target: &Target,
    text: Option<String>,
    each: Option<PathBuf>,
    output: Output,
) -> Result<u8> {
    let print = |route: Route| {
        let line = || format!("{} ({:.2}): {}", route.pattern, route.confidence, route.reasoning);
        stream(&(output.render(&route, line) + "\n"));
    };
    let Some(path) = each else {
        let text = task_text(text.unwrap_or_default())?;
        check_text(&text)?;
        print(Voter::new(target).await?.route(&text).await?);
        return Ok(0);
    };

    let refuse = |why: String| Error::Usage(format!("cannot read {}: {why}", path.display()));
    let unreadable = |error| refuse(format!("{error}. Pass a file with a task on each line"));
    let mut file = BufReader::<Box<dyn Read>>::new(match path.as_os_str() == "-" {
        true => Box::new(std::io::stdin()),
        false => Box::new(File::open(&path).map_err(unreadable)?),
    });
    let voter = Voter::new(target).await?;
    let mut blank_lines = 0;
    for number in 1.. {
        let mut line = Vec::new();
        match file
            .by_ref()
            .take(LONGEST_TASK as u64 + 1)
            .read_until(b'\n', &mut line)
            .map_err(unreadable)?
        {
            0 => break,
            length if length > LONGEST_TASK => return Err(too_long().into()),
            _ => {}
        }
        let text = decode_text(&line, LONGEST_TASK)
            .map_err(|fault| refuse(format!("line {number}: {fault}")))?;
        for text in text.lines().map(str::trim) {
            if text.is_empty() {
                blank_lines += 1;
                continue;
            }
            // Blank lines between tasks get answers too, so that the answers line up with the file.
            for _ in 0..std::mem::take(&mut blank_lines) {
                print(Route::new(UNKNOWN, 0.0, "the line is empty"));
            }
            print(voter.route(text).await?);
        }
    }
    Ok(0)
}
