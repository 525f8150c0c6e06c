//! These tests cover the proxy. Every server is the test's own, and so is every name.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::script::says;
use crate::support::{Running, StandIn, World, holds, rig};

/// This server stands in for the operator's own proxy, and for every site behind it.
pub struct Upstream {
    heard: Arc<Mutex<String>>,
}

impl Upstream {
    /// The host resolves `site.test` to loopback from now on, and asks no name server.
    pub fn start(world: &mut World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://ada:secret@{}", listener.local_addr().unwrap());
        world.set("HTTP_PROXY", &url);
        world.set("HTTPS_PROXY", &url);
        world.write("../hosts", "127.0.0.1 localhost site.test\n");
        world.write("../nsswitch.conf", "hosts: files\n");
        let script = r#"for file in hosts nsswitch.conf; do mount --bind "$0/$file" /etc/$file; done; exec "$@""#;
        let root = world.root.to_str().unwrap();
        world.wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, root]
            .map(String::from)
            .into();

        let heard = Arc::new(Mutex::new(String::new()));
        let log = heard.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let mut head = || {
                    lines
                        .by_ref()
                        .take_while(|line| !line.is_empty())
                        .collect::<Vec<_>>()
                        .join("\n")
                };
                let request = head();
                *log.lock().unwrap() += &format!("{request}\n");
                if request.starts_with("CONNECT") {
                    _ = (&stream).write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                    head();
                }
                _ = (&stream).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\nbehind\n");
            }
        });
        Self { heard }
    }

    pub fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }
}

fn site() -> (StandIn, String) {
    let site = StandIn::start(|_, _| (200, json!("canary")));
    let port = site.url.rsplit(':').next().unwrap().to_owned();
    (site, port)
}

#[test]
fn a_loopback_port_is_reached_only_if_it_is_listed() {
    let (world, (site, port)) = (World::new(), site());
    // The port is tried directly, by a request to the proxy, and through a tunnel.
    let ways = ["", "--noproxy ''", "--noproxy '' --proxytunnel"]
        .map(|how| format!("curl -fsS {how} {}", site.url));
    for way in &ways {
        world.only_outside(way);
    }
    assert_eq!(site.heard().len(), 3);

    world.access(&format!("hosts = ['127.0.0.1:{port}']"));
    for way in &ways {
        let done = world.inside(way).exits(0);
        assert_eq!(done.stdout, "\"canary\"");
        holds(done.stderr, &[&format!("reached 127.0.0.1:{port}")]);
    }
}

#[test]
fn listed_names_go_through_the_operators_proxy_and_others_are_refused_with_the_cure() {
    let mut world = World::new();
    let upstream = Upstream::start(&mut world);
    world.access("hosts = ['*.listed.test']\nmore-hosts = ['extra.test']");
    let done = world.inside("curl -fsS -H 'Host: other.test' http://a.listed.test/x; curl -fsSp http://extra.test; env").exits(0);
    assert!(
        done.stdout.starts_with("behind\nbehind\n") && !done.stdout.contains("secret"),
        "{done:?}"
    );
    holds(done.stderr, &["reached a.listed.test", "reached extra.test"]);
    holds(
        upstream.heard(),
        &["GET http://a.listed.test/x", "CONNECT extra.test:80", "Basic YWRhOnNlY3JldA=="],
    );

    let done = world.inside("curl -sS http://other.test; ! curl -fsSp http://other.test; ! curl -fsSp http://extra.test:22").exits(0);
    let cure = "add \"other.test\" to more-hosts under [sandbox-access]";
    holds(done.stdout, &[cure]);
    holds(&done.stderr, &[cure, "\"extra.test:22\""]);
    assert!(!upstream.heard().contains("other.test") && !upstream.heard().contains(":22\n"));
}

#[test]
fn a_name_with_a_private_address_needs_that_address_listed() {
    let (mut world, (site, port)) = (World::new(), site());
    let _upstream = Upstream::start(&mut world);
    let fetch = format!("curl -sS http://site.test:{port}");
    for rule in ["site.test", "*"] {
        world.access(&format!("hosts = ['{rule}:{port}']"));
        holds(
            world.inside(&fetch).stdout,
            &["address is private", &format!("add \"127.0.0.1:{port}\"")],
        );
    }
    assert!(site.heard().is_empty());
    world.access(&format!("hosts = ['site.test:{port}', '127.0.0.1:{port}']"));
    assert_eq!(world.inside(&fetch).stdout, "\"canary\"");
}

#[test]
fn a_dev_server_works_inside_where_loopback_is_all_there_is() {
    let script = "python3 -m http.server 8000 --bind 127.0.0.1 &
                  curl -fs --retry 200 --retry-delay 1 --retry-connrefused http://localhost:8000/calc.py
                  ! grep -v -e Iface -e ^lo /proc/net/route";
    holds(World::new().inside(script).exits(0).stdout, &["def add"]);
}

#[test]
fn a_connection_past_the_limit_is_refused_and_the_limit_is_named() {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().collect::<Vec<_>>());
    world.access(&format!("hosts = ['127.0.0.1:{port}']"));
    let script = format!(
        "import socket\nheld = [socket.create_connection(('127.0.0.1', {port})) for _ in range(300)]\nassert held[-1].recv(1) == b''"
    );
    world.write("hold.py", &script);
    holds(world.inside("python3 hold.py").exits(0).stderr, &["allows 256 connections"]);
}

#[test]
fn the_model_is_reached_through_the_proxy_and_with_the_authority_that_claude_knows() {
    let mut world = World::scripted(json!([says("Done.")])).bare();
    world.shell(
        "cd ~; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out site.pem \
         -addext subjectAltName=DNS:model.test -addext basicConstraints=critical,CA:FALSE",
    );
    let model =
        world.variables.iter().find(|(name, _)| name == "ANTHROPIC_BASE_URL").unwrap().1.clone();
    let arguments = ["../user/site.pem", "../user/key.pem", model.rsplit(':').next().unwrap()];
    let mut site = Running::start(world.program(rig("tls_site.py")).args(arguments));
    let proxy = format!("http://127.0.0.1:{}", site.first_line().trim().split_once(' ').unwrap().1);
    world.set("ANTHROPIC_BASE_URL", "https://model.test");
    world.write(
        "../user/.claude/settings.json",
        &json!({ "env": { "HTTPS_PROXY": proxy } }).to_string(),
    );

    let outcome = world.run(&["--no-strict"]).ends("failed");
    holds(&outcome["summary"], &["NODE_EXTRA_CA_CERTS"]);
    assert!(world.announced_waits(&outcome).is_empty(), "it was tried again");
    world.set("NODE_EXTRA_CA_CERTS", world.root.join("user/site.pem").to_str().unwrap());
    world.run(&["--no-strict"]).ends("completed");
}
