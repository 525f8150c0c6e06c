//! These tests cover an adapter's HTTPS: what a failure is called, and the variables for proxies
//! and certificates.

use serde_json::Value;

use crate::support::{Running, StandIn, World, holds, rig};

/// Pings the plugin at this URL, and returns the error if there is one.
fn ping(world: &World, url: &str) -> Value {
    world.config(&format!(
        "memory = 'bonfire-memory'\n[plugins.bonfire-memory]\norigins = ['{url}']
         settings = {{ bonfire-id = '{}', api-base = '{url}' }}\nsecrets.api-key.env = 'BONFIRE'",
        "a".repeat(24)
    ));
    world.host(&["plugin", "ping", "bonfire-memory"]).json()["error"].clone()
}

#[test]
fn a_tls_failure_is_named_and_the_documented_variables_cure_it() {
    let mut world = World::new();
    world.set("BONFIRE", "the-key-0123");
    world.shell(
        "mkdir trusted; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem \
         -out trusted/site.pem -addext subjectAltName=IP:127.0.0.1 \
         -addext basicConstraints=critical,CA:FALSE",
    );
    let mut site =
        Running::start(world.program(rig("tls_site.py")).args(["trusted/site.pem", "key.pem"]));
    let ports = site.first_line();
    let (service, proxy) = ports.trim().split_once(' ').unwrap();
    let url = format!("https://127.0.0.1:{service}");

    holds(ping(&world, &url), &["TlsCertificateError"]);
    let plain = StandIn::start(|_, _| (200, Value::Null));
    holds(ping(&world, &plain.url.replace("http:", "https:")), &["TlsProtocolError"]);

    world.set("SSL_CERT_DIR", "trusted");
    assert_eq!(ping(&world, &url), Value::Null);
    world.unset("SSL_CERT_DIR");
    world.set("SSL_CERT_FILE", "trusted/site.pem");
    assert_eq!(ping(&world, &url), Value::Null);

    // Nothing listens here, so an answer can only have come through the proxy.
    let closed = "https://127.0.0.1:1";
    holds(ping(&world, closed), &["ConnectionRefused"]);
    for name in ["ALL_PROXY", "HTTPS_PROXY"] {
        world.unset("ALL_PROXY");
        world.set(name, &format!("http://127.0.0.1:{proxy}"));
        assert_eq!(ping(&world, closed), Value::Null);
    }
    world.set("NO_PROXY", "127.0.0.1");
    holds(ping(&world, closed), &["ConnectionRefused"]);
}
