//! This module decides whether a rule covers a call, for agents that do not know Claude Code's
//! rules themselves.

use std::fs;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use regex::bytes::RegexBuilder;

use super::{DenyRules, from_folder, literal, parts, takes_path};
use hermes_core::agent::{ToolCall, canonical_tool};
use hermes_util::files::expand_tilde;
use hermes_util::path::without_dots;
use hermes_util::text::base_name;

#[derive(Debug)]
pub struct Rule {
    pub text: String,
    covers: Covers,
}

#[derive(Debug)]
enum Covers {
    Tools(String),
    Commands(String),
    Domains(String),
    Paths {
        access: Access,
        glob: GlobMatcher,
        is_exception: bool,
    },
    /// The rule names something that only the claude CLI has, such as a kind of subagent.
    NothingHere,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Read,
    Edit,
}

impl Rule {
    pub fn new(text: String, dir: &Path) -> Self {
        let covers = match parts(&text) {
            (tool, None) => Covers::Tools(canonical_tool(tool).into()),
            ("Bash", Some(command)) => Covers::Commands(match command.strip_suffix(":*") {
                Some(prefix) => format!("{prefix} *"),
                None => command.into(),
            }),
            ("WebFetch", Some(detail)) => {
                Covers::Domains(detail.trim_start_matches("domain:").to_lowercase())
            }
            (tool, Some(pattern)) if takes_path(tool) => {
                let reads = ["Read", "Grep", "Glob"].contains(&tool);
                let access = if reads { Access::Read } else { Access::Edit };
                let is_exception = pattern.starts_with('!');
                match path_glob(pattern.trim_start_matches('!'), dir) {
                    Some(glob) => Covers::Paths { access, glob, is_exception },
                    None => Covers::NothingHere,
                }
            }
            _ => Covers::NothingHere,
        };
        Self { text, covers }
    }
}

/// Each method returns the rule that denies, as it is written.
impl DenyRules {
    /// This method may read files, so call it where blocking is allowed.
    pub fn against_call(&self, call: &ToolCall) -> Option<&str> {
        let cwd = self.dir.join(call.cwd.as_deref().unwrap_or_default());
        let path = |key| cwd.join(expand_tilde(Path::new(call.text(key).unwrap_or_default())));
        self.against_tool(&call.tool).or_else(|| match call.tool.as_str() {
            "Read" => self.against_reading(&path("file_path")),
            "Edit" | "Write" => self.against_editing(&path("file_path")),
            "Glob" => self.against_reading(&path("path")),
            "Grep" => self.against_search(&path("path"), call.text("pattern").unwrap_or_default()),
            "Bash" => self.against_script(call.text("command")?, cwd.clone()),
            "WebFetch" => self.against_fetch(&call.subject()),
            _ => None,
        })
    }

    /// Returns a rule that takes the whole tool away.
    pub fn against_tool(&self, tool: &str) -> Option<&str> {
        self.first(|covers| match covers {
            Covers::Tools(name) if name.starts_with("mcp__") => {
                wildcard(name, tool) || tool.starts_with(&format!("{name}__"))
            }
            Covers::Tools(name) => wildcard(name, tool),
            _ => false,
        })
    }

    /// A relative path starts in the task's folder. A link counts as itself and as its target.
    pub fn against_reading(&self, path: &Path) -> Option<&str> {
        self.against_tool("Read").or_else(|| self.against_path(Access::Read, path))
    }

    fn against_editing(&self, path: &Path) -> Option<&str> {
        self.against_path(Access::Edit, path).or_else(|| self.against_path(Access::Read, path))
    }

    fn against_path(&self, access: Access, path: &Path) -> Option<&str> {
        let path = self.dir.join(path);
        [without_dots(&path), followed(&path)]
            .iter()
            .find_map(|path| path.ancestors().find_map(|part| self.against_exactly(access, part)))
    }

    /// As in `.gitignore`, the last rule that matches decides.
    fn against_exactly(&self, wanted: Access, path: &Path) -> Option<&str> {
        for rule in self.rules.iter().rev() {
            if let Covers::Paths { access, glob, is_exception } = &rule.covers
                && *access == wanted
                && glob.is_match(path)
            {
                return (!is_exception).then_some(&rule.text);
            }
        }
        None
    }

