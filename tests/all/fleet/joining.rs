//! These tests cover what keeps a host from joining, and what the host says then.

use super::*;
use crate::support::postgres::{Postgres, tools};

fn refusal(fleet: &Fleet, url: &str, parts: &[&str]) -> String {
    let said =
        fleet.on("a", &["serve", "--listen", "127.0.0.1:0", "--database", url]).exits(2).stderr;
    crate::support::holds(&said, parts);
    assert!(!said.contains("-password"), "{said}");
    said
}

#[test]
fn a_missing_or_other_schema_is_refused_with_the_command_that_cures_it() {
    let fleet = Fleet { database: Postgres::bare(), world: World::new(), config: String::new() };
    let url = &fleet.database.url;
    let said = refusal(&fleet, url, &["lacks Absurd's schema", "pip install absurdctl==0.5.1"]);
    fleet.world.shell(&format!(
        "PATH={}:$PATH; export HERMES_HOST_DATABASE='{url}'\n{}",
        tools().join("python/bin").display(),
        said.lines().last().unwrap()
    ));
    let host = fleet.serve("a", &[]);

    fleet.database.ask("UPDATE hermes.fleet SET version = version + 1");
    wait_until("the warning", || host.process.stderr().contains("too old for the fleet"));
    host.kill();
    refusal(&fleet, url, &["too old for the fleet", "Update hermes-host"]);

    for (version, cure) in
        [("0.4.0", "absurdctl migrate --to 0.5.1"), ("0.6.0", "update hermes-host")]
    {
        fleet.database.ask(&format!(
            "CREATE OR REPLACE FUNCTION absurd.get_schema_version() RETURNS text RETURN '{version}'"
        ));
        refusal(&fleet, url, &[version, cure]);
    }
}

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    let fleet = working(&[]);
    let url = fleet.database.url.clone();
    for (bad, cause) in [
        ("mysql://me:the-password@host/fleet".into(), "no PostgreSQL URL"),
        (url.replace("the-password", "wrong-password"), "password authentication failed"),
        (url.replace("/fleet", "/flete"), "does not exist"),
        (format!("{url}?sslmode=yes"), "sslmode must be"),
        (format!("{url}?sslmode=require"), "TLS"),
        (format!("{url}?sslrootcert=/no/such/file"), "sslrootcert cannot be read"),
    ] {
        refusal(&fleet, &bad, &[cause]);
    }
}

#[test]
fn a_copied_home_does_not_join_and_a_lone_host_needs_no_database() {
    let fleet = working(&[]);
    let host = fleet.serve("a", &[]);
    fleet.world.shell("mkdir -p ../copy/fleet; cp ../a/fleet/host ../copy/fleet");
    fleet.launch("copy", &[]).finish().refuses(&["is a copy", "Delete"]);
    let name = listed(&host, &host)["name"].as_str().unwrap().to_owned();
    fleet.on("a", &["fleet", "remove", &name]).refuses(&["is alive"]);
    host.process.signal(rustix::process::Signal::TERM);
    host.process.finish().exits(0);
    fleet.on("b", &["fleet", "remove", &name, "--database", &fleet.database.url]).exits(0);

    assert_eq!(Served::start(&fleet.world, &[]).get("/v1/fleet")["isFleet"], false);
    fleet.on("a", &["fleet", "status"]).refuses(&["in no fleet"]);
}
