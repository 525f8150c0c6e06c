//! This module tracks what the shell knows when it comes to a command.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use crate::budget::Budget;
use crate::resolve::LONGEST_PATH;
use hermes_util::path::without_dots;

/// This character stands in a word for a part whose value is not known.
pub const UNKNOWN: char = '\u{1}';

/// Every command keeps a context, so copies share their parts.
#[derive(Clone)]
pub struct Context {
    pub cwd: Rc<Path>,
    /// A condition is set where the shell may skip the command. Commands with the same number run
    /// or are skipped together.
    pub condition: Option<usize>,
    /// The command runs on another machine.
    pub is_remote: bool,
    variables: Rc<BTreeMap<Rc<str>, Rc<str>>>,
    /// `pushd` has left these folders behind.
    pushed: Rc<Vec<Rc<Path>>>,
}

impl Default for Context {
    fn default() -> Self {
        Self::new(Path::new(&format!("/{UNKNOWN}")))
    }
}

impl Context {
    pub fn new(cwd: &Path) -> Self {
        let (variables, pushed) = Default::default();
        Self { cwd: cwd.into(), condition: None, is_remote: false, variables, pushed }
    }

    pub fn remote() -> Self {
        Self { is_remote: true, ..Self::default() }
    }

    /// Returns a variable's value, if the script has set it.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|value| &**value)
    }

    pub fn expand(&self, name: &str) -> String {
        match name {
            "PWD" => self.cwd.to_string_lossy().into_owned(),
            _ => self.get(name).map_or(UNKNOWN.into(), String::from),
        }
    }

    pub fn set(&mut self, name: &str, value: &str, budget: &Budget) {
        let count = self.variables.len();
        let copied = if Rc::strong_count(&self.variables) > 1 { count * ENTRY_BYTES } else { 0 };
        if budget.require(count < MOST_VARIABLES) && budget.take_text(copied + name.len()) {
            let value = if value.len() > LONGEST_VALUE { &UNKNOWN.to_string() } else { value };
            Rc::make_mut(&mut self.variables).insert(name.into(), value.into());
        }
    }

    pub fn enter(&mut self, folder: &str, budget: &Budget) {
        let cwd = without_dots(&self.cwd.join(folder));
        let length = cwd.as_os_str().len();
        if budget.require(length <= LONGEST_PATH) && budget.take_text(length) {
            self.set("OLDPWD", &self.expand("PWD"), budget);
            self.cwd = cwd.into();
        }
    }

    /// Takes on what a command does to the shell's folder.
    pub fn follow(&mut self, words: &[String], budget: &Budget) {
        let Some((program, arguments)) = words.split_first() else { return };
        let operand = arguments.iter().find(|word| *word == "-" || !word.starts_with('-'));
        let folder = match (program.as_str(), operand) {
            ("cd", None) => self.expand("HOME"),
            ("cd", Some(folder)) if folder == "-" => self.expand("OLDPWD"),
            ("cd", Some(folder)) => folder.clone(),
            ("pushd", Some(folder)) => {
                budget.take_text(self.pushed.len() * ENTRY_BYTES);
                Rc::make_mut(&mut self.pushed).push(self.cwd.clone());
                folder.clone()
            }
            ("popd", _) => match Rc::make_mut(&mut self.pushed).pop() {
                Some(folder) => folder.to_string_lossy().into_owned(),
                None => UNKNOWN.into(),
            },
            _ => return,
        };
        self.enter(&folder, budget);
    }
}

const MOST_VARIABLES: usize = 500;
const LONGEST_VALUE: usize = 4096;
const ENTRY_BYTES: usize = 64;
