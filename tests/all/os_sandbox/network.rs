//! These tests cover the proxy. Every server is the test's own, and so is every name.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::{StandIn, World, holds};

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
