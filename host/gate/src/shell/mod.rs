//! Finds the simple commands in a shell script, in order, with their words as the shell would make
//! them as far as that can be known beforehand.

mod context;
mod documents;
mod parse;
mod strict;
mod words;

use std::rc::Rc;

use tree_sitter::Node;

pub use self::context::{Context, UNKNOWN};
use self::documents::Script;
pub use self::strict::read_plain;
use super::budget::Budget;

#[derive(Clone, Default)]
pub struct Simple {
    pub words: Vec<String>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// The input is a here-document, or what an `echo` pipes into the command.
    pub input: Option<Rc<str>>,
    /// These are the words of the first command in the pipeline, if that is another command.
    pub piped_from: Option<Rc<[String]>>,
    /// If the command prints the current git branch, this mark stands for that name in later words.
    pub branch_mark: Option<String>,
    pub context: Context,
}

/// Returns a script's simple commands. The list is incomplete if the budget is spent when the call
/// returns.
pub fn commands(script: &str, context: Context, budget: &Budget) -> Vec<Simple> {
    read(script, context, budget, 0)
}

fn read(written: &str, context: Context, budget: &Budget, depth: usize) -> Vec<Simple> {
    if !budget.require(written.len() <= LONGEST_SCRIPT) {
        return Vec::new();
    }
    let Some(script) = Script::read(written, budget) else { return Vec::new() };
    let mut walk = Walk { script: &script, budget, context, found: Vec::new(), depth, rounds: 1 };
    walk.statement(script.tree.root_node());
    walk.found
}

struct Walk<'a> {
    script: &'a Script<'a>,
    budget: &'a Budget,
    context: Context,
    found: Vec<Simple>,
    depth: usize,
    /// The enclosing loops cause the current part to be read this many times.
    rounds: usize,
}

