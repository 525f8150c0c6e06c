//! Gives the agent a view of any forge, without the words of those who may not write there.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use super::{CheckState, Forge, PullRequest, PullState, Subject, text};
use crate::toolbox::Tool;
use crate::{Task, Value, json, setting};

pub fn list() -> Vec<Tool> {
    let id = json!({ "type": ["integer", "string"], "description": "Such as 12" });
    let repo = json!({ "type": "string", "description": "OWNER/NAME, if there are several" });
    let fields = json!({ "number": id, "repo": repo });
    let input = json!({ "type": "object", "properties": fields, "required": ["number"] });
    vec![
        Tool::reading("issue", "Reads an issue of the repository, with its comments", &input),
        Tool::reading("pull_request", "Reads a pull request, with its reviews and checks", &input),
        Tool::reading("ci_log", "Reads the logs of a pull request's failed checks", &input),
    ]
}

pub fn call<F: Forge>(task: &Task, name: &str, input: &str) -> Result<String, String> {
    let input: Value = serde_json::from_str(input).map_err(|error| error.to_string())?;
    let repo = chosen_repo(task, &text(&input["repo"]))?;
    let mut reader = Reader::<F> { repo, writers: BTreeMap::new(), forge: PhantomData };
    let id = text(&input["number"]);
    match name {
        "issue" => reader.issue(id),
        "pull_request" => reader.pull_request(id),
        _ => reader.logs(id),
    }
}

fn chosen_repo(task: &Task, wanted: &str) -> Result<String, String> {
    let repos = task.context.iter().filter(|(key, _)| key == "forge-repo").map(|(_, url)| url);
    let fitting = repos.filter(|url| url.trim_end_matches(".git").ends_with(wanted));
    match fitting.collect::<Vec<_>>()[..] {
        [repo] => Ok(repo.clone()),
        [] => Err("no [forges] table in config.toml has such a repository for this task".into()),
        ref several => Err(format!("give `repo`, to choose among {several:?}")),
    }
}

struct Reader<F> {
    repo: String,
    writers: BTreeMap<String, bool>,
    forge: PhantomData<F>,
}

impl<F: Forge> Reader<F> {
    fn issue(&mut self, id: String) -> Result<String, String> {
        let issue = F::get_issue(self.repo.clone(), id.clone(), String::new())?;
        let issue = issue.ok_or("there is no such issue")?;
        let state = if issue.is_open { "open" } else { "closed" };
        let opening = match self.may_show(&issue.author)? {
            true => format!("{} ({state}), by {}\n\n{}", issue.title, issue.author, issue.body),
            false => format!("This issue is {state}. {LEFT_OUT}"),
        };
        Ok(opening + &self.remarks(Subject::Issue(id))?)
    }

    fn pull_request(&mut self, id: String) -> Result<String, String> {
        let PullRequest { title, body, author, state, commit, base, .. } = self.open(&id)?;
        let state = match state {
            PullState::Open => "open",
            PullState::Merged => "merged",
            PullState::Closed => "closed",
        };
        let mut view = format!("{title} ({state}), by {author}, into {base}\n\n{body}\n");
        for check in F::checks(self.repo.clone(), commit)? {
            let state = match check.state {
                CheckState::Pending => "pending",
                CheckState::Passed => "passed",
                CheckState::Failed => "failed",
            };
            view += &format!("\nCheck {}: {state}", check.name);
        }
        Ok(view + &self.remarks(Subject::PullRequest(id))?)
    }

    fn logs(&mut self, id: String) -> Result<String, String> {
        let checks = F::checks(self.repo.clone(), self.open(&id)?.commit)?.into_iter();
        let mut view = String::new();
        for check in checks.filter(|check| check.state == CheckState::Failed).take(MOST_LOGS) {
            view += &format!("--- {}\n", check.name);
            let log = F::log(self.repo.clone(), check)?;
            view += &log[log.ceil_char_boundary(log.len().saturating_sub(LONGEST_LOG))..];
            view.push('\n');
        }
        Ok(if view.is_empty() { "No check has failed.".into() } else { view })
    }

    /// An outsider writes a pull request's checks and their logs too.
    fn open(&mut self, id: &str) -> Result<PullRequest, String> {
        let pull = F::get_pull_request(self.repo.clone(), id.into())?;
        let pull = pull.ok_or("there is no such pull request")?;
        if self.may_show(&pull.author)? { Ok(pull) } else { Err(LEFT_OUT.into()) }
    }

    fn remarks(&mut self, subject: Subject) -> Result<String, String> {
        let (mut view, mut next) = (String::new(), Some(String::new()));
        while let Some(page) = next {
            let remarks;
            (remarks, next) = F::remarks(self.repo.clone(), subject.clone(), page)?;
            for remark in remarks {
                if self.may_show(&remark.author)? {
                    let line = remark.line.map(|line| format!(":{line}")).unwrap_or_default();
                    let place = remark.path.map(|path| format!(" on {path}{line}"));
                    let (author, kind, place) =
                        (remark.author, remark.kind, place.unwrap_or_default());
                    view += &format!("\n\n--- {author} ({kind}){place}\n{}", remark.text);
                }
            }
        }
        Ok(view)
    }

    fn may_show(&mut self, author: &str) -> Result<bool, String> {
        if setting("show-outsiders").is_some_and(|value| value == "true") {
            return Ok(true);
        }
        if !self.writers.contains_key(author) && self.writers.len() < MOST_PEOPLE {
            self.writers.insert(author.into(), F::may_write(self.repo.clone(), author.into())?);
        }
        Ok(self.writers.get(author) == Some(&true))
    }
}

const LEFT_OUT: &str = "Its text is left out, because its author may not write to the repository.";
const MOST_LOGS: usize = 4;
const LONGEST_LOG: usize = 20_000;
/// One call may make only so many requests, so anybody after these counts as an outsider.
const MOST_PEOPLE: usize = 8;
