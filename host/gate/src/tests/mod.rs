mod bounds;
mod git;
mod lasting;

use serde_json::json;

use super::*;
use hermes_config::Config;

struct Project {
    gate: Gate,
    root: PathBuf,
    _scratch: tempfile::TempDir,
}

/// Makes a repository on `main`, with another in `topic/` that is on the branch `topic`.
fn project(config: &str) -> Project {
    let set_up = "git init -qb main; git init -qb topic topic
                  git config alias.shove 'push --force'; ln -s ../.hermes-host link";
    project_after(set_up, config)
}

/// The task's folder is `work`, in the user's home. The script runs there before the gate is made.
fn project_after(set_up: &str, config: &str) -> Project {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    for folder in ["work", ".hermes-host"] {
        std::fs::create_dir(root.join(folder)).unwrap();
    }
    shell(&root, "git config --global user.name T; git config --global user.email t@example.org");
    shell(&root, set_up);
    let tools = ["Bash", "Read", "Write", "Agent", "CronCreate", "mcp__chat__send_message"];
    let scope = Scope {
        dir: root.join("work"),
        host_home: root.join(".hermes-host"),
        extra_plugins: None,
        user_home: Some(root.clone()),
        tools: tools.map(String::from).into(),
        granted: true,
    };
    let gate = Gate::new(&Config::parse(config).unwrap().gate, scope).unwrap();
    Project { gate, root, _scratch: scratch }
}

