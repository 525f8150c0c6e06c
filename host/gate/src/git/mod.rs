//! Judges git commands by what git would do. That depends on the branch and the settings, so git is
//! asked, and what the script's earlier commands will change is laid over its answers.

mod branches;
mod ignored;
mod invocation;
mod push;
mod query;
mod repository;
mod settings;
mod work_tree;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use self::invocation::Invocation;
use self::query::Queries;
use self::repository::{Head, Repository, ScriptEffects};
use self::settings::{Edit, short};
use super::budget::Budget;
use super::changes::Change;
use super::files::Files;
use super::options::{Options, after_options};
use super::resolve::{LONGEST_PATH, real};
use super::shell::{Context, Simple, UNKNOWN};
use super::{Gate, Verdict};
use hermes_util::path::without_dots;
use hermes_util::text::base_name;

pub enum Effect {
    Judged(Verdict),
    /// The command stands for another script, as an alias does.
    Runs {
        script: String,
        context: Context,
    },
}

/// This type follows one script, command by command.
pub struct Git<'a> {
    files: Files<'a>,
    queries: Queries<'a>,
    /// Changes are keyed by the top folder of each repository.
    changes: HashMap<PathBuf, ScriptEffects>,
    global_edits: Vec<Edit>,
    /// Each mark in the script's words maps to the branch that it stands for.
    marks: HashMap<String, String>,
}

impl<'a> Git<'a> {
    pub fn new(gate: &'a Gate, budget: &'a Budget) -> Self {
        let queries = Queries::new(gate.places.user_home.as_deref());
        let (changes, global_edits, marks) = Default::default();
        Self { files: Files { gate, budget }, queries, changes, global_edits, marks }
    }

    /// A verdict that rests on a missing answer is a guess.
    pub fn unanswered(&self) -> Verdict {
        match self.queries.has_failed() {
            true => Verdict::confirm("git did not tell the gate in time what the command would do"),
            false => Verdict::AUTO,
        }
    }

    /// The script takes the current branch's name here, and `mark` stands for it from now on.
    pub fn note_branch(&mut self, mark: &str, context: &Context) {
        let name = self.repository(&context.cwd, context, &[]).current_name();
        self.marks.insert(mark.into(), name);
    }

    /// Other programs switch branches too.
    pub fn note_program(&mut self, name: &str, arguments: &[String], context: &Context) {
        if ["gh", "glab", "hub"].contains(&name) && arguments.iter().any(|it| it == "checkout") {
            self.repository(&context.cwd, context, &[]).move_to(vec![Head::Unknown]);
        }
    }

    pub fn judge(&mut self, words: &[String], whole: &Simple) -> Effect {
        let words: Vec<String> = words.iter().map(|word| self.without_marks(word)).collect();
        let Some(call) = Invocation::parse(&words, &whole.context) else {
            return Effect::Judged(Verdict::AUTO);
        };
        let is_help = call.arguments.first().is_some_and(|word| word == "--help" || word == "-h");
        if is_help || !self.files.budget.require(call.cwd.as_os_str().len() <= LONGEST_PATH) {
            return Effect::Judged(Verdict::AUTO);
        }
        let context = &whole.context;
        let options = Options::parse(call.arguments, valued(call.subcommand));
        if let Some(effect) = self.indirect(&call, &options, context) {
            return effect;
        }
        let verdict = match call.subcommand {
            "config" => self.config(&call, &options, context),
            "clone" | "init" | "worktree" => self.note_new_folder(&call, &options),
            "send-email" | "imap-send" => Verdict::refuse("it sends mail as the operator"),
            _ => self.in_repository(&call, &options, context),
        };
        Effect::Judged(verdict.and(work_tree::judge(self.files, &call, &options, context)))
    }

    /// Replaces the marks in a word with their branches. A very long word is cut instead, since
    /// names are copied from command to command.
    fn without_marks(&self, word: &str) -> String {
        if word.len() > LONGEST_PATH {
            return word.chars().take(LONGEST_PATH).chain([UNKNOWN]).collect();
        }
        let mut word = word.to_owned();
        if word.contains(UNKNOWN) && self.files.budget.has_time() {
            for (mark, branch) in &self.marks {
                word = word.replacen(mark, branch, 2);
            }
        }
        word
    }

