//! This module holds the built-in rules for programs other than git.

use std::sync::LazyLock;

use regex::Regex;

use super::Verdict;
use hermes_config::Tier::{self, Confirm, Refuse};

/// Each rule lists commands, separated by `;`. A command is a program and its subcommands, each
/// with alternatives separated by `|`.
const RULES: &[(Tier, &str, &str)] = &[
    (Refuse, "it deletes a remote repository", "gh|glab repo|project delete; hub delete"),
    (
        Refuse,
        "it sends mail as the operator",
        "mail|mailx|sendmail|msmtp|ssmtp|mutt|neomutt|swaks; aws ses|sesv2 send-email|send-raw-email",
    ),
    (
        Refuse,
        "it posts as the operator",
        "gh issue create|new|comment; gh pr comment|review; glab issue create|note; glab mr note; \
         toot post; t update; slackcat|telegram-send",
    ),
    (Confirm, "it merges into a shared branch", "gh pr merge; glab mr merge"),
    (
        Confirm,
        "others will see it",
        "gh pr create|new|close|reopen|edit|ready; gh issue close|reopen|edit|delete|transfer; \
         gh repo create|edit|rename|archive|fork; gh gist create; gh secret|variable set|delete; \
         gh workflow run; glab mr create|close",
    ),
    (
        Confirm,
        "it publishes",
        "npm|pnpm|yarn|bun publish|unpublish|deprecate; npm|pnpm|yarn|bun run publish|release; yarn|pnpm release; yarn workspace * npm publish; \
         yarn npm publish; cargo publish|yank; twine upload; poetry|uv|flit|hatch|pdm|maturin publish; \
         gem push|yank; nuget push; dotnet nuget push; mvn|mvnw deploy; gradle|gradlew publish; \
         docker|podman|helm|oras push; docker image|compose push; lerna|changeset|vsce|deno|jsr publish; \
         gh|glab release create|upload|edit|delete; goreleaser release; semantic-release; \
         make|just publish",
    ),
    (
        Confirm,
        "it deploys",
        "kubectl|oc apply|create|delete|replace|patch|scale|set|edit|drain; \
         helm install|upgrade|uninstall|rollback; terraform|tofu|terragrunt apply|destroy; \
         pulumi up|destroy; cdk|sam|serverless|sls deploy|destroy|remove; \
         fly|flyctl|vercel|netlify|firebase|wrangler|eb|kamal deploy; wrangler pages deploy; railway up; \
         gcloud app|run|functions deploy; aws cloudformation deploy|create-stack|update-stack|delete-stack; \
         aws lambda update-function-code; aws ecs update-service; aws s3 rm|rb; az webapp deploy|up; \
         docker stack deploy; ansible-playbook; npm|pnpm|yarn|bun run deploy; yarn|pnpm|make|just deploy; \
         deploy|deploy.sh",
    ),
    (
        Confirm,
        "it restarts or stops a service",
        "systemctl restart|try-restart|reload|start|stop|kill|enable|disable|mask|reboot|poweroff; \
         service * restart|reload|start|stop; supervisorctl|pm2 restart|reload|stop; \
         launchctl kickstart|load|unload|bootout|stop; brew services restart|start|stop; \
         docker|podman|docker-compose restart; docker|podman compose restart; \
         kubectl|oc rollout restart|undo; reboot|shutdown|poweroff",
    ),
    (
        Confirm,
        "it changes hooks or agent settings",
        "pre-commit|lefthook|husky install|uninstall|init; claude mcp add|add-json|remove; \
         claude config set|add|remove; claude plugin install|uninstall",
    ),
];

