//! Where the sandbox cannot be had, nothing runs.

use crate::support::World;

const CURES: [&str; 3] = ["Debian: sudo apt install bubblewrap", "Ubuntu 24.04", "Docker"];

#[test]
fn without_bubblewrap_nothing_runs() {
    let mut world = World::new();
    world.set("PATH", "/absent");
    world
        .plain(&["sandbox", ".", "--", "/bin/touch", "ran"])
        .refuses(&[&["not on PATH"], &CURES[..]].concat());
    assert!(!world.has("ran"));
}

#[test]
fn without_user_namespaces_nothing_runs() {
    let mut world = World::new();
    // The limit is that of a namespace of the test's own.
    let script = r#"echo 0 > /proc/sys/user/max_user_namespaces; exec "$@""#;
    world.wrapper =
        ["unshare", "--map-root-user", "sh", "-ec", script, "sh"].map(String::from).into();
    world.inside("touch ran").refuses(&[&["cannot run here", "namespace"], &CURES[..]].concat());
    assert!(!world.has("ran"));
    assert_eq!(world.shell("ls -A \"$HERMES_HOST_HOME/sandbox/live\""), "");
}

#[test]
fn a_folder_that_holds_a_home_is_refused() {
    let world = World::new();
    for place in ["..", "../user", "../host home"] {
        world.inside_of(place, "true").refuses(&["home"]);
    }
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    let world = World::new();
    for (settings, said) in [
        ("hosts = ['example.test/path']", "is not a host"),
        ("read = ['data']", "must start with / or ~/"),
        ("env = ['KEY=secret']", "Correct \"KEY\""),
        ("max-temp-mib = 0", "1 or more"),
        ("host = []", "Did you mean \"hosts\"?"),
    ] {
        world.access(settings);
        world.inside("true").refuses(&[said]);
    }
}
