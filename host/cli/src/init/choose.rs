//! Tries the guesses in turn, until one sets the project up and passes its tests.

use anyhow::Result;

use super::guess::Guess;
use crate::trying::{Tried, try_check, try_command, try_set_up};
use hermes_config::{PROJECT_FILE, ProjectConfig};
use hermes_engine::workbench::{Order, Workbench, Workshop};

#[derive(Clone)]
pub struct Attempt {
    /// The guess has lost the steps that failed.
    pub guess: Guess,
    pub set_up: Option<Tried>,
    pub steps: Vec<Tried>,
    pub check: Option<Tried>,
}

/// Later variants are better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Merit {
    NoSetUp,
    CheckFails,
    RunsNoTest,
    /// The project's own tests fail, as they may well do on any machine.
    TestsFail,
    LacksReport,
    Works,
}

/// Returns the first attempt that works, or else the one that has come furthest.
pub async fn choose(
    workshop: &Workshop,
    order: &Order,
    guesses: &[Guess],
) -> Result<Option<Attempt>> {
    let mut best: Option<Attempt> = None;
    // What one set-up has installed must not help another.
    for alike in guesses.chunk_by(|one, other| one.setup == other.setup).take(MOST_SET_UPS) {
        let workbench = workshop.open(order).await?;
        let set_up = try_set_up(&workbench, &settings_of(&alike[0])?).await;
        let mut steps = Vec::new();
        for guess in alike {
            let attempt = attempt(&workbench, guess, set_up.clone(), &mut steps).await?;
            let merit = attempt.merit();
            if best.as_ref().is_none_or(|best| merit > best.merit()) {
                best = Some(attempt);
            }
            if matches!(merit, Merit::Works | Merit::NoSetUp) {
                break;
            }
        }
        workbench.close().await;
        // Another toolchain's tests are no stand-in for a suite that runs and fails.
        if best
            .as_ref()
            .is_some_and(|best| best.merit() >= Merit::LacksReport || best.has_real_failures())
        {
            break;
        }
    }
    Ok(best)
}

async fn attempt(
    workbench: &Workbench,
    guess: &Guess,
    set_up: Option<Tried>,
    steps: &mut Vec<Tried>,
) -> Result<Attempt> {
    if set_up.as_ref().is_some_and(|it| !it.passed) {
        return Ok(Attempt { guess: guess.clone(), set_up, steps: Vec::new(), check: None });
    }
    for step in &guess.steps {
        if steps.iter().all(|tried| tried.command != *step) {
            steps.push(try_command(workbench.command("step from CI", step)).await);
        }
    }
    let tests_alone = Guess { steps: Vec::new(), ..guess.clone() };
    let check = try_check(workbench, &settings_of(&tests_alone)?).await;
    let passed = steps.iter().filter(|step| step.passed).map(|step| step.command.clone());
    let guess = Guess { steps: passed.collect(), ..tests_alone };
    Ok(Attempt { guess, set_up, steps: steps.clone(), check })
}

impl Attempt {
    fn merit(&self) -> Merit {
        match (&self.set_up, &self.check) {
            (Some(set_up), _) if !set_up.passed => Merit::NoSetUp,
            (_, None) => Merit::RunsNoTest,
            (_, Some(check)) => match (check.passed, check.tests) {
                (true, Some(0)) => Merit::RunsNoTest,
                (true, _) if check.report_problem.is_some() => Merit::LacksReport,
                (true, _) => Merit::Works,
                (false, Some(1..)) => Merit::TestsFail,
                (false, _) => Merit::CheckFails,
            },
        }
    }

    /// A missing dependency shows as a few failures too, of the files that import it.
    fn has_real_failures(&self) -> bool {
        self.check.as_ref().is_some_and(|check| !check.passed && check.tests > Some(FEW_TESTS))
    }
}

/// Reads the guess as a task will read it.
fn settings_of(guess: &Guess) -> Result<ProjectConfig> {
    Ok(ProjectConfig::parse(super::project_file(guess).into(), PROJECT_FILE.as_ref())?)
}

const MOST_SET_UPS: usize = 4;
const FEW_TESTS: usize = 20;
