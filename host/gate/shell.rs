//! Finds the simple commands in a shell script, in order, with their words as the shell would make
//! them as far as that can be known beforehand.

use std::collections::HashMap;
use std::path::PathBuf;

use tree_sitter::{Node, Parser};

use super::paths::tidy;

/// Stands in a word for a part whose value is not known.
pub const UNKNOWN: char = '\u{1}';

#[derive(Clone, Default)]
pub struct Context {
    pub cwd: PathBuf,
    pub variables: HashMap<String, String>,
}

pub struct Simple {
    pub words: Vec<String>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// A here-document, or what an `echo` pipes into it.
    pub input: Option<String>,
    pub context: Context,
}

/// `None` if the script is too large or too deeply nested to judge.
pub fn commands(script: &str, context: Context) -> Option<Vec<Simple>> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let tree = (script.len() <= LONGEST_SCRIPT).then(|| parser.parse(script, None))??;
    let mut walk = Walk { script, context, found: Vec::new(), depth: 0, gave_up: false };
    walk.statement(tree.root_node());
    (!walk.gave_up).then_some(walk.found)
}

struct Walk<'a> {
    script: &'a str,
    context: Context,
    found: Vec<Simple>,
    depth: usize,
    gave_up: bool,
}

impl Walk<'_> {
    fn statement(&mut self, node: Node) {
        self.nested(|walk| match node.kind() {
            "command" => walk.command(node),
            "redirected_statement" => {
                let (redirects, body): (Vec<_>, Vec<_>) = children(node)
                    .into_iter()
                    .partition(|child| child.kind().ends_with("_redirect"));
                let before = walk.found.len();
                body.into_iter().for_each(|child| walk.statement(child));
                if walk.found.len() == before {
                    walk.push(Vec::new());
                }
                let target = walk.found.len() - 1;
                redirects.into_iter().for_each(|redirect| walk.redirect(redirect, target));
            }
            "variable_assignment" => walk.assign(node),
            "pipeline" => children(node).into_iter().for_each(|stage| walk.pipe_into(stage)),
            "subshell" | "command_substitution" | "process_substitution" => {
                let outer = walk.context.clone();
                children(node).into_iter().for_each(|child| walk.statement(child));
                walk.context = outer;
            }
            "for_statement" => {
                if let Some(variable) = node.child_by_field_name("variable") {
                    walk.context.variables.remove(&walk.script[variable.byte_range()]);
                }
                children(node).into_iter().for_each(|child| walk.statement(child));
            }
            // The shell runs what comes before a mistake, and may understand what the parser did not.
            "ERROR" => {
                let (words, others): (Vec<_>, Vec<_>) =
                    children(node).into_iter().partition(is_word);
                let words = words.into_iter().flat_map(|word| walk.words(word)).collect();
                walk.push(words);
                others.into_iter().for_each(|child| walk.statement(child));
            }
            _ => children(node).into_iter().for_each(|child| walk.statement(child)),
        });
    }

    fn nested(&mut self, work: impl FnOnce(&mut Self)) {
        self.gave_up |= self.depth > DEEPEST || self.found.len() > MOST_COMMANDS;
        if !self.gave_up {
            self.depth += 1;
            work(self);
            self.depth -= 1;
        }
    }

    fn pipe_into(&mut self, stage: Node) {
        let output = self.found.last().and_then(|last| match last.words.first()?.as_str() {
            "echo" | "printf" => Some(last.words[1..].join(" ")),
            "cat" => last.input.clone(),
            _ => None,
        });
        let (before, is_piped) = (self.found.len(), stage.prev_sibling().is_some());
        self.statement(stage);
        if let Some(next) =
            self.found[before..].last_mut().filter(|next| is_piped && next.input.is_none())
        {
            next.input = output;
        }
    }

    fn command(&mut self, node: Node) {
        let (mut words, mut redirects) = (Vec::new(), Vec::new());
        for child in children(node) {
            match child.kind() {
                kind if kind.ends_with("_redirect") => redirects.push(child),
                "variable_assignment" | "subshell" => {
                    children(child).into_iter().for_each(|it| self.statement(it))
                }
                _ => words.extend(self.words(child)),
            }
        }
        let destination = match words.split_first() {
            Some((program, rest)) if program == "cd" || program == "pushd" => {
                let folder = rest.iter().find(|word| !word.starts_with('-'));
                folder.or(self.context.variables.get("HOME").filter(|_| rest.is_empty())).cloned()
            }
            _ => None,
        };
        let target = self.found.len();
        self.push(words);
        redirects.into_iter().for_each(|redirect| self.redirect(redirect, target));
        if let Some(folder) = destination {
            self.context.cwd = tidy(&self.context.cwd.join(folder));
        }
    }

    fn push(&mut self, words: Vec<String>) {
        let (reads, writes, context) = (Vec::new(), Vec::new(), self.context.clone());
        self.found.push(Simple { words, reads, writes, input: None, context });
    }

    fn redirect(&mut self, node: Node, target: usize) {
        let parts = children(node);
        if node.kind() == "heredoc_redirect" {
            let body = parts.iter().find(|part| part.kind() == "heredoc_body");
            self.found[target].input = body.map(|body| self.script[body.byte_range()].into());
        }
        let is_write = self.script[node.byte_range()]
            .trim_start_matches(char::is_numeric)
            .starts_with(['>', '&']);
        let mut has_file = node.kind() == "heredoc_redirect";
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
                        command.input = Some(words.join(" "))
                    }
                    false if is_write => command.writes.extend(words),
                    false => command.reads.extend(words),
                }
            }
        }
    }

    fn assign(&mut self, node: Node) {
        let value =
            node.child_by_field_name("value").map(|value| self.text(value)).unwrap_or_default();
        if let Some(name) = node.child_by_field_name("name") {
            let value = if value.len() > LONGEST_VALUE { UNKNOWN.into() } else { value };
            self.gave_up |= self.context.variables.len() > MOST_VARIABLES;
            self.context.variables.insert(self.script[name.byte_range()].into(), value);
        }
    }

    /// An unquoted variable may hold several words.
    fn words(&mut self, node: Node) -> Vec<String> {
        let node = node.named_child(0).filter(|_| node.kind() == "command_name").unwrap_or(node);
        let text = self.text(node);
        match node.kind() {
            "simple_expansion" | "expansion" => text.split_whitespace().map(String::from).collect(),
            _ => vec![text],
        }
    }

    fn text(&mut self, node: Node) -> String {
        let source = &self.script[node.byte_range()];
        let mut text = String::new();
        self.nested(|walk| {
            text = match node.kind() {
                "word" => match source
                    .strip_prefix('~')
                    .filter(|rest| rest.is_empty() || rest.starts_with('/'))
                {
                    Some(rest) => walk.variable("HOME") + &unescape(rest, None),
                    None => unescape(source, None),
                },
                "raw_string" | "ansi_c_string" => {
                    source.trim_start_matches('$').trim_matches('\'').into()
                }
                "string" => walk.quoted(node),
                "concatenation" => children(node).into_iter().map(|part| walk.text(part)).collect(),
                _ if let Some(known) = walk.substitution(source) => known,
                "number" | "brace_expression" => source.into(),
                kind => {
                    let name =
                        source.trim_start().trim_start_matches(['$', '{']).trim_end_matches('}');
                    walk.statement(node);
                    walk.variable(if kind.ends_with("expansion") { name } else { "" })
                }
            }
        });
        text
    }

    fn quoted(&mut self, node: Node) -> String {
        let (mut text, mut position) = (String::new(), node.start_byte() + 1);
        let literal = |script: &str, from, to| {
            unescape(script.get(from..to).unwrap_or_default(), Some("$`\"\\\n"))
        };
        for part in children(node).into_iter().filter(|part| part.kind() != "string_content") {
            // The parser counts spaces before an expansion as part of it.
            let source = &self.script[part.byte_range()];
            text += &literal(self.script, position, part.end_byte() - source.trim_start().len());
            text += &self.text(part);
            position = part.end_byte();
        }
        text + &literal(self.script, position, node.end_byte().saturating_sub(1))
    }

    /// The idioms for "this branch" and "this folder".
    fn substitution(&self, source: &str) -> Option<String> {
        match source.trim().strip_prefix("$(")?.strip_suffix(')')?.trim() {
            "git branch --show-current"
            | "git rev-parse --abbrev-ref HEAD"
            | "git symbolic-ref --short HEAD" => Some("HEAD".into()),
            "pwd" | "git rev-parse --show-toplevel" => Some(self.variable("PWD")),
            _ => None,
        }
    }

    fn variable(&self, name: &str) -> String {
        match name {
            "PWD" => self.context.cwd.to_string_lossy().into_owned(),
            _ => self.context.variables.get(name).cloned().unwrap_or(UNKNOWN.into()),
        }
    }
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn is_word(node: &Node) -> bool {
    let kinds = "word string raw_string ansi_c_string concatenation number simple_expansion expansion command_name";
    kinds.split(' ').any(|kind| kind == node.kind())
}

/// Drops the backslash before any character, or before one of `only`.
fn unescape(source: &str, only: Option<&str>) -> String {
    let (mut text, mut letters) = (String::new(), source.chars().peekable());
    while let Some(letter) = letters.next() {
        match letters.next_if(|next| letter == '\\' && only.is_none_or(|only| only.contains(*next)))
        {
            Some('\n') => {}
            escaped => text.push(escaped.unwrap_or(letter)),
        }
    }
    text
}

const LONGEST_SCRIPT: usize = 1 << 20;
const DEEPEST: usize = 300;
const MOST_COMMANDS: usize = 2000;
const MOST_VARIABLES: usize = 500;
const LONGEST_VALUE: usize = 4096;