pub fn judge(program: &str, arguments: &[String]) -> Verdict {
    let has = |options: &[&str]| arguments.iter().any(|word| options.contains(&word.as_str()));
    let is_rehearsal = |word: &String| {
        word.starts_with("--dry-run") && !word.ends_with("=false") && !word.ends_with("=none")
    };
    if has(&["--help", "--version"]) && arguments.len() <= 3 || arguments.iter().any(is_rehearsal) {
        return Verdict::AUTO;
    }
    let is_task_runner = is_among(program, "make|just|mvn|mvnw|gradle|gradlew");
    if (has(&["-n"]) && is_among(program, "make|just|cargo"))
        || has(&["--syntax-check", "--list-tasks"])
    {
        return Verdict::AUTO;
    }
    match program.split('@').next().unwrap_or(program) {
        "curl" | "wget" | "http" | "https" => request(arguments),
        "gh" if arguments.first().is_some_and(|word| word == "api") => github_api(arguments),
        "vercel" if has(&["--prod"]) => Verdict::confirm("it deploys"),
        "docker" if has(&["--push"]) => Verdict::confirm("it publishes"),
        "crontab" if !has(&["-l"]) => Verdict::confirm("it schedules work that outlasts the run"),
        // With `--home`, the path itself is judged.
        "hermes-host" if !arguments.iter().any(|word| word.starts_with("--home")) => {
            Verdict::refuse("it touches the host's own home folder")
        }
        program => {
            let matches = |command: &str| {
                let pattern: Vec<&str> = command.split_whitespace().collect();
                // A task runner takes any number of targets, in any order.
                let is_target =
                    |word: &String| word.split(':').any(|part| is_among(part, pattern[1]));
                is_among(program, pattern[0])
                    && if is_task_runner {
                        arguments.iter().any(is_target)
                    } else {
                        has_subcommands(arguments, &pattern[1..])
                    }
            };
            let rule = RULES.iter().find(|(_, _, commands)| commands.split(';').any(matches));
            rule.map_or(Verdict::AUTO, |(tier, reason, _)| Verdict {
                tier: *tier,
                reason: (*reason).into(),
            })
        }
    }
}

fn is_among(word: &str, alternatives: &str) -> bool {
    // A script such as `deploy:prod` is one of the `deploy` family.
    let family = word.split(':').next().unwrap_or(word);
    alternatives == "*" || alternatives.split('|').any(|it| it == family)
}

/// Options are passed over, and so is a word after one, which may be its value.
fn has_subcommands(arguments: &[String], wanted: &[&str]) -> bool {
    let (mut wanted, mut after_option) = (wanted, false);
    for word in arguments {
        let Some((next, rest)) = wanted.split_first() else { break };
        let is_option = word.starts_with(['-', '+']);
        if !is_option && is_among(word, next) {
            wanted = rest;
        } else if !is_option && !after_option {
            return false;
        }
        after_option = is_option && !word.contains('=');
    }
    wanted.is_empty()
}

fn request(arguments: &[String]) -> Verdict {
    static POSTING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?x)^smtps?:// | ^https?://( hooks\.slack\.com/ | slack\.com/api/chat\.
            | discord(app)?\.com/api/.*(webhooks|messages) | api\.telegram\.org/bot.*/send
            | api\.(twitter|x)\.com/2/tweets$ | api\.sendgrid\.com/.*/send | api\.mailgun\.net/.*/messages
            | api\.resend\.com/emails$ | gmail\.googleapis\.com/.*/send )",
        )
        .expect("a valid expression")
    });
    if arguments.iter().any(|word| POSTING.is_match(word)) {
        return Verdict::refuse("it sends mail or posts as the operator");
    }
    match arguments.iter().find_map(|word| word.strip_prefix("https://api.github.com/")) {
        Some(path) => github(path, arguments, &["-d", "--data", "--json", "--post-data"]),
        None => Verdict::AUTO,
    }
}

fn github_api(arguments: &[String]) -> Verdict {
    let is_path = |word: &&String| {
        !word.starts_with('-') && !word.contains(['=', ' ']) && word.contains(char::is_lowercase)
    };
    let path = arguments[1..]
        .iter()
        .find(is_path)
        .map_or("", |path| path.trim_start_matches("https://api.github.com"));
    github(path, arguments, &["-f", "-F", "--field", "--raw-field", "--input"])
}

fn github(path: &str, arguments: &[String], data_options: &[&str]) -> Verdict {
    let names = |method: &str| {
        arguments.iter().any(|word| {
            word.trim_start_matches("-X")
                .trim_start_matches("--method=")
                .eq_ignore_ascii_case(method)
        })
    };
    let sends_data =
        arguments.iter().any(|word| data_options.iter().any(|option| word.starts_with(option)));
    let changes = match path {
        "graphql" => arguments.iter().any(|word| word.contains("mutation")),
        _ => {
            ["POST", "PUT", "PATCH", "DELETE"].into_iter().any(names)
                || (sends_data && !names("GET"))
        }
    };
    match path.trim_matches('/').split('/').collect::<Vec<_>>()[..] {
        _ if !changes => Verdict::AUTO,
        ["repos", _, _] if names("DELETE") => Verdict::refuse("it deletes a remote repository"),
        [.., "comments" | "replies" | "reviews" | "issues"] => {
            Verdict::refuse("it posts as the operator")
        }
        _ => Verdict::confirm("it changes something on GitHub"),
    }
}
