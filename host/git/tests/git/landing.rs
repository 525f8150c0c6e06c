//! These tests cover the commit that a task's changes become.

use crate::project::{holds, refuses};
use crate::rig::Rig;

#[test]
fn the_hosts_git_runs_nothing_that_the_agent_has_planted() {
    let plant = r#"echo x > new; ran="touch $PWD/../ran"
        git config core.fsmonitor "$ran"; git config filter.x.clean "$ran"; echo '* filter=x' > .gitattributes
        git config remote.origin.receivepack "$ran"; git config remote.origin.url ../elsewhere
        git config commit.gpgSign true; git config gpg.program "$PWD/.git/hooks/pre-push"
        for hook in pre-push pre-commit reference-transaction post-index-change; do
          printf '#!/bin/sh\n%s\n' "$ran" > .git/hooks/$hook; chmod +x .git/hooks/$hook; done"#;
    let rig = Rig::new("");
    rig.add_remote();
    let task = rig.run(plant);
    assert!(!rig.has("../ran"), "a snapshot ran it");
    task.push(&task.land(&[]).unwrap()).unwrap();
    assert!(!rig.has("../ran"), "the landing ran it");
    task.undo().unwrap();
    assert!(!rig.has("../ran"), "the undo ran it");
    holds(rig.shell("git -C ../remote branch"), &["hermes/landed"]);

    rig.shell("git status");
    assert!(rig.has("../ran"), "what was planted does not work, so the test shows nothing");
}

#[test]
fn land_refuses_a_file_that_the_repositorys_own_filter_would_encrypt() {
    let rig = Rig::new(
        "git config filter.secret.clean 'tr a-z n-za-m'; echo '*.key filter=secret' > .gitattributes
         git add -A; git commit -qm filter",
    );
    refuses(rig.run("echo password > new.key").land(&[]), &["new.key", "filter"]);
}
