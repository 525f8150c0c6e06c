//! These tests cover indexes, logins and proxies.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::TALLY;
use crate::support::{Registry, StandIn, World, holds, repository};

#[test]
fn an_index_gives_its_entry_for_wasm() {
    let world = World::new();
    let registry = Registry::start(&world, "");
    let entry = |os: &str, architecture: &str, kind: &str| {
        let wasm = fs::read(repository("plugins/general-task.wasm")).unwrap();
        let mut entry = registry.tag(os, &registry.artifact(kind, wasm));
        entry["platform"] = json!({ "os": os, "architecture": architecture });
        entry
    };
    let index = |tag: &str, entries| {
        let kind = "application/vnd.oci.image.index.v1+json";
        registry.tag(tag, &json!({ "schemaVersion": 2, "mediaType": kind, "manifests": entries }));
        world.host(&["plugin", "install", &registry.reference(tag)])
    };
    let image = "application/vnd.oci.image.layer.v1.tar";
    index("other", json!([entry("plan9", "386", image)])).refuses(&["no entry for wasm/wasip2"]);
    let wasm = entry("wasip2", "wasm", "application/wasm");
    let installed = index("both", json!([entry("linux", "amd64", image), wasm])).exits(0).json();
    holds(&installed["installedFrom"], &[wasm["digest"].as_str().unwrap()]);
}

#[test]
fn a_refusal_says_how_to_log_in_and_dockers_logins_are_used() {
    let mut world = World::new();
    // The file holds the bcrypt hash of "open sesame".
    world.write("../logins", "ann:$2b$04$cMSjy4.uZZFIjVZHVLgejuam8ouHa6CUfvEdFS3yLl9uWLYijxzq.\n");
    let logins = world.root.join("logins");
    let auth = format!("auth: {{htpasswd: {{realm: test, path: '{}'}}}}", logins.display());
    let registry = Registry::start(&world, &auth);
    let (address, latest) = (&registry.address, registry.reference("latest"));
    world.write_tally("1", "Read", "");
    let (publish, install) =
        (["plugin", "publish", TALLY, &latest], ["plugin", "install", &latest]);
    for command in [&publish[..], &install] {
        let cures =
            ["wants a login", &format!("docker login {address}"), "HERMES_HOST_REGISTRY_LOGIN"];
        world.host(command).refuses(&cures);
    }

    let docker =
        |config: serde_json::Value| world.write("../user/.docker/config.json", &config.to_string());
    let stored =
        |login: &str| json!({ "auths": { address: { "auth": BASE64_STANDARD.encode(login) } } });
    docker(stored("ann:canary"));
    let refused = world.host(&install).exits(2).stderr;
    assert!(refused.contains("the login from Docker") && !refused.contains("canary"), "{refused}");
    docker(stored("ann:open sesame"));
    world.host(&publish).exits(0);
    world.host(&install).exits(0);

    docker(json!({ "credsStore": "test" }));
    world.host(&install).refuses(&["credential helper does not work"]);
    let answer = json!({ "Username": "ann", "Secret": "open sesame" });
    world.write("docker-credential-test", &format!("#!/bin/sh\nread server\necho '{answer}'\n"));
    world.shell("chmod +x docker-credential-test");
    world.set("PATH", world.dir.clone().to_str().unwrap());
    world.host(&install).exits(0);
    world.set("HERMES_HOST_REGISTRY_LOGIN", "ann:wrong");
    world.host(&publish).refuses(&["the login from HERMES_HOST_REGISTRY_LOGIN"]);
    // A stranger may have named the registry, so the wrong login is not sent there.
    world.host(&install).exits(0);
    world.set("HERMES_HOST_REGISTRY", "registry.example.org");
    world.host(&install).exits(0);
    world.host(&publish).exits(0);
    world.set("HERMES_HOST_REGISTRY", address);
    world.host(&install).refuses(&["the login from HERMES_HOST_REGISTRY_LOGIN"]);
}

#[test]
fn loopback_goes_past_the_proxy() {
    let mut world = World::new();
    let (registry, proxy) = (Registry::start(&world, ""), StandIn::start(|_, _| (502, json!({}))));
    let site = StandIn::start(|_, _| (200, json!("Tidy up.")));
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        world.set(name, &proxy.url);
    }
    world.write_tally("1", "Read", "");
    world.manage(&["publish", TALLY, &registry.reference("1")]);
    world.manage(&["install", &registry.reference("1").replace("127.0.0.1", "localhost")]);
    assert_eq!(world.manage(&["install", &format!("{}/tidy.md", site.url)])["name"], "tidy");
    world.host(&["plugin", "install", &format!("{}/skills.git", site.url)]).refuses(&["git fetch"]);
    assert!(site.heard().iter().any(|request| request.path.contains("skills.git")));
    assert_eq!(proxy.heard().len(), 0);
}
