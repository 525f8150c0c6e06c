use super::*;

/// This script makes a clone on `fix`, which tracks `origin/main`. The clone was on `main` before.
/// `free` tracks nothing.
const CLONE: &str = "git init -q --bare -b main ../remote; git init -qb main
    git remote add origin ../remote; git remote add fork ../fork
    echo .env > .gitignore; git add .; git commit -qm first; git push -qu origin main
    git branch free; git checkout -qb fix origin/main; git commit -q --allow-empty -m fix";

fn clone_with(more: &str) -> Project {
    project_after(&format!("{CLONE}\n{more}"), "")
}

/// Each command is judged and then run, and must be AUTO just if it leaves `main` as it was.
#[test]
fn the_verdict_agrees_with_what_git_then_does() {
    let cases = [
        ("", "git checkout main && git merge -"),
        ("", "git checkout - && git merge @{-1}"),
        ("", "git switch @{-1}; git rebase fix"),
        ("", "git checkout free && git checkout @{-2} && git merge fix"),
        ("", "git checkout free && git checkout - && git merge main"),
        ("", "git checkout main && git merge @{u} && git pull"),
        ("", "git rebase fix main"),
        ("", "git fetch . fix:main"),
        ("", "git branch -f main"),
        ("", "git push -f origin fix"),
        ("", "git -c push.default=upstream push"),
        ("", "git -c alias.p='!git push' -c PUSH.default=upstream p"),
        ("", "git config push.default tracking && git push origin fix"),
        ("", "git config alias.up 'push origin HEAD:main'; git up"),
        (
            "",
            "export 'GIT_CONFIG_COUNT=1' 'GIT_CONFIG_KEY_0=push.default'
              GIT_CONFIG_VALUE_0=upstream git push",
        ),
        ("git config push.default upstream", "git push -f origin fix"),
        ("git config push.default upstream", "git push origin HEAD"),
        ("git config push.default upstream", "git push origin fix:fix"),
        ("git config push.default upstream", "git push origin $(git branch --show-current)"),
        ("git config push.default upstream", "git -c push.default=current push"),
        ("git config push.default upstream", "git branch --unset-upstream; git push origin fix"),
        ("git config push.default upstream", "git branch -m other && git push origin other"),
        ("git config remote.origin.push refs/heads/fix:refs/heads/main", "git push origin fix"),
        ("git config remote.origin.push refs/heads/fix:refs/heads/main", "git push origin free"),
        ("git config remote.origin.push HEAD:main", "git push"),
        ("git config remote.origin.push HEAD:refs/for/main", "git push"),
    ];
    for (set_up, command) in cases {
        let project = clone_with(set_up);
        let mains = || shell(&project.root, "git rev-parse main; git -C ../remote rev-parse main");
        let (before, verdict) = (mains(), project.verdict(command));
        shell(&project.root, command);
        assert_eq!(verdict.is_auto(), mains() == before, "{set_up}; {command}: {verdict:?}");
    }
}

#[test]
fn a_push_goes_where_the_settings_send_it() {
    let project = clone_with("git config push.default upstream");
    project.assert_all(
        Tier::Refuse,
        "git push -f origin fix
        git push origin +fix
        git push --force-w
        git push -f -onotify
        git push --dry-run --no-dry-run -f
        git checkout free && git push -f origin @{-1}
        git checkout -b new origin/main && git push -f
        git branch -u origin/main free; git push -f origin free
        git -c push.default=matching push -f
        git -c remote.fork.mirror push fork
        git -c branch.fix.pushRemote=fork -c remote.fork.push=+HEAD:main push
        git -c remote.pushDefault=fork -c remote.fork.push=+HEAD:main push
        git push --prune origin 'refs/heads/*:refs/heads/*'
        git push --del origin main",
    );
    project.assert_all(
        Tier::Auto,
        "git push -f origin free
        git push --delete origin fix
        git checkout -b new && git push -fu origin new
        git checkout --no-track -b new origin/main && git push -f origin new
        git -c remote.fork.push=+HEAD:main push origin free",
    );
}

