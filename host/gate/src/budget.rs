//! This module limits what judging one call may cost. An agent writes the command, so nothing else
//! bounds that cost.

use std::cell::Cell;
use std::time::Duration;

/// A command and all the scripts inside it share one budget. Once any part of the budget is spent,
/// every step stops, and the command is too involved to judge.
pub struct Budget {
    commands: Cell<usize>,
    bytes: Cell<usize>,
    parser_steps: Cell<usize>,
    deadline: Duration,
    is_spent: Cell<bool>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            commands: Cell::new(0),
            bytes: Cell::new(0),
            parser_steps: Cell::new(0),
            deadline: processor_time() + LONGEST_WORK,
            is_spent: Cell::new(false),
        }
    }
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.is_spent.get()
    }

    /// Gives up unless a bound holds. Like the methods below, it returns whether to go on.
    pub fn require(&self, is_within_bound: bool) -> bool {
        if !is_within_bound {
            self.is_spent.set(true);
        }
        !self.is_spent()
    }

    pub fn has_time(&self) -> bool {
        !self.is_spent() && self.require(processor_time() < self.deadline)
    }

    pub fn take_command(&self) -> bool {
        self.take(&self.commands, 1, MOST_COMMANDS)
    }

    /// Counts a piece of text that is made or copied.
    pub fn take_text(&self, length: usize) -> bool {
        self.take(&self.bytes, length + STRING_OVERHEAD, MOST_BYTES)
    }

    pub fn take_parser_steps(&self, steps: usize) -> bool {
        self.take(&self.parser_steps, steps, MOST_PARSER_STEPS) && self.has_time()
    }

    /// Returns a number that no earlier command of this call had.
    pub fn command_number(&self) -> usize {
        self.commands.get()
    }

    fn take(&self, used: &Cell<usize>, amount: usize, most: usize) -> bool {
        used.set(used.get().saturating_add(amount));
        self.require(used.get() <= most)
    }
}

/// Returns this thread's own processor time, so that a busy machine changes no verdict.
fn processor_time() -> Duration {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

const MOST_COMMANDS: usize = 2000;
const MOST_BYTES: usize = 16 << 20;
const STRING_OVERHEAD: usize = 64;
const MOST_PARSER_STEPS: usize = 150_000;
const LONGEST_WORK: Duration = Duration::from_millis(500);
