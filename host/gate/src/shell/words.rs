//! Makes words as the shell does: quotes, variables, braces and a few substitutions.

use std::path::Path;

use tree_sitter::Node;

use super::{UNKNOWN, Walk, children};
use hermes_util::path::without_dots;

impl Walk<'_> {
    /// An unquoted variable, or a list in braces, may make several words.
    pub(super) fn words(&mut self, node: Node) -> Vec<String> {
        let node = node.named_child(0).filter(|_| node.kind() == "command_name").unwrap_or(node);
        let text = self.text(node);
        let is_brace = |part: &Node| self.source(*part) == "{";
        match node.kind() {
            "simple_expansion" | "expansion" => {
                let words = text.split_whitespace();
                words.take_while(|it| self.budget.take_text(it.len())).map(String::from).collect()
            }
            "concatenation" if children(node).iter().any(is_brace) => self.without_braces(text),
            _ => vec![text],
        }
    }

    fn without_braces(&self, word: String) -> Vec<String> {
        let (mut done, mut pending) = (Vec::new(), vec![word]);
        while let Some(word) = pending.pop() {
            let Some((before, choices, after)) = innermost_list(&word) else {
                done.push(word);
                continue;
            };
            for choice in choices.rsplit(',') {
                if !self.budget.take_text(word.len()) {
                    return done;
                }
                pending.push([before, choice, after].concat());
            }
        }
        done
    }

    pub(super) fn text(&mut self, node: Node) -> String {
        let source = self.source(node);
        let mut text = String::new();
        self.nested(|walk| {
            text = match node.kind() {
                "word" => match source.strip_prefix('~') {
                    Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                        walk.context.expand("HOME") + &unescape(rest, None)
                    }
                    _ => unescape(source, None),
                },
                "raw_string" | "ansi_c_string" => {
                    source.trim_start_matches('$').trim_matches('\'').into()
                }
                "string" => walk.quoted(node),
                "concatenation" => children(node).into_iter().map(|part| walk.text(part)).collect(),
                "number" | "brace_expression" => source.into(),
                "command_substitution" => walk.substitution(node),
                kind => {
                    walk.statement(node);
                    walk.expansion(if kind.ends_with("expansion") { source } else { "" })
                }
            }
        });
        self.budget.take_text(text.len());
        text
    }

    /// Expands `$name` and `${name}`. It also expands `${name:-other}` and `${name:?}`, if the
    /// variable has a value.
    fn expansion(&self, source: &str) -> String {
        let inner = source.trim_start().trim_start_matches(['$', '{']).trim_end_matches('}');
        let guarded = inner.split_once(":-").or(inner.split_once(":?"));
        self.context.expand(guarded.map_or(inner, |(name, _)| name))
    }

    fn quoted(&mut self, node: Node) -> String {
        let script = self.script;
        let (mut text, mut position) = (String::new(), node.start_byte() + 1);
        let literal =
            |from, to| unescape(script.source.get(from..to).unwrap_or_default(), Some("$`\"\\\n"));
        for part in children(node).into_iter().filter(|part| part.kind() != "string_content") {
            // The parser counts spaces before an expansion as part of it.
            text += &literal(position, part.end_byte() - self.source(part).trim_start().len());
            text += &self.text(part);
            position = part.end_byte();
        }
        text + &literal(position, node.end_byte().saturating_sub(1))
    }

    /// The idioms for "this branch" and for a folder have a known output.
    fn substitution(&mut self, node: Node) -> String {
        let before = self.found.len();
        self.statement(node);
        let is_plain = node.named_child_count() == 1
            && node.named_child(0).is_some_and(|only| only.kind() != "pipeline");
        let Some(last) = self.found[before..].last_mut().filter(|_| is_plain) else {
            return UNKNOWN.into();
        };
        let cwd = &last.context.cwd;
        let path = match last.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["git", "branch", "--show-current"]
            | ["git", "rev-parse", "--abbrev-ref", "HEAD"]
            | ["git", "symbolic-ref", "--short", "HEAD"] => {
                let mark = format!("{UNKNOWN}{}{UNKNOWN}", self.budget.command_number());
                last.branch_mark = Some(mark.clone());
                return mark;
            }
            ["pwd"] | ["git", "rev-parse", "--show-toplevel"] => cwd.to_path_buf(),
            ["realpath", path] | ["readlink", "-f", path] => without_dots(&cwd.join(path)),
            ["dirname", path] if path.contains('/') => {
                Path::new(path).parent().unwrap_or(Path::new("/")).into()
            }
            _ => return UNKNOWN.into(),
        };
        path.to_string_lossy().into_owned()
    }
}

/// Returns the first `{a,b}` that holds no other list, with the text before and after it.
fn innermost_list(word: &str) -> Option<(&str, &str, &str)> {
    let mut opening = None;
    for (at, brace) in word.match_indices(['{', '}']) {
        if brace == "{" {
            opening = Some(at);
        } else if let Some(start) = opening.take().filter(|start| word[*start..at].contains(',')) {
            return Some((&word[..start], &word[start + 1..at], &word[at + 1..]));
        }
    }
    None
}

/// Drops the backslash before any character, or before one of `only`.
fn unescape(source: &str, only: Option<&str>) -> String {
    if !source.contains('\\') {
        return source.into();
    }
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