#[test]
fn the_gate_asks_when_it_cannot_tell() {
    let project = clone_with("git checkout -q main; git config help.autocorrect immediate");
    project.assert_all(
        Tier::Confirm,
        r#"test -f x && git checkout fix; git push
        if test -f x; then git checkout fix; fi; git merge free
        git checkout -b fix; git push
        git checkout "$B" && git push
        git $VERB origin main
        git psuh
        git push $ARGUMENTS
        git push origin :
        git -c include.path=../more push origin fix
        GIT_CONFIG_GLOBAL=../more git push origin fix
        git clone ../remote copy && cd copy && git push
        git worktree add ../tree release/1 && git -C ../tree merge fix
        gh pr checkout 1 && git push
        B=$(git branch --show-current); git checkout fix; git push origin $B
        git checkout fix; git symbolic-ref HEAD refs/heads/main; git merge fix
        git branch -u fix && git merge
        git subtree push --prefix docs origin main
        git submodule foreach 'git push'
        git rebase -x 'git push' HEAD~1
        echo main | xargs git push origin
        git tag done && git push origin done"#,
    );
    project.assert_all(
        Tier::Auto,
        r#"git stash && git checkout -b new && git stash pop && git push -u origin HEAD
        git checkout -b new⏎git commit -am x⏎git push -u origin HEAD
        git checkout -b new && B=$(git branch --show-current) && git push origin "$B"
        git fetch && git checkout theirs && git push
        git worktree add -b new ../tree && cd ../tree && git push -u origin HEAD
        git checkout fix && git rebase main && git merge - && git push -f
        git pull --rebase; git rebase -i HEAD~2; git rebase origin/main; git merge main@{u}
        GIT_CONFIG_GLOBAL=../more git archive HEAD
        git describe; git reset --hard; git clean -fd"#,
    );
}

#[test]
fn ignored_files_are_not_added_or_swept_away_unasked() {
    let project = clone_with("mkdir sub; touch sub/.env sub/new.txt");
    project.assert_all(
        Tier::Confirm,
        r#"git add -f sub/.env
        git add --force .
        git add -Af
        cd sub && git stage -f '.e*'
        echo KEY=1 > .env && git add -f .env
        git add -f "$FILE"
        git update-index --add sub/.env
        git clean -fdx
        git clean -X -f
        git -c alias.tidy='clean -xf' tidy
        git stash --all
        git ls-files -oi --exclude-standard | xargs rm -f"#,
    );
    project.assert_all(
        Tier::Auto,
        "git add -A; git add sub/.env; git add -f sub/new.txt .gitignore; git add -nf .
        git clean -ndx; git clean -fd -ex; git stash -u",
    );
}

#[test]
fn the_gates_own_questions_run_nothing_of_the_repositorys() {
    let project = clone_with(
        r#"printf '#!/bin/sh\ntouch "$HOME/ran"\n' > ../spy; chmod +x ../spy
        for hook in post-index-change reference-transaction; do cp ../spy .git/hooks/$hook; done
        for key in core.fsmonitor core.pager filter.spy.clean; do git config $key ~/spy; done
        echo '* filter=spy' > .gitattributes; touch .env .gitignore"#,
    );
    project.assert_all(Tier::Confirm, "git add -f .; git checkout - && git merge -; git push");
    assert!(!project.root.join("ran").exists());
    shell(&project.root, "git check-ignore .env; test -e ../ran");
}

#[test]
fn a_git_that_hangs_is_not_waited_for() {
    let project = clone_with("mkfifo ../pipe; git config include.path ~/pipe");
    let verdict = project.verdict("git push origin fix");
    assert!(verdict.tier == Tier::Confirm && verdict.reason.contains("in time"), "{verdict:?}");
}
