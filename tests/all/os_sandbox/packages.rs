//! These tests run the real package managers, each with a registry on loopback.

use crate::support::{Running, World, built, holds};

/// Serves `../registry`, and lists the server among the hosts that the sandbox may reach.
fn registry(world: &World) -> (Running, String) {
    world.write("../registry/.keep", "");
    let (server, port) = world.serve_folder("../registry");
    world.access(&format!("hosts = ['127.0.0.1:{port}']"));
    (server, format!("http://127.0.0.1:{port}"))
}

#[test]
fn pytest_is_installed_in_a_venv_and_runs() {
    let world = World::new();
    let (_server, url) = registry(&world);
    world.shell(&format!("cp '{}'/*.whl ../registry", built("tools/wheels").display()));
    world.write(
        "test_calc.py",
        "from calc import add\n\ndef test_add():\n    assert add(2, 0) == 2\n",
    );
    let script = format!(
        "python3 -m venv .venv; .venv/bin/pip install -q --no-compile --no-index --find-links {url} pytest
         .venv/bin/python -m pytest"
    );
    holds(world.inside(&script).exits(0).stdout, &["1 passed"]);
}

#[test]
fn npm_installs_and_tests_and_later_does_so_from_its_cache() {
    let world = World::new();
    let (server, url) = registry(&world);
    world.write("../package/package.json", r#"{"name": "two", "version": "1.0.0"}"#);
    world.write("../package/index.js", "module.exports = 2");
    world.shell("tar czf ../registry/two.tgz -C .. package");
    let version =
        format!(r#"{{"name": "two", "version": "1.0.0", "dist": {{"tarball": "{url}/two.tgz"}}}}"#);
    world.write(
        "../registry/two",
        &format!(r#"{{"name": "two", "versions": {{"1.0.0": {version}}}}}"#),
    );
    world.write(
        "package.json",
        r#"{"dependencies": {"two": "1"}, "scripts": {"test": "node -p 'require(`two`) * 21'"}}"#,
    );
    world.write(".npmrc", &format!("registry={url}\naudit=false\nupdate-notifier=false\n"));
    holds(world.inside("npm install; npm test").exits(0).stdout, &["42"]);
    drop(server);
    holds(world.inside("rm -r node_modules; npm ci --offline; npm test").exits(0).stdout, &["42"]);
    assert!(!world.has("../user/.npm"));
}

#[test]
fn cargo_fetches_and_tests() {
    let mut world = World::new();
    for name in ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
        world.set(name, &std::env::var(name).expect("cargo runs the tests through rustup"));
    }
    let (_server, url) = registry(&world);
    let manifest =
        |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    world.write("../pair-1.0.0/Cargo.toml", &manifest("pair"));
    world.write("../pair-1.0.0/src/lib.rs", "pub const TWO: u8 = 2;");
    let sum = world
        .shell("tar czf ../registry/pair.crate -C .. pair-1.0.0; sha256sum ../registry/pair.crate");
    let entry = format!(
        r#"{{"name": "pair", "vers": "1.0.0", "deps": [], "features": {{}}, "cksum": "{}"}}"#,
        &sum[..64]
    );
    world.write("../registry/pa/ir/pair", &entry);
    world.write("../registry/config.json", &format!(r#"{{"dl": "{url}/{{crate}}.crate"}}"#));
    world.write(".cargo/config.toml", &format!("registries.own.index = 'sparse+{url}/'"));
    world.write(
        "Cargo.toml",
        &(manifest("shop") + "[dependencies]\npair = { version = '1', registry = 'own' }"),
    );
    world.write("src/lib.rs", "#[test] fn two() { assert_eq!(pair::TWO, 2) }");
    holds(world.inside("cargo test --lib").exits(0).stdout, &["1 passed"]);
    assert!(!world.has("../user/.cargo"));
}
