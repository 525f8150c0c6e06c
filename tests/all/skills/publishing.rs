//! These tests take signed plugins from one home through a real registry to another.

use std::fs;

use serde_json::json;

use super::TALLY;
use super::running::in_skill;
use crate::support::script::*;
use crate::support::{Registry, World, digest, holds};

#[test]
fn a_skill_runs_in_the_sandbox_and_travels_signed_to_another_home() {
    let turns = json!([
        in_skill(reads("{found}/references/units.md")),
        in_skill(bash(
            "{found}/scripts/tally.sh calc.py > tally.txt; touch {found}/x 2>> tally.txt; true"
        )),
        says("Done."),
    ]);
    let run_tally = |world: &World| {
        let outcome = world.host(&["run", "/tally calc.py"]).ends("completed");
        holds(world.read("tally.txt"), &["2 lines\n", "Read-only file system"]);
        assert_eq!(outcome["changes"]["files"].as_array().unwrap().len(), 1, "{outcome}");
        assert!(world.model_saw("given in furlongs"));
        assert_eq!(world.events("spawned")[0]["sandboxed"], true);
    };
    let author = World::scripted(turns.clone());
    author.write_tally("1.0", "Bash Read", "The first rule.");
    let first = author.manage(&["install", TALLY]);
    author.manage(&["grant", "tally", "--requested", "--sandbox"]);
    run_tally(&author);

    let registry = Registry::start(&author, "");
    let (latest, (public, fingerprint)) = (registry.reference("latest"), author.make_key("key"));
    let built = author.manage(&["build", TALLY])["path"].as_str().unwrap().to_owned();
    let published = author.manage(&["publish", &built, &latest, "--sign", "../key"]);
    assert_eq!(published["signer"], fingerprint);

    let user = World::scripted(turns);
    user.config(&format!("require-signed = true\n[publishers]\nacme = '{public}'\n"));
    let installed = user.manage(&["install", &latest, "--name", "tally"]);
    assert_eq!((&installed["digest"], &installed["publisher"]), (&first["digest"], &json!("acme")));
    assert_eq!(installed["installedFrom"], published["reference"]);
    user.manage(&["grant", "tally", "--requested", "--sandbox", "--follow-updates"]);

    author.write_tally("1.1", "Bash Read", "The second rule.");
    author.manage(&["publish", TALLY, &latest, "--sign", "../key"]);
    let updated = user.manage(&["update", "tally"]);
    holds(&updated["change"]["diff"], &["-The first rule.\n+The second rule."]);
    assert_eq!((&updated["version"], &updated["status"]), (&json!("1.1"), &json!("ready")));

    // Other bytes appear under the same signature, with every digest in order.
    let mut changed = registry.get("manifests/latest");
    changed["layers"][0] = registry.put_blob("application/wasm", fs::read(&built).unwrap());
    registry.tag("latest", &changed);
    user.host(&["plugin", "update", "tally"]).refuses(&["signature does not fit its bytes"]);
    let (_, stranger) = author.make_key("other");
    author.manage(&["publish", TALLY, &latest, "--sign", "../other"]);
    user.host(&["plugin", "update", "tally"]).refuses(&[&stranger, "no trusted publisher"]);
    assert_eq!(user.plugin("tally")["digest"], updated["digest"]);

    let back = user.manage(&["rollback", "tally"]);
    assert_eq!((&back["digest"], &back["publisher"]), (&first["digest"], &json!("acme")));
    run_tally(&user);
    assert!(user.model_saw("The first rule.") && !user.model_saw("The second rule."));
}

