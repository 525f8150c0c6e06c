use super::*;

fn beside_another() -> Project {
    project_after(
        "git init -q; git init -q ../other; mkdir -p ../other/__pycache__ ../.cache/pip build
        touch ../other/{notes.txt,.env} ../.cache/pip/wheel notes.txt fresh.txt build/a.o
        ln -s ../other shortcut; ln -s ../other/notes.txt note",
        "gate.rules = [{ path = '~/other/.git/index.lock', tier = 'auto' }]",
    )
}

#[test]
fn what_was_outside_before_the_run_is_not_lost_unasked() {
    beside_another().assert_all(
        Tier::Confirm,
        r#"rm -rf ../other
        rm -rf ~/oth*
        rm -rf ../{build,other}
        rm -rf "../$NAME"
        rm -rf "$(dirname "$PWD")/other"
        cd .. && sudo rm -r -- other
        env -C ../other rm notes.txt
        for d in build ../other; do rm -rf "$d"; done
        sh -c 'rm "$1"' sh ../other/.env
        rm -rf shortcut/
        rm shortcut/*
        echo x > note
        echo x >> ../other/notes.txt
        cat > ../other/notes.txt <<END⏎x⏎END
        sed -i s/a/b/ ../other/notes.txt notes.txt
        perl -pi -e s/a/b/ ../other/*.txt
        echo | tee -a ../other/notes.txt
        truncate -s 0 ../other/notes.txt
        dd if=/dev/zero of=../other/notes.txt count=1
        curl -so ../other/notes.txt http://localhost/
        cp notes.txt ../other
        cp -t ../other notes.txt
        cp -r ./* ../other/
        mv ../other .
        ln -sf x ../other/.env
        rsync -a --delete build/ ../other/
        chmod -R 000 ../other
        find ../other -name '*.txt' -delete
        find ../other -type f -exec rm {} +
        find ../other -print0 | sort -z | xargs -0 rm
        git -C ../other reset --hard
        cd ../other && git clean -fd
        git --work-tree=../other checkout -- .
        git config --global user.name Agent
        rm -rf .git
        rm -rf ./* ./.[a-z]*
        tar xzf a.tgz -C ../other
        unzip -o a.zip -d ../other
        ssh server rm -rf /srv/data"#,
    );
}

#[test]
fn caches_new_files_and_the_tasks_own_folder_need_no_question() {
    let project = beside_another();
    // A file's time of birth comes from a coarser clock than the gate's.
    shell(&project.root, "sleep 0.05; mkdir ../made; touch ../made/a ../other/made.txt");
    project.assert_all(
        Tier::Auto,
        r#"rm -rf build ./* shortcut note
        rm -rf ../made ../other/made.txt ../absent
        rm -rf ~/.cache/pip ../other/__pycache__; rm -f ~/.cache/*
        find ../other -name __pycache__ -exec rm -rf {} +; find . -delete
        T=$(mktemp -d); echo x > "$T/a"; rm -rf "$T" "$TMPDIR/b"; echo x > /tmp/$T
        make > /dev/null 2>&1; echo x > /dev/stderr; echo x >&2
        cp fresh.txt ../other/; cp -r build/* ../other; cp -n notes.txt ../other; cp ../other/.env .
        sed s/a/b/ ../other/notes.txt; sed -i s/a/b/ notes.txt; touch ../other/notes.txt
        cd ../other && git status && git log && cd - && rm notes.txt && git reset --hard
        tar xf a.tar; tar -xf a.tar -C /tmp; tar -cf a.tar -C ../other .; rm -f .*.swp "$X"
        pushd ../other; ls; popd; rm notes.txt
        ssh server 'make > /tmp/log 2>/dev/null'"#,
    );
    shell(&project.root, "touch -d 2001-01-01 ../other/.git/index.lock");
    project.assert_all(Tier::Auto, "rm ../other/.git/index.lock");
}

#[test]
fn a_file_tool_writes_outside_only_what_is_scratch() {
    let project = beside_another();
    shell(&project.root, "sleep 0.05");
    let own = tempfile::tempdir().unwrap();
    let write = |path: &Path| project.tier("Write", json!({ "file_path": path }));
    assert_eq!(write(&own.path().join("probe.py")), Tier::Auto);
    assert_eq!(write("~/.cache/tool/state".as_ref()), Tier::Auto);
    assert_eq!(write("note".as_ref()), Tier::Confirm);
    assert_eq!(write("../other/new.txt".as_ref()), Tier::Confirm);
}

#[test]
fn a_remote_subagent_needs_confirmation() {
    let project = project("");
    assert_eq!(project.tier("Agent", json!({ "isolation": "remote" })), Tier::Confirm);
    assert_eq!(project.tier("Agent", json!({ "isolation": "worktree" })), Tier::Auto);
}

#[test]
fn from_a_subfolder_git_may_not_reset_the_rest_of_the_repository() {
    let project = project_after("git init -q ..; echo draft > ../notes; touch own", "");
    project.assert_all(Tier::Confirm, "git reset --hard\ngit checkout -f main");
    project.assert_all(Tier::Auto, "git restore own\ngit clean -fd");
}