impl<'a> Walk<'a> {
    fn source(&self, node: Node) -> &'a str {
        self.script.source.get(node.byte_range()).unwrap_or_default()
    }

    fn nested(&mut self, work: impl FnOnce(&mut Self)) {
        if self.budget.require(self.depth <= DEEPEST) && self.budget.take_text(0) {
            self.depth += 1;
            work(self);
            self.depth -= 1;
        }
    }

    fn statements<'tree>(&mut self, nodes: impl IntoIterator<Item = Node<'tree>>) {
        for node in nodes {
            self.statement(node);
        }
    }

    fn statement(&mut self, node: Node) {
        self.nested(|walk| match node.kind() {
            "command" => walk.command(node),
            "redirected_statement" => walk.redirected(node),
            "variable_assignment" => walk.assign(node),
            "declaration_command" => walk.declare(node),
            "pipeline" => walk.pipeline(node),
            "list" => walk.list(node),
            "for_statement" => walk.for_loop(node),
            "subshell" | "command_substitution" | "process_substitution" => {
                let outer = walk.context.clone();
                walk.statements(children(node));
                walk.context = outer;
            }
            "if_statement"
            | "elif_clause"
            | "else_clause"
            | "case_item"
            | "while_statement"
            | "function_definition" => walk.perhaps(node.start_byte(), children(node)),
            // The shell runs what comes before a mistake, and may understand what the parser did not.
            "ERROR" => {
                let (words, others): (Vec<_>, Vec<_>) =
                    children(node).into_iter().partition(is_word);
                let words = words.into_iter().flat_map(|word| walk.words(word)).collect();
                walk.push(words);
                walk.statements(others);
            }
            // A here-document's substitutions are read with its redirection.
            "heredoc_body" => {}
            _ => walk.statements(children(node)),
        });
    }

    /// Reads what the shell may skip.
    fn perhaps<'tree>(&mut self, condition: usize, nodes: impl IntoIterator<Item = Node<'tree>>) {
        let outer = self.context.condition.replace(condition);
        self.statements(nodes);
        self.context.condition = outer;
    }

    /// `a && b && c` nests to the left, so its lists all start at one byte and share a condition.
    fn list(&mut self, node: Node) {
        let mut parts = children(node).into_iter();
        self.statements(parts.next());
        let operator = node.child(1).filter(|operator| operator.kind() == "||");
        self.perhaps(operator.unwrap_or(node).start_byte(), parts);
    }

    /// A short loop over known words is read once for each word.
    fn for_loop(&mut self, node: Node) {
        let listed: Vec<Node> = node.children_by_field_name("value", &mut node.walk()).collect();
        let mut values: Vec<String> = listed.into_iter().flat_map(|it| self.words(it)).collect();
        let outer = self.rounds;
        if values.is_empty() || outer * values.len() > MOST_ROUNDS {
            values = vec![UNKNOWN.into()];
        }
        self.rounds *= values.len();
        let name = node.child_by_field_name("variable").map_or("", |name| self.source(name));
        for value in values {
            self.context.set(name, &value, self.budget);
            self.statements(node.child_by_field_name("body"));
        }
        self.rounds = outer;
        self.statements(children(node).into_iter().filter(Node::is_error));
    }

    fn pipeline(&mut self, node: Node) {
        let (first, mut piped_from) = (self.found.len(), None);
        for stage in children(node) {
            // After a here-document's opening, the pipeline starts with its `|`.
            let is_piped = stage.start_byte() > node.start_byte();
            let (before, output) = (self.found.len(), is_piped.then(|| self.last_output()));
            if before > first && piped_from.is_none() {
                piped_from = Some(Rc::from(self.found[before - 1].words.as_slice()));
            }
            self.statement(stage);
            if let Some(next) = self.found[before..].last_mut() {
                next.input = next.input.take().or(output.flatten());
                next.piped_from = piped_from.clone();
            }
        }
    }

    fn last_output(&self) -> Option<Rc<str>> {
        let last = self.found.last()?;
        match last.words.first()?.as_str() {
            "echo" | "printf" => Some(last.words[1..].join(" ").into()),
            "cat" => last.input.clone(),
            _ => None,
        }
    }

    fn command(&mut self, node: Node) {
        let (mut words, mut redirects, mut settings) = (Vec::new(), Vec::new(), Vec::new());
        for child in children(node) {
            match child.kind() {
                kind if kind.ends_with("_redirect") => redirects.push(child),
                "variable_assignment" => settings.push(self.assignment(child)),
                "subshell" => self.statements(children(child)),
                _ => words.extend(self.words(child)),
            }
        }
        let target = self.push(words);
        for (name, value) in settings {
            self.found[target].context.set(name, &value, self.budget);
        }
        for redirect in redirects {
            self.redirect(redirect, target);
        }
        self.context.follow(&self.found[target].words, self.budget);
    }

    /// Returns the command's index.
    fn push(&mut self, words: Vec<String>) -> usize {
        self.budget.take_command();
        self.found.push(Simple { words, context: self.context.clone(), ..Simple::default() });
        self.found.len() - 1
    }

    fn redirected(&mut self, node: Node) {
        let (redirects, body): (Vec<_>, Vec<_>) =
            children(node).into_iter().partition(|child| child.kind().ends_with("_redirect"));
        let before = self.found.len();
        self.statements(body);
        if self.found.len() == before {
            self.push(Vec::new());
        }
        let target = self.found.len() - 1;
        for redirect in redirects {
            self.redirect(redirect, target);
        }
    }

    fn redirect(&mut self, node: Node, target: usize) {
        let parts = children(node);
        let is_document = node.kind() == "heredoc_redirect";
        let document = self.document(&parts, target);
        let operator = self.source(node).trim_start_matches(char::is_numeric);
        let mut has_file = is_document;
        for part in parts {
            if part.kind().ends_with("_redirect") {
                self.nested(|walk| walk.redirect(part, target));
            } else if !is_word(&part) {
                self.statement(part);
            } else {
                // The parser counts the words that follow a redirection as part of it.
                let words = self.words(part);
                let command = &mut self.found[target];
                match std::mem::replace(&mut has_file, true) {
                    true => command.words.extend(words),
                    false if node.kind() == "herestring_redirect" => {
                        command.input = Some(words.join(" ").into())
                    }
                    false if operator.starts_with(">&") && part.kind() == "number" => {}
                    false if operator.starts_with(['>', '&']) => command.writes.extend(words),
                    false => command.reads.extend(words),
                }
            }
        }
        for script in documents::substitutions(document, self.budget) {
            let depth = self.depth + DEEPEST / 10;
            self.found.extend(read(script, self.context.clone(), self.budget, depth));
        }
    }

    /// Gives a command its here-document, and returns the text in which the shell substitutes.
    fn document(&mut self, parts: &[Node], target: usize) -> &'a str {
        let part = |kind| parts.iter().find(|part| part.kind() == kind);
        let (Some(start), Some(body)) = (part("heredoc_start"), part("heredoc_body")) else {
            return "";
        };
        let text = self.script.document(body.byte_range());
        self.budget.take_text(text.len());
        self.found[target].input = Some(text.into());
        if self.source(*start).contains(['\'', '"', '\\']) { "" } else { text }
    }

    /// `export` and its like also take an assignment that is quoted, or made by an expansion.
    fn declare(&mut self, node: Node) {
        for child in children(node) {
            if !is_word(&child) {
                self.statement(child);
                continue;
            }
            for word in self.words(child) {
                if let Some((name, value)) = word.split_once('=') {
                    self.context.set(name, value, self.budget);
                }
            }
        }
    }

    fn assign(&mut self, node: Node) {
        let (name, value) = self.assignment(node);
        self.context.set(name, &value, self.budget);
    }

    fn assignment(&mut self, node: Node) -> (&'a str, String) {
        let value = node.child_by_field_name("value").map(|value| self.text(value));
        let name = node.child_by_field_name("name").map_or("", |name| self.source(name));
        (name, value.unwrap_or_default())
    }
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn is_word(node: &Node) -> bool {
    let kinds = "word string raw_string ansi_c_string concatenation number simple_expansion expansion command_name";
    kinds.split(' ').any(|kind| kind == node.kind())
}

const LONGEST_SCRIPT: usize = 1 << 20;
const DEEPEST: usize = 300;
const MOST_ROUNDS: usize = 24;