    fn in_repository(
        &mut self,
        call: &Invocation,
        options: &Options,
        context: &Context,
    ) -> Verdict {
        let budget = self.files.budget;
        let mut repository = self.repository_of(call, context);
        let after_first = options.operands.get(1..).unwrap_or_default();
        match (call.subcommand, &options.operands[..]) {
            ("push" | "send-pack", _) => return push::judge(&repository, options, budget),
            ("subtree", ["push", rest @ ..]) => {
                let words: Vec<String> = rest.iter().map(|word| word.to_string()).collect();
                return push::judge(&repository, &Options::parse(&words, ""), budget);
            }
            ("merge" | "rebase", _) if options.has(GOING_ON) => {}
            ("merge", sources) => return repository.merge(sources),
            ("rebase", _) => return repository.rebase(options),
            ("pull", _) => {
                let sources = after_first.iter().filter_map(|refspec| refspec.split(':').next());
                let sources: Vec<&str> = sources.collect();
                return repository.fetch(after_first).and(repository.merge(&sources));
            }
            ("fetch", _) => return repository.fetch(after_first),
            ("branch", _) => return repository.branch(options),
            ("update-ref", [name, source, ..]) if name.starts_with("refs/heads/") => {
                return repository.merge_into(&Head::on(short(name)), &[source]);
            }
            ("checkout" | "switch", _) => repository.switch(options),
            ("symbolic-ref", ["HEAD", name]) => repository.move_to(vec![Head::on(short(name))]),
            ("stash", ["branch", name, ..]) => repository.create_and_switch(name, None, options),
            ("tag", [name, ..]) => repository.changes.tags.push(name.to_string()),
            ("remote", ["add", name, url]) => {
                let edits = &mut repository.changes.edits;
                edits.push(Edit::add(&format!("remote.{name}.url"), url));
                if options.has("--mirror") && options.value("--mirror") != Some("fetch") {
                    edits.push(Edit::add(&format!("remote.{name}.mirror"), "true"));
                }
            }
            ("remote", ["rename", ..]) => repository.changes.edits.push(Edit::unknown()),
            ("add" | "stage" | "clean", _) if options.has("-n --dry-run") => {}
            ("add" | "stage", _) if options.has("-f --force") && !options.has("-u --update") => {
                return ignored::force_add(&repository, options);
            }
            ("update-index", _) if options.has("--add") => {
                return ignored::force_add(&repository, options);
            }
            ("clean", _) if options.has("-x -X") => return ignored::deletion(),
            ("stash", [] | ["push" | "save", ..]) if options.has("-a --all") => {
                return ignored::deletion();
            }
            _ => {}
        }
        Verdict::AUTO
    }

    /// Returns the effect of an alias, or of a subcommand that runs a script.
    fn indirect(
        &mut self,
        call: &Invocation,
        options: &Options,
        outer: &Context,
    ) -> Option<Effect> {
        let mut context = outer.clone();
        let unsure = || Verdict::confirm("the gate cannot tell which git command it runs");
        let script = match call.subcommand {
            "submodule" => {
                let at = call.arguments.iter().position(|word| word == "foreach")?;
                context.cwd = call.cwd.join(UNKNOWN.to_string()).into();
                after_options(&call.arguments[at + 1..], "").join(" ")
            }
            "rebase" if options.has("-x --exec") => {
                let verdict = self.in_repository(call, options, outer);
                if !verdict.is_auto() {
                    return Some(Effect::Judged(verdict));
                }
                context.cwd = call.cwd.as_path().into();
                options.values("-x --exec").collect::<Vec<_>>().join("\n")
            }
            name if BUILT_IN.split(' ').any(|known| known == name) => return None,
            name if name.contains(UNKNOWN) => return Some(Effect::Judged(unsure())),
            name => {
                let repository = self.repository_of(call, outer);
                let settings = repository.settings();
                let Some(alias) = settings.get(&format!("alias.{name}")) else {
                    let is_open = settings.is_on("help.autocorrect") || !settings.are_known();
                    return (is_open && !self.is_command(name)).then(|| Effect::Judged(unsure()));
                };
                match alias.strip_prefix('!') {
                    None => {
                        format!("git {} {alias} {}", quoted(call.leading), quoted(call.arguments))
                    }
                    Some(script) => {
                        context = self.for_shell_alias(call, outer);
                        format!("{script} {}", quoted(call.arguments))
                    }
                }
            }
        };
        Some(Effect::Runs { script, context })
    }

    fn is_command(&self, name: &str) -> bool {
        let known = self.queries.ask(Path::new("/"), &["--list-cmds=main,others"]);
        known.is_some_and(|known| known.lines().any(|it| it == name))
    }

    /// Returns the context of a shell alias. Git runs such an alias in the top folder, with its
    /// arguments, and hands on what `-c` has set.
    fn for_shell_alias(&self, call: &Invocation, outer: &Context) -> Context {
        let (mut context, budget) = (outer.clone(), self.files.budget);
        context.cwd = self.top(&call.cwd).into();
        for (index, argument) in call.arguments.iter().enumerate().take(9) {
            context.set(&(index + 1).to_string(), argument, budget);
        }
        for (index, Edit { key, value, .. }) in call.edits.iter().enumerate() {
            context.set(&format!("GIT_CONFIG_KEY_{index}"), key, budget);
            let value = value.as_deref().unwrap_or_default();
            context.set(&format!("GIT_CONFIG_VALUE_{index}"), value, budget);
        }
        context
    }

