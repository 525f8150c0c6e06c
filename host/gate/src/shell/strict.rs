//! Reads a script for an allow-list. Whereas the rest of `shell` does its best with anything, this
//! reader takes only plain commands, pipes, lists and substitutions, and says what else it has met.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::parse::parse;
use crate::budget::Budget;
use hermes_util::text::{one_line, regex};

#[derive(Default)]
pub struct PlainScript {
    /// Each command is a list of words. `None` stands for what only the shell knows, such as a
    /// variable.
    pub commands: Vec<Vec<Option<String>>>,
    pub writes_files: bool,
}

/// Returns the script, or as an error the part of it that cannot be read.
pub fn read_plain(script: &str) -> Result<PlainScript, String> {
    // The parser takes some control characters for spaces, and the shell does not.
    if script.contains(|letter: char| letter.is_control() && !"\n\t".contains(letter)) {
        return Err("a control character".into());
    }
    let tree = (script.len() <= LONGEST_SCRIPT).then(|| parse(script, &Budget::default()));
    let tree = tree.flatten().ok_or("so long a command")?;
    let mut reader = Reader { script, found: PlainScript::default() };
    reader.read(tree.root_node(), 0)?;
    Ok(reader.found)
}

struct Reader<'a> {
    script: &'a str,
    found: PlainScript,
}

impl<'a> Reader<'a> {
    fn source(&self, node: Node) -> &'a str {
        self.script.get(node.byte_range()).unwrap_or_default()
    }

    fn read(&mut self, node: Node, depth: usize) -> Result<(), String> {
        let source = self.source(node);
        let is_readable = match node.kind() {
            _ if node.has_error() || depth > DEEPEST => false,
            "program" | "list" | "pipeline" | "subshell" | "negated_command" => true,
            "process_substitution" | "command_name" | "concatenation" => true,
            // The shell reads what is between backticks twice, and drops escapes in between. It
            // also ends them at a backtick in a here-document.
            "command_substitution" => {
                !(source.trim_start().starts_with('`')
                    && (source.contains('\\') || source.contains("<<")))
            }
            "redirected_statement" => {
                node.child_by_field_name("body").is_some() && self.is_one_line(node)
            }
            "command" => self.note_command(node),
            "heredoc_redirect" if self.is_quoted_document(node) => {
                // By itself, `cat` only passes the text on.
                let is_own = node.prev_sibling().is_some_and(|it| self.source(it) == "cat");
                self.found.commands.pop_if(|_| is_own);
                return Ok(());
            }
            "file_redirect" => self.note_redirect(node),
            "string" => self.is_plain_string(node),
            "word" => PLAIN_WORD.is_match(source),
            "simple_expansion" | "expansion" => return self.accept(node, &VARIABLE),
            "raw_string" => return self.accept(node, &SINGLE_QUOTED),
            "number" | "file_descriptor" | "string_content" => true,
            "comment" => self.script[..node.start_byte()]
                .chars()
                .next_back()
                .is_none_or(|it| " \t\n".contains(it)),
            _ => false,
        };
        if !is_readable {
            return Err(unreadable(source));
        }
        node.named_children(&mut node.walk()).try_for_each(|child| self.read(child, depth + 1))
    }

    fn accept(&self, node: Node, shape: &Regex) -> Result<(), String> {
        let source = self.source(node);
        if shape.is_match(source) { Ok(()) } else { Err(unreadable(source)) }
    }

    fn note_command(&mut self, node: Node) -> bool {
        let word = |child: Node| {
            let source = Some(self.source(child)).filter(|source| LITERAL.is_match(source))?;
            shlex::split(source)?.pop()
        };
        let is_word = |child: &Node| child.kind() != "file_redirect";
        let words = node.named_children(&mut node.walk()).filter(is_word).map(word).collect();
        self.found.commands.push(words);
        self.is_one_line(node)
    }

    /// The parser counts words that follow a redirection as a part of it, so there must be none.
    fn note_redirect(&mut self, node: Node) -> bool {
        let source = self.source(node);
        self.found.writes_files |= !HARMLESS_REDIRECT.is_match(source);
        // Bash opens a connection for these names.
        let is_socket = ["/dev/tcp", "/dev/udp"].iter().any(|name| source.contains(name));
        !is_socket
            && node.children_by_field_name("destination", &mut node.walk()).count() <= 1
            && self.is_one_line(node)
    }

    /// Says whether the node is a here-document in which nothing is substituted, and which the shell
    /// ends where the parser does.
    fn is_quoted_document(&self, node: Node) -> bool {
        let Some(parts) = QUOTED_DOCUMENT.captures(self.source(node)) else { return false };
        let (tag, body) = (parts["tag"].trim_matches(['\'', '"']), &parts["body"]);
        let after = &self.script[node.end_byte()..];
        &parts["end"] == tag
            && (after.is_empty() || after.starts_with('\n'))
            && !body.lines().any(|line| line.trim_start().starts_with(tag))
            // In the Bash of macOS, a parenthesis in the text closes a substitution around it.
            && !(cfg!(target_os = "macos") && body.contains(')'))
    }

    /// Says whether the shell too sees the node's parts as separate words of one command.
    fn is_one_line(&self, node: Node) -> bool {
        let parts: Vec<Node> = node.children(&mut node.walk()).collect();
        parts.windows(2).all(|pair| {
            let gap = &self.script[pair[0].end_byte()..pair[1].start_byte()];
            let may_touch = node.kind() == "file_redirect" || pair[1].kind().ends_with("_redirect");
            (gap.is_empty() && may_touch) || SPACE.is_match(gap)
        })
    }

    /// Says whether nothing is substituted in the string but the parts that the parser has found.
    fn is_plain_string(&self, node: Node) -> bool {
        let (mut start, mut is_plain) =
            (node.start_byte() + 1, self.source(node).trim_start().starts_with('"'));
        for part in node.named_children(&mut node.walk()).filter(|it| it.kind() != "string_content")
        {
            is_plain &= self
                .script
                .get(start..part.start_byte())
                .is_some_and(|it| QUOTED_TEXT.is_match(it));
            start = part.end_byte();
        }
        is_plain
            && self
                .script
                .get(start..node.end_byte() - 1)
                .is_some_and(|it| QUOTED_TEXT.is_match(it))
    }
}

fn unreadable(source: &str) -> String {
    format!("`{}`", one_line(source, 80))
}

static PLAIN_WORD: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^([^ \t\n\\$`;&|<>()'"]|\\[^\n])+$"#));
static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^([\w./:=@+-]|'[^']*'|"[^"$`\\]*")+$"#));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| regex(r"^ *\$(\w+|\?|\{\w+\})$"));
static SINGLE_QUOTED: LazyLock<Regex> = LazyLock::new(|| regex(r"^'[^']*'$"));
/// A dollar sign is plain text at the end of a string, or before a space or the like.
static QUOTED_TEXT: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^([^$`"\\]|\\(?s:.)|\$[ |)/']|\$\\\|)*\$?$"#));
static QUOTED_DOCUMENT: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^<< ?(?<tag>'\w+'|"\w+")\n(?<body>(?s:.*\n)?)(?<end>\w+)$"#));
static SPACE: LazyLock<Regex> = LazyLock::new(|| regex(r"^[ \t]([ \t]|\\\n)*$"));
static HARMLESS_REDIRECT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(\d?>&\d|(\d?|&)>>? */dev/null|< *[\w./-]+)$"));

const LONGEST_SCRIPT: usize = 100_000;
const DEEPEST: usize = 200;