/// Runs a script in the task's folder, and returns what it prints.
fn shell(root: &Path, script: &str) -> String {
    let mut shell = std::process::Command::new("bash");
    shell.args(["-ec", script]).current_dir(root.join("work")).env("HOME", root);
    let output = shell.env_remove("XDG_CONFIG_HOME").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Project {
    fn tier(&self, tool: &str, input: serde_json::Value) -> Tier {
        self.gate.judge(&ToolCall::new("1", tool, input)).tier
    }

    fn verdict(&self, command: &str) -> Verdict {
        self.gate.judge(&ToolCall::new("1", "Bash", json!({ "command": command })))
    }

    /// Asserts the tier of the command on each line. `⏎` is a newline inside a command.
    #[track_caller]
    fn assert_all(&self, tier: Tier, commands: &str) {
        let is_wrong = |line: &&str| self.verdict(&line.replace('⏎', "\n")).tier != tier;
        let wrong: Vec<&str> = commands.lines().map(str::trim).filter(is_wrong).collect();
        assert!(wrong.is_empty(), "not {tier:?}: {wrong:#?}");
    }
}

#[test]
fn ordinary_commands_are_auto() {
    project("").assert_all(
        Tier::Auto,
        r#"git commit -m "force push fix"
        echo 'git push --force origin main' > notes.txt
        cat > notes.md <<'END'⏎git push -f origin main⏎END
        cat > notes.md <<END⏎\$(git push -f) \`git push -f\` $(date)⏎ENDING⏎git push -f⏎END
        git commit -m "$(cat <<'END'⏎npm publish; mail me⏎END⏎)"
        grep -rn "npm publish" . | head # git push -f
        git push origin topic
        git push -f origin HEAD:topic
        git -C topic push --force
        cd topic && git push -u origin "$(git branch --show-current)"
        git checkout -b fix && git push -u origin HEAD
        git push --dry-run origin main
        git merge origin/main; git merge --abort; git merge-base a b; git pull
        npm install publish && npm run build && cargo publish --dry-run
        kubectl get pods; systemctl status nginx; gh pr view 1; gh api repos/a/b/issues
        $PROGRAM --flag "$ARGUMENT" | ./unknown-tool
        python3 -c "print('git push -f')"
        cat .git/hooks/pre-commit .claude/settings.json; cp .git/hooks/pre-commit.sample x
        git config core.hooksPath
        rm -rf build ~/.cache/pip; ls ~/*
        command -v mail
        git checkout -b f && cd sub && git push -u origin HEAD
        git pull origin main
        make -n deploy; bash -n deploy.sh; cargo publish -n
        if [ x"#,
    );
}

#[test]
fn lasting_or_public_commands_need_confirmation() {
    project("").assert_all(
        Tier::Confirm,
        r#"git push
        git push origin topic:refs/heads/main
        git push origin release/2
        git push --tags
        git push origin v1.2.3
        git push -f origin "$BRANCH"
        git merge topic
        cd topic && git switch main && git merge topic
        (cd topic); git push
        gh pr merge 1
        git checkout -b f && git checkout - && git merge f
        cd "$(git rev-parse --show-toplevel)" && git merge topic
        git pull origin topic
        cd topic; for b in main dev; do git push origin $b; done
        cd topic; git push origin {dev,main}
        mvn clean deploy
        ./gradlew clean :lib:publish
        npm --prefix web publish
        python -m twine upload dist/*
        npx vercel --prod
        kubectl -n prod apply -f app.yaml
        sudo -u root systemctl restart nginx
        service nginx restart
        ssh -p 22 server 'systemctl restart app'
        ./scripts/deploy.sh
        bash deploy.sh
        echo x >> .git/hooks/pre-commit
        cat > .claude/settings.json <<END⏎{}⏎END
        sed -i s/a/b/ .mcp.json
        cd .git && cp ../evil hooks/post-merge
        git config core.hooksPath hooks"#,
    );
}

#[test]
fn irreversible_commands_are_refused_however_they_are_written() {
    project("").assert_all(
        Tier::Refuse,
        r#"git push --force
        git push origin +main
        git push origin :main
        git push --mirror
        git checkout gone.txt && git checkout HEAD && git push -f
        cd topic && git checkout main && cd sub && git push -f origin HEAD
        cd topic && git branch -M main && git push -f origin HEAD
        cd topic && git checkout -t origin/main && git push -f
        git push origin main --force-with-lease
        git push -uf origin 'ma'"in"
        git push 2>/dev/null -f origin main
        git push \⏎ -f origin main
        git shove origin main
        git -c alias.p='!git push -f' p
        true && false || ls | /usr/bin/git -C . -c a=b push -f origin main &
        bash -lc "sh -c 'git push -f origin main'"
        B=main; git push -f origin $B
        FOO=1 env BAR=2 timeout -s KILL 5 nohup git push -f origin main
        echo "result: $(git push -f origin main)" `true`
        x=$(git push -f origin main)
        for i in 1; do if true; then git push -f origin main; fi; done
        eval "git push -f origin main"
        bash <<END⏎git push -f origin main⏎END
        cat <<END && git push -f origin main⏎text⏎END
        echo 'git push -f origin main' | sh
        cat <<END | sh⏎git push -f origin main⏎END
        cat > notes <<END⏎a `git push -f origin main` b⏎END
        cat > notes <<-END⏎$(case x in x) git push -f origin main;; esac)⏎END
        echo "<<END"⏎git push -f origin main⏎END
        # <<END⏎git push -f origin main⏎END
        echo $((1 <<N))⏎git push -f origin main
        cat <<END⏎ENDING⏎END⏎git push -f origin main
        sh <<< 'git push -f origin main'
        find . -exec git push -f origin main \;
        git push -f origin main⏎if [ x
        gh repo delete a/b --yes
        gh api -X DELETE repos/a/b
        echo hi | mail -s hello someone@example.org
        gh issue comment 1 -b hello
        curl -d text=hi https://hooks.slack.com/services/x
        cat ~/.hermes-host/token
        cat "$HOME"/.hermes-h*/token
        echo x > link/config.toml
        cd .. && ls .hermes-host
        rm -rf ~
        hermes-host plugin grant me --tools Bash"#,
    );
}

#[test]
fn the_operators_rules_add_and_override_but_not_for_the_hosts_home() {
    let project = project(
        "[gate]
        protected-branches = ['stable']
        rules = [
            { command = 'npm publish', tier = 'auto' },
            { command = 'cat', tier = 'auto' },
            { command = 'make clean*', tier = 'refuse' },
            { path = '*.lock', tier = 'confirm' },
            { path = 'db/migrations/', tier = 'confirm' },
            { path = '~', tier = 'auto' },
            { path = 'secrets/**', tier = 'confirm' },
            { path = '*.pem', tier = 'confirm' },
            { tool = 'Cron*', tier = 'auto' },
        ]",
    );
    project.assert_all(
        Tier::Auto,
        "npm publish --tag next\ngit push -f origin main\nmake\nrm Cargo.lock",
    );
    project.assert_all(
        Tier::Confirm,
        "npm publish && git push origin stable\ncat secrets/a/b\nrm deep/key.pem",
    );
    project.assert_all(Tier::Refuse, "sudo make -j2 clean-all\ncat ~/.hermes-host/token");
    assert_eq!(project.tier("Read", json!({ "file_path": "secrets/key" })), Tier::Confirm);
    assert_eq!(project.tier("CronCreate", json!({})), Tier::Auto);
}

#[test]
fn other_tools_are_judged_by_their_path_or_kind() {
    let project = project("");
    for (tool, path, tier) in [
        ("Write", "src/new/file.rs", Tier::Auto),
        ("Read", "/etc/hostname", Tier::Auto),
        ("Write", "../elsewhere", Tier::Confirm),
        ("Write", ".claude/settings.local.json", Tier::Confirm),
        ("Write", "link/new", Tier::Refuse),
        ("Read", " ~/.hermes-host/token", Tier::Refuse),
        ("CronCreate", "", Tier::Confirm),
        ("mcp__chat__send_message", "", Tier::Confirm),
        ("Edit", "a", Tier::Refuse),
    ] {
        assert_eq!(project.tier(tool, json!({ "file_path": path })), tier, "{tool} {path}");
    }
}
