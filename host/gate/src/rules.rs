//! This module applies the operator's own rules. Of those that match, the last one wins.

use std::path::Path;

use globset::{Error, Glob, GlobBuilder, GlobMatcher};

use super::Verdict;
use super::paths::Places;
use super::resolve::real;
use hermes_config::{GateConfig, Rule, Tier};

pub struct Rules {
    rules: Vec<(Subject, Verdict)>,
    protected_branches: Vec<GlobMatcher>,
}

enum Subject {
    Command(Vec<GlobMatcher>),
    Path(GlobMatcher),
    Tool(GlobMatcher),
    Pattern(GlobMatcher),
}

impl Rules {
    pub fn new(config: &GateConfig, places: &Places) -> Result<Self, Error> {
        let rules = config.rules.iter().map(|rule| compile(rule, places));
        Ok(Self {
            rules: rules.collect::<Result<_, _>>()?,
            protected_branches: config
                .protected_branches
                .iter()
                .map(|it| glob(it))
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn protects(&self, branch: &str) -> bool {
        self.protected_branches.iter().any(|glob| glob.is_match(branch))
    }

    pub fn for_pattern(&self, name: &str) -> Option<Verdict> {
        self.last(|subject, _| matches!(subject, Subject::Pattern(glob) if glob.is_match(name)))
    }

    pub fn for_tool(&self, name: &str) -> Option<Verdict> {
        self.last(|subject, _| matches!(subject, Subject::Tool(glob) if glob.is_match(name)))
    }

    /// A rule for a folder holds for all that is in it.
    pub fn for_path(&self, path: &Path) -> Option<Verdict> {
        let covers = |glob: &GlobMatcher| path.ancestors().any(|path| glob.is_match(path));
        self.last(|subject, _| matches!(subject, Subject::Path(glob) if covers(glob)))
    }

    /// A rule that holds back matches its words in order, anywhere after the program, so that an
    /// option between them does not get past it. One that lets through must match from the start.
    pub fn for_command(&self, words: &[String]) -> Option<Verdict> {
        let (program, arguments) = words.split_first()?;
        self.last(|subject, tier| {
            let Subject::Command(globs) = subject else { return false };
            let Some((first, others)) = globs.split_first() else { return false };
            let mut arguments = arguments.iter();
            (first.is_match(program) || first.is_match(hermes_util::text::base_name(program)))
                && others.iter().all(|glob| match tier {
                    Tier::Auto => arguments.next().is_some_and(|word| glob.is_match(word)),
                    _ => arguments.any(|word| glob.is_match(word)),
                })
        })
    }

    fn last(&self, matches: impl Fn(&Subject, Tier) -> bool) -> Option<Verdict> {
        let rule = self.rules.iter().rfind(|(subject, verdict)| matches(subject, verdict.tier));
        rule.map(|(_, verdict)| verdict.clone())
    }
}

fn compile(rule: &Rule, places: &Places) -> Result<(Subject, Verdict), Error> {
    let (subject, text) = match rule {
        Rule { command: Some(text), .. } => (
            Subject::Command(text.split_whitespace().map(glob).collect::<Result<_, _>>()?),
            &**text,
        ),
        Rule { path: Some(text), .. } => (Subject::Path(path_glob(text, places)?), &**text),
        Rule { tool: Some(text), .. } => (Subject::Tool(glob(text)?), &**text),
        Rule { pattern, .. } => {
            let text = pattern.as_deref().unwrap_or_default();
            (Subject::Pattern(glob(text)?), text)
        }
    };
    let reason =
        rule.reason.clone().unwrap_or_else(|| format!("the operator has a rule for `{text}`"));
    Ok((subject, Verdict { tier: rule.tier, reason }))
}

fn glob(text: &str) -> Result<GlobMatcher, Error> {
    Ok(Glob::new(text)?.compile_matcher())
}

/// As in `.gitignore`, a name without a slash matches at any depth of the task's folder.
fn path_glob(text: &str, places: &Places) -> Result<GlobMatcher, Error> {
    let text = text.strip_suffix("/**").unwrap_or(text);
    let text = text.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(text);
    let anchored =
        if text.contains('/') || text == "~" { text.into() } else { format!("**/{text}") };
    let wildcard = anchored.find(['*', '?', '[', '{']);
    let fixed_end = wildcard
        .map_or(anchored.len(), |at| anchored[..at].rfind('/').map_or(0, |slash| slash + 1));
    let (fixed, wild) = anchored.split_at(fixed_end);
    let fixed = real(&places.dir.join(places.expand_tilde(fixed)));
    let whole = Path::new(&globset::escape(&fixed.to_string_lossy())).join(wild);
    let whole: std::path::PathBuf = whole.components().collect();
    Ok(GlobBuilder::new(&whole.to_string_lossy())
        .literal_separator(true)
        .build()?
        .compile_matcher())
}
