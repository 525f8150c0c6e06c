//! These tests cover files and variables in the sandbox.

use std::os::unix::net::UnixListener;

use crate::support::{World, holds};

#[test]
fn the_folder_is_writable_and_the_system_is_not() {
    let world = World::new();
    world
        .inside("echo new > made; mkdir sub; mv made sub; python3 calc.py; ls / > /dev/stdout")
        .exits(0);
    assert_eq!(world.read("sub/made"), "new\n");
    world.inside("for place in / /usr/bin /etc /dev; do test ! -w $place; done").exits(0);
    assert_eq!(world.inside("exit 7").code, Some(7));
    holds(
        world.plain(&["sandbox", ".", "--", "absent"]).exits(127).stderr,
        &["cannot start absent"],
    );
}

#[test]
fn both_homes_other_folders_and_sockets_are_not_there() {
    let world = World::new();
    for canary in ["user/.ssh/key", "host home/token", "other/notes", "tmp/file"] {
        world.write(&format!("../{canary}"), "canary");
        world.only_outside(&format!("cat '../{canary}'"));
    }
    world.only_outside("ln -sf ../user/.ssh/key link; cat link");
    let _listener = UnixListener::bind(world.root.join("tmp/socket")).unwrap();
    world.only_outside(
        "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"../tmp/socket\")'",
    );
    world.only_outside(&format!("test -e /proc/{}/cwd/Cargo.toml", std::process::id()));

    world.inside("echo planted > ~/.bashrc").exits(0);
    assert!(!world.has("../user/.bashrc"));
}

#[test]
fn a_descriptor_that_the_host_inherited_stays_outside() {
    let world = World::new();
    world.write("../user/key", "canary");
    let said = world
        .shell("exec 9< ~/key; hermes-host sandbox . -- sh -c 'cat <&9' || echo closed; cat <&9");
    assert_eq!(said, "closed\ncanary");
}

#[test]
fn listed_paths_are_shared_but_never_the_hosts_home() {
    let world = World::new();
    for file in ["user/data/set", "user/out/old", "other/notes", "host home/token"] {
        world.write(&format!("../{file}"), "text");
    }
    world.access("read = ['~/data', '~/absent']\nwrite = ['~/out']");
    world.inside("cp ~/data/set ~/out/copy").exits(0);
    assert!(world.has("../user/out/copy"));
    world.only_outside("touch ~/data/new");

    world.access(&format!("read = [{:?}]", world.root));
    world.inside("cat ../other/notes").exits(0);
    world.only_outside("cat '../host home/token'");
}

#[test]
fn a_link_in_the_folder_brings_nothing_in() {
    let mut world = World::new();
    world.write("../user/secret/key", "canary");
    world.inside("ln -s ~/secret data; ln -s ~/secret bin").exits(0);
    world.access(&format!("read = [{:?}]", world.dir.join("data")));
    world.set("PATH", &format!("{}/bin:/usr/bin:/bin", world.dir.display()));
    for path in ["data/key", "bin/key", "~/secret/key"] {
        world.only_outside(&format!("cat {path}"));
    }
}

#[test]
fn toolchains_on_the_path_work_and_their_credentials_stay_outside() {
    let mut world = World::new();
    world.shell(
        r#"cd ~
        program() { mkdir -p "$(dirname $1)"; printf '#!/bin/sh\ncat %s\n' ~/$2 > $1; chmod +x $1; mkdir -p "$(dirname $2)"; echo "$(basename $1)" > $2; }
        program .cargo/bin/rustup .rustup/settings.toml
        program .nvm/versions/node/v22/bin/node .nvm/versions/node/v22/lib/node_modules/name
        program .pyenv/shims/pip .pyenv/versions/3/name
        program miniconda/bin/conda miniconda/conda-meta/name
        program .local/share/uv/tools/ruff/bin/ruff .local/share/uv/tools/ruff/pyvenv.cfg
        program .local/bin/uv .local/share/uv/python/name
        ln -s ../share/uv/tools/ruff/bin/ruff .local/bin/ruff
        echo canary | tee .cargo/credentials.toml .local/share/keyring .netrc"#,
    );
    let folders = [
        ".cargo/bin",
        ".nvm/versions/node/v22/bin",
        ".pyenv/shims",
        "miniconda/bin",
        ".local/bin",
        "",
    ];
    let path = folders.map(|folder| format!("{}/user/{folder}", world.root.display())).join(":");
    world.set("PATH", &format!("{path}:/usr/bin:/bin"));
    let said = world.inside("rustup; node; pip; conda; ruff; uv").exits(0).stdout;
    assert_eq!(said, "rustup\nnode\npip\nconda\nruff\nuv\n");
    for script in [
        "cat ~/.cargo/credentials.toml",
        "cat ~/.local/share/keyring",
        "cat ~/.netrc",
        "touch ~/.cargo/bin/new",
    ] {
        world.only_outside(script);
    }
}

#[test]
fn caches_last_for_one_project_only() {
    let world = World::new();
    world.write("../other/file", "");
    world.write("../user/.cache/own", "");
    world
        .inside(
            "mkdir -p $XDG_CACHE_HOME; touch $XDG_CACHE_HOME/wheel; test ! -e $XDG_CACHE_HOME/own",
        )
        .exits(0);
    world.inside("test -e $XDG_CACHE_HOME/wheel").exits(0);
    world.inside_of("../other", "test -e $XDG_CACHE_HOME/wheel").exits(1);
    assert_eq!(world.shell("ls -A ~/.cache"), "own\n");
}

#[test]
fn only_listed_variables_come_in() {
    let mut world = World::new();
    for name in ["AWS_SECRET_ACCESS_KEY", "ANTHROPIC_API_KEY", "HERMES_HOST_TOKEN"] {
        world.set(name, "canary");
    }
    world.set("DATABASE_URL", "listed");
    world.set("LC_TIME", "C");
    world.access("env = ['DATABASE_URL', 'HERMES_HOST_TOKEN']");
    let seen = world.inside("env; cat /proc/*/environ /proc/*/cmdline || true").exits(0).stdout;
    holds(&seen, &["DATABASE_URL=listed", "LC_TIME=C"]);
    assert!(!seen.contains("canary"), "{seen}");
}