    fn config(&mut self, call: &Invocation, options: &Options, context: &Context) -> Verdict {
        let edit = match options.operands[..] {
            ["get" | "list", ..] => return Verdict::AUTO,
            _ if options.has("--get --get-all --get-regexp -l --list") => return Verdict::AUTO,
            ["rename-section" | "remove-section" | "edit", ..] => Edit::unknown(),
            _ if options.has("--rename-section --remove-section -e --edit") => Edit::unknown(),
            ["unset", key, ..] => Edit::set(key, None),
            [key, ..] if options.has("--unset --unset-all") => Edit::set(key, None),
            ["set", key, value, ..] | [key, value, ..] => {
                Edit { adds: options.has("--add --append"), ..Edit::set(key, Some(value)) }
            }
            _ => return Verdict::AUTO,
        };
        let file = match options.value("-f --file") {
            _ if options.has("--global") => context.expand("HOME") + "/.gitconfig",
            _ if options.has("--system") => "/etc/gitconfig".into(),
            file => file.unwrap_or_default().into(),
        };
        let verdict = match edit.key.eq_ignore_ascii_case("core.hooksPath") {
            true => Verdict::confirm("it changes git's hooks"),
            false => self.files.loss(&file, Change::Rewrite, context),
        };
        if options.has("--global --system") {
            self.global_edits.push(edit);
        } else {
            self.repository_of(call, context).changes.edits.push(edit);
        }
        verdict
    }

    /// A repository that the script makes is not the one around it.
    fn note_new_folder(&mut self, call: &Invocation, options: &Options) -> Verdict {
        let (folder, checked_out) = match (call.subcommand, &options.operands[..]) {
            ("init", []) => (".", None),
            ("init", [folder]) | ("clone", [_, folder]) => (*folder, None),
            ("clone", [url]) => {
                (base_name(url.trim_end_matches('/')).trim_end_matches(".git"), None)
            }
            ("worktree", ["add", folder]) => (*folder, Some(base_name(folder))),
            ("worktree", ["add", folder, branch]) => (*folder, Some(*branch)),
            _ => return Verdict::AUTO,
        };
        let folder = real(&without_dots(&call.cwd.join(folder)));
        if !folder.join(".git").exists() {
            let branch = options.value("-b -B --branch --initial-branch").or(checked_out);
            self.changes
                .insert(folder, ScriptEffects::starting_on(branch.map_or(Head::Unknown, Head::on)));
        }
        Verdict::AUTO
    }

    fn repository_of<'b>(&'b mut self, call: &'b Invocation, context: &Context) -> Repository<'b> {
        let dir = match &call.git_dir {
            Some(dir) if dir.ends_with(".git") => dir.parent().unwrap_or(dir),
            Some(dir) => dir,
            None => &call.cwd,
        };
        self.repository(dir, context, &call.edits)
    }

    fn repository<'b>(
        &'b mut self,
        dir: &Path,
        context: &Context,
        own_edits: &'b [Edit],
    ) -> Repository<'b> {
        let is_visible = !context.is_remote && !dir.to_string_lossy().contains(UNKNOWN);
        let (top, dir) = match is_visible {
            true => (self.top(dir), real(dir)),
            false => (format!("{UNKNOWN}{}", dir.display()).into(), "/".into()),
        };
        let changes = self.changes.entry(top).or_default();
        changes.resume(context.condition);
        Repository {
            rules: &self.files.gate.rules,
            queries: &self.queries,
            dir,
            is_visible,
            condition: context.condition,
            changes,
            global_edits: &self.global_edits,
            own_edits,
        }
    }

    fn top(&self, dir: &Path) -> PathBuf {
        let dir = real(dir);
        let is_top = |it: &&Path| self.changes.contains_key(*it) || it.join(".git").exists();
        dir.ancestors().find(is_top).unwrap_or(&dir).into()
    }
}

/// Quotes words so that the shell reader takes them back as they are, unknown parts included.
fn quoted(words: &[String]) -> String {
    words.iter().map(|word| format!("'{}' ", word.replace('\'', r"'\''"))).collect()
}

/// Returns a subcommand's options that take a value.
fn valued(subcommand: &str) -> &'static str {
    match subcommand {
        "push" | "send-pack" => push::VALUED,
        "merge" => "-m -s -X -F --message --strategy --strategy-option --file --into-name",
        "pull" | "fetch" => "-s -X -j -o --strategy --strategy-option --depth --jobs",
        "rebase" => "-s -X -x --onto --exec --strategy --strategy-option",
        "checkout" => "-b -B --orphan",
        "switch" => "-c -C --create --force-create --orphan",
        "branch" => "-u --set-upstream-to --format --sort --points-at",
        "clone" => "-b -o -c -j --branch --origin --config --depth --filter --reference",
        "init" | "worktree" => "-b -B --initial-branch",
        "config" => "-f --file --type --default",
        "tag" | "stash" | "update-ref" | "symbolic-ref" => "-m -F --message",
        "clean" => "-e --exclude",
        "subtree" => "-P --prefix",
        _ => "",
    }
}

const GOING_ON: &str = "--abort --quit --continue --skip --edit-todo --show-current-patch";
/// No alias can take these names, so git need not be asked.
const BUILT_IN: &str = "add apply blame branch checkout cherry-pick clean clone commit config diff \
    fetch grep init log ls-files merge merge-base mv pull push rebase remote reset restore \
    rev-parse rm show stash status switch symbolic-ref tag worktree";
