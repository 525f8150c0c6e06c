//! These tests cover weighing up a plugin, and installing it from elsewhere.

use std::fs;

use serde_json::json;

use crate::support::script::*;
use crate::support::{Registry, Running, World, digest, free_address, holds, probe, repository};

fn installed(world: &World) -> usize {
    fs::read_dir(world.home.join("plugins")).unwrap().count()
}

#[test]
fn check_warns_of_greed_overreach_and_nearness_to_a_limit() {
    let world = World::new();
    let warnings = |file: std::path::PathBuf| {
        world.host(&["plugin", "check", file.to_str().unwrap()]).exits(0).json()["warnings"].clone()
    };
    assert_eq!(warnings(repository("plugins/research-doc.wasm")), json!([]));
    world.config("[plugins.probe.settings]\nplan-tools = ['Bash']\nplan-cost = 9\non-describe = 'allocate 40000000'");
    holds(
        warnings(probe()),
        &["nearly everything", "Bash, which is beyond", "$9.00", "limits.memory-bytes"],
    );
}

#[test]
fn compare_reports_routes_plans_and_the_watcher() {
    let world = World::faked(json!([[init(), call_line("a"), result_line("a"), success(0.1)]]));
    world.run(&[]).ends("completed");
    world.host(&["run", "water the plants"]).ends("awaiting-confirm");
    world.config("[plugins.probe.settings]\nclaims = 'calc'\ntools = ['Read', 'WebFetch']\ncost = 9\non-call = 'nudge'");
    let report = world.host(&["plugin", "compare", probe().to_str().unwrap()]).exits(0).json();
    assert_eq!((&report["tasks"], report["routes"].as_array().unwrap().len()), (&json!(2), 1));
    holds(&report["routes"], &[r#""from":"hermes-bug-fix","to":"probe""#]);
    holds(&report["plans"], &[r#""gainedTools":["WebFetch"],"costFromUsd":2.0,"costToUsd":9.0"#]);
    holds(&report["watcher"], &[r#""toolCall":1,"advice":"nudge""#]);
    assert_eq!(installed(&world), 0);
}

#[test]
fn compare_finds_the_plugin_that_a_renamed_file_would_replace() {
    let world = World::faked(quick(1));
    world.add_probe("du");
    let settings = |tools| format!("[plugins.du]\ntools = ['Read']\nsettings.tools = {tools}");
    world.config(&settings("['Read']"));
    world.run(&["--pattern", "du"]).ends("completed");
    world.config(&settings("['Read', 'Bash']"));
    let newer = [&fs::read(probe()).unwrap()[..], b"\0\x03\x01v2"].concat();
    fs::write(world.dir.join("du-v2.wasm"), newer).unwrap();
    holds(
        world.plain(&["plugin", "compare", "du-v2.wasm"]).exits(0).stdout,
        &["replace du.", "1 would gain"],
    );
    world.add_probe("twin");
    world.host(&["plugin", "compare", "du-v2.wasm"]).refuses(&["du or twin", "--name"]);
    let report = world.host(&["plugin", "compare", "du-v2.wasm", "--name", "du"]).exits(0).json();
    assert_eq!([&report["replaces"], &report["plans"][0]["gainedTools"][0]], ["du", "Bash"]);
}

#[test]
fn a_plugin_comes_over_https_whole_or_not_at_all() {
    let (mut world, address) = (World::new(), free_address());
    let wasm = fs::read(probe()).unwrap();
    fs::write(world.dir.join("probe.wasm"), &wasm).unwrap();
    world.shell(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=site \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let mut site =
        Running::start(world.program("openssl").args([
            "s_server", "-WWW", "-key", "key.pem", "-cert", "cert.pem", "-accept", &address,
        ]));
    site.first_line();
    let url = format!("https://{address}/probe.wasm");
    world.host(&["plugin", "install", &url]).refuses(&["certificate"]);
    world.set("SSL_CERT_FILE", "cert.pem");
    world
        .host(&["plugin", "install", &url, "--digest", &digest(b"other")])
        .refuses(&["its digest is"]);
    world.config("[plugins.probe]\nlimits.file-bytes = 1000");
    world.host(&["plugin", "install", &url]).refuses(&["limits.file-bytes"]);
    assert_eq!(installed(&world), 0);
    world.config("");
    assert_eq!(
        world.host(&["plugin", "install", &url, "--digest", &digest(&wasm)]).exits(0).json()["installedFrom"],
        url
    );
}

#[test]
fn a_plugin_comes_from_a_real_registry_and_an_upgrade_says_what_is_new() {
    let world = World::new();
    let registry = Registry::start(&world, "");
    let push = |tag: &str, kind: &str, plugin: &str| {
        let wasm = fs::read(repository(&format!("plugins/{plugin}.wasm"))).unwrap();
        let manifest = registry.artifact(kind, wasm);
        registry.tag(tag, &manifest);
        manifest["layers"][0]["digest"].as_str().unwrap().replace("sha256:", "")
    };
    let install = |tag: &str| world.host(&["plugin", "install", &registry.reference(tag)]);

    push("image", "application/vnd.oci.image.layer.v1.tar", "general-task");
    install("image").refuses(&["not a Wasm artifact"]);
    install("absent").refuses(&["manifest unknown"]);
    let spoiled = push("spoiled", "application/wasm", "meeting-capture");
    world.shell(&format!("printf x | dd conv=notrunc seek=99 bs=1 of=$(find ../blobs -path '*/blobs/*/{spoiled}/data')"));
    install("spoiled").refuses(&["igest"]);
    assert_eq!(installed(&world), 0);

    push("1", "application/wasm", "general-task");
    holds(&install("1").exits(0).json()["installedFrom"], &["team/notes@sha256:"]);
    push("2", "application/wasm", "research-doc");
    holds(install("2").exits(0).stderr, &["newly asks for: WebFetch, WebSearch, up to $5.00"]);
}