    /// The agent's search cannot be told to leave files out, so it is denied if it would show one.
    fn against_search(&self, root: &Path, pattern: &str) -> Option<&str> {
        let any_rule =
            self.first(|covers| matches!(covers, Covers::Paths { access: Access::Read, .. }))?;
        let pattern =
            RegexBuilder::new(pattern).multi_line(true).case_insensitive(true).build().ok();
        let would_show = |file: &Path| match (&pattern, file.metadata()) {
            (Some(pattern), Ok(found)) if found.len() <= LARGEST_SEARCHED => {
                fs::read(file).is_ok_and(|bytes| pattern.is_match(&bytes))
            }
            _ => true,
        };
        if let Some(rule) = self.against_path(Access::Read, root) {
            return Some(rule);
        }
        let (mut folders, mut seen) = (vec![(followed(root), None)], 0);
        while let Some((folder, inherited)) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                seen += 1;
                if seen > MOST_SEARCHED {
                    return Some(any_rule);
                }
                let (path, kind) = (entry.path(), entry.file_type().ok());
                let rule = inherited.or_else(|| self.against_exactly(Access::Read, &path));
                if kind.is_some_and(|it| it.is_dir()) && entry.file_name() != ".git" {
                    folders.push((path, rule));
                } else if rule.is_some() && kind.is_some_and(|it| it.is_file()) && would_show(&path)
                {
                    return rule;
                }
            }
        }
        None
    }

    /// Looks inside quotes, so `sh -c 'a; b'` counts as its commands. The check errs towards
    /// denying.
    fn against_script(&self, script: &str, mut cwd: PathBuf) -> Option<&str> {
        let script = script.replace("\\\n", " ").replace('>', " > ").replace('<', " < ");
        for command in script.split(['\n', ';', '&', '|', '(', ')', '`']) {
            let plain = command.replace(['"', '\'', '\\'], "");
            let words = shlex::split(command).filter(|words| !words.iter().any(|it| it == "-c"));
            let words =
                words.unwrap_or_else(|| plain.split_whitespace().map(String::from).collect());
            let words = without_wrappers(&words);
            if let Some(rule) =
                self.against_command(words).or_else(|| self.against_files(words, &cwd))
            {
                return Some(rule);
            }
            if let [program, folder] = words
                && program == "cd"
            {
                cwd = without_dots(&cwd.join(expand_tilde(Path::new(folder))));
            }
        }
        None
    }

    fn against_command(&self, words: &[String]) -> Option<&str> {
        let (program, arguments) = words.split_first()?;
        // Each word ends in a space, so that `git push *` covers a bare `git push`.
        let arguments: String = arguments.iter().map(|word| format!("{word} ")).collect();
        let spellings = [program, base_name(program)].map(|it| format!("{it} {arguments}"));
        let covers = |pattern: &str| {
            spellings.iter().any(|it| wildcard(pattern, it) || wildcard(pattern, it.trim_end()))
        };
        self.first(|it| matches!(it, Covers::Commands(pattern) if covers(pattern)))
    }

    fn against_files(&self, words: &[String], cwd: &Path) -> Option<&str> {
        self.first(|covers| matches!(covers, Covers::Paths { .. }))?;
        let program = base_name(words.first()?);
        let is_one_of = |programs: &str| programs.split(' ').any(|it| it == program);
        let edits = is_one_of(EDITING_PROGRAMS)
            || (program == "sed" && words.iter().any(|word| word.starts_with("-i")));
        words.windows(2).enumerate().find_map(|(index, pair)| {
            let path = cwd.join(expand_tilde(Path::new(&pair[1])));
            let is_copy_target = program == "cp" && index + 2 == words.len();
            if pair[0] == ">" || edits || is_copy_target {
                self.against_editing(&path)
            } else if pair[0] == "<" || !is_one_of(NAMING_PROGRAMS) {
                self.against_path(Access::Read, &path)
            } else {
                None
            }
        })
    }

    fn against_fetch(&self, request: &str) -> Option<&str> {
        let urls = request.split([' ', '"']).filter_map(|word| reqwest::Url::parse(word).ok());
        let hosts: Vec<String> =
            urls.filter_map(|url| Some(url.host_str()?.trim_end_matches('.').into())).collect();
        let covers = |pattern: &str| hosts.iter().any(|host| wildcard(pattern, host));
        self.first(|it| matches!(it, Covers::Domains(pattern) if covers(pattern)))
    }

    fn first(&self, applies: impl Fn(&Covers) -> bool) -> Option<&str> {
        self.rules.iter().find(|rule| applies(&rule.covers)).map(|rule| rule.text.as_str())
    }
}

fn path_glob(pattern: &str, dir: &Path) -> Option<GlobMatcher> {
    let absolute = if pattern.starts_with("//") {
        pattern[1..].into()
    } else if let Some(rest) = pattern.strip_prefix("~/") {
        literal(&followed(&std::env::home_dir()?)) + rest
    } else {
        literal(dir) + &from_folder(pattern)
    };
    // Whatever is in a folder that matches is covered, and braces are ordinary characters.
    let glob = absolute.trim_end_matches('/').replace('{', "[{]").replace('}', "[}]");
    let mut builder = GlobBuilder::new(&glob);
    builder.literal_separator(true).case_insensitive(true).allow_unclosed_class(true);
    Some(builder.build().ok()?.compile_matcher())
}

/// Says whether the text fits a pattern in which `*` stands for anything.
fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between
        .and_then(|text| {
            middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}

/// Returns the command from its real program on.
fn without_wrappers(words: &[String]) -> &[String] {
    let is_wrapping = |word: &String| {
        WRAPPERS.split(' ').any(|it| it == word)
            || word.contains('=')
            || word.starts_with(|letter: char| letter == '-' || letter.is_ascii_digit())
    };
    &words[words.iter().take_while(|word| is_wrapping(word)).count()..]
}

/// Returns the path with its links followed, as far as it exists.
fn followed(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        Some(without_dots(&start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)))
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.into())
}

const WRAPPERS: &str = "{ ! if then elif else do while until time env command exec nohup nice timeout xargs sh bash zsh eval";
const EDITING_PROGRAMS: &str = "rm mv tee touch truncate chmod";
/// These programs show nothing of a file that they name.
const NAMING_PROGRAMS: &str = "echo printf ls test [ [[ stat";
const LARGEST_SEARCHED: u64 = 16 << 20;
const MOST_SEARCHED: u32 = 1_000_000;