#[test]
fn what_is_published_has_the_standard_layout_and_a_signature_that_openssh_accepts() {
    let world = World::new();
    let (registry, (public, _)) = (Registry::start(&world, ""), world.make_key("key"));
    world.write_tally("1.0", "Read", "");
    world.manage(&["build", TALLY]);
    world.manage(&["publish", "../tally/tally.wasm", &registry.reference("1"), "--sign", "../key"]);

    let manifest = registry.get("manifests/1");
    let wasm = fs::read(world.root.join("tally/tally.wasm")).unwrap();
    let layer = json!({ "mediaType": "application/wasm", "digest": digest(&wasm), "size": wasm.len(), "annotations": { "org.opencontainers.image.title": "notes.wasm" } });
    assert_eq!(manifest["layers"], json!([layer]));
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["annotations"]["org.opencontainers.image.licenses"], "MIT");
    let config = registry.get(&format!("blobs/{}", manifest["config"]["digest"].as_str().unwrap()));
    holds(&config, &[r#""architecture":"wasm""#, r#""os":"wasip2""#, r#""created":"20"#]);
    assert_eq!(config["layerDigests"], json!([digest(&wasm)]));
    holds(&config["component"]["exports"], &["hermes:plugin/pattern@"]);
    holds(&config["component"]["imports"], &["hermes:plugin/host@"]);

    world.write("signature", manifest["annotations"]["hermes-host.signature"].as_str().unwrap());
    world.write("signers", &format!("acme {public}\n"));
    let verify = "ssh-keygen -Y verify -f signers -I acme -n hermes-plugin -s signature";
    holds(world.shell(&format!("{verify} < ../tally/tally.wasm")), &["Good"]);
}

#[test]
fn a_grant_that_follows_updates_follows_only_its_key() {
    let world = World::new();
    let (registry, (_, key)) = (Registry::start(&world, ""), world.make_key("key"));
    world.make_key("other");
    let latest = registry.reference("latest");
    let publish = |version: &str, signing: &[&str]| {
        world.write_tally(version, "Read Write", "");
        world.manage(&[&["publish", TALLY, &latest], signing].concat());
    };
    publish("1", &["--sign", "../key"]);
    let shown = world.plain(&["plugin", "install", &latest]).exits(0).stdout;
    holds(shown, &[&format!("signed:   by a key that is not under [publishers] ({key})")]);
    world.manage(&["grant", "notes", "--requested", "--follow-updates"]);

    for signing in [&["--sign", "../other"][..], &[]] {
        publish("2", signing);
        world
            .host(&["plugin", "update", "notes"])
            .refuses(&["the installed version is signed by", &key]);
        let replaced = world.manage(&["install", &latest]);
        holds(&replaced["reason"], &["not signed by the key that its grant follows"]);
        assert_eq!(replaced["grant"]["granted"], false);
        assert_eq!(world.manage(&["rollback", "notes"])["status"], "ready");
    }
    world.add_probe("notes");
    assert_eq!(world.plugin("notes")["grant"]["granted"], false);

    world.config(&format!("require-signed = true\npublishers.acme = '{key}'"));
    for source in [&latest, TALLY] {
        world.host(&["plugin", "install", source]).refuses(&["it is not signed", "require-signed"]);
    }
    world.config("publishers.acme = 'acme.pub'");
    world.host(&["plugin", "list"]).refuses(&["config.toml", "the line of its .pub file"]);
}

#[test]
fn a_key_with_a_passphrase_signs_and_an_unfit_one_publishes_nothing() {
    let mut world = World::new();
    let registry = Registry::start(&world, "");
    let latest = registry.reference("latest");
    world.write_tally("1", "Read", "");
    world.shell(
        "ssh-keygen -q -t ecdsa -N '' -f ecdsa; ssh-keygen -q -t ed25519 -N 'long words' -f locked
         printf '#!/bin/sh\\ncat typed' > ask; chmod +x ask; echo wrong > typed",
    );
    world.set("SSH_ASKPASS", world.dir.join("ask").to_str().unwrap());
    world.set("SSH_ASKPASS_REQUIRE", "force");
    let publish = |key: &str| world.host(&["plugin", "publish", TALLY, &latest, "--sign", key]);
    publish("absent").refuses(&["the key absent cannot be read"]);
    publish("ecdsa").refuses(&["ssh-keygen -t ed25519"]);
    publish("locked").refuses(&["Type the passphrase"]);
    world.host(&["plugin", "publish", "calc.py", &latest]).refuses(&["not a WebAssembly file"]);
    world.host(&["plugin", "publish", TALLY, "notes:1"]).refuses(&["write it like oci://"]);
    assert!(!world.has("../blobs/docker"));

    world.write("typed", "long words\n");
    let signer = publish("locked").exits(0).json()["signer"].clone();
    assert_eq!(world.manage(&["check", &latest])["signer"].as_str().unwrap(), signer);
}
