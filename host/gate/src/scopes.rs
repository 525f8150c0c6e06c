//! Keeps a shell to the commands that its plan and its grant name.

use super::Verdict;
use super::shell::read_plain;
use hermes_core::tools::{CommandScope, spoken_scopes};
use hermes_util::text::one_line;

/// `may_write` is whether the task could write files with another tool.
pub fn judge(scopes: &[CommandScope], script: &str, may_write: bool) -> Verdict {
    let refuse = |why: String| {
        Verdict::refuse(format!("{why}, and this task may run only {}", spoken_scopes(scopes)))
    };
    let script = match read_plain(script) {
        Ok(script) => script,
        Err(part) => return refuse(format!("the gate cannot tell what {part} would run")),
    };
    if script.writes_files && !may_write {
        return refuse("it redirects to a file".into());
    }
    match script.commands.iter().find(|words| !scopes.iter().any(|scope| allows(scope, words))) {
        Some(words) => {
            let words: Vec<_> = words.iter().map(|word| word.as_deref().unwrap_or("…")).collect();
            refuse(format!("it runs `{}`", one_line(&words.join(" "), 80)))
        }
        None => Verdict::AUTO,
    }
}

fn allows(scope: &CommandScope, words: &[Option<String>]) -> bool {
    let Some((start, rest)) = words.split_at_checked(scope.words.len()) else { return false };
    (scope.is_open || rest.is_empty())
        && start.iter().zip(&scope.words).all(|(word, wanted)| word.as_ref() == Some(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;
    use hermes_core::tools::command_scopes;

    fn is_allowed(script: &str) -> bool {
        let tools = ["Bash(npm:*)", "Bash(git diff:*)", "Bash(git status)"].map(String::from);
        judge(&command_scopes(&tools).unwrap(), script, false).is_auto()
    }

    #[test]
    fn plain_uses_of_the_listed_commands_run() {
        for script in [
            "npm",
            "npm test 2>&1 | npm run report && git status; git diff -- '*.rs' src/*.py",
            "npm install left-pad@^1.3.0 \"a b\" 'it; rm -rf $(x)' >/dev/null 2> /dev/null",
            "\"npm\" run $(git diff --name-only) \"$(npm bin) $HOME ${USER}\" # comment",
            "npm test \\\n  --silent\n(git diff HEAD~1..HEAD@{1} --stat) || npm ci < answers.txt",
            "git diff -G \"^end$\" -G \"a$\\|b\" -- ünï.txt",
            "npm version -m \"$(cat <<'EOF'\nIt's `done`; $(touch x)\n\nMore.\nEOF\n)\" && git status",
            "npm exec <<\"END\"\n$(touch x)\nEND\ngit status",
        ] {
            assert!(is_allowed(script), "{script}");
        }
    }

    #[test]
    fn every_command_must_match_and_what_cannot_be_read_is_denied() {
        let scripts = r#"npmx
            ./npm test
            git push
            git status --short
            git -c core.pager=x diff
            git $x diff
            git d*f
            npm test; touch x
            npm test & touch x
            npm test⏎touch x
            npm test⏎\touch x
            npm test⏎\⏎touch x
            npm\⏎x
            npm test | sh
            npm $(touch x)
            npm "a $(touch x)"
            npm "a `touch x`"
            npm "$\⏎(touch x)"
            npm `touch x`
            npm `npm \`touch x\``
            npm <(touch x)
            npm ${x:-$(touch x)}
            npm ${x@P}
            npm $((x))
            npm $[x]
            npm $'\x41'
            npm a#b; touch x
            npm 'a'#; touch x
            npm test > x
            npm test >> x
            npm test &> x
            npm test >&x
            npm test <> x
            > x
            git status >/dev/null --short
            npm test < /dev/tcp/127.0.0.1/1
            npm test <<END⏎$(touch x)⏎END
            npm test <<'END' | sh⏎a⏎END
            npm test <<'END'⏎a⏎END⏎touch x⏎END
            npm "$(cat <<'END'⏎END)" $(touch x)⏎END⏎)"
            npm `cat <<'E'⏎`; touch x; `⏎E⏎`
            npm "a `cat <<'E'⏎`; touch x; `⏎E⏎`"
            cat x <<'END'⏎a⏎END
            cat <<'END' > x⏎a⏎END
            sh <<'END'⏎npm test⏎END
            npm test <<< $(touch x)
            PATH=. npm test
            x=1; npm test
            export PATH=.
            npm() { git status; }
            for x in 1; do npm test; done
            [[ -v x ]] && npm test
            $x test
            sh -c 'npm test'
            env npm test
            cd /; npm test
            npm "open"#;
        for script in scripts.lines().map(|line| line.trim().replace('⏎', "\n")) {
            assert!(!is_allowed(&script), "{script}");
        }
        assert!(!is_allowed("git\rdiff"));
    }
}
