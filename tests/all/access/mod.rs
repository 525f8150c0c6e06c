//! These tests use a host from elsewhere: with named tokens, commands with `--url`, and the GitHub
//! Action.

mod action;
mod narrow;
mod remote;
mod tokens;

use reqwest::Method;
use serde_json::Value;

use crate::support::script::*;
use crate::support::{Served, World, id};

/// Makes a world whose fake agent runs these commands, one at each launch.
fn working(commands: &[&str]) -> World {
    World::faked(running(commands))
}

/// Creates a token, and returns its secret.
fn create_token(world: &World, name: &str, role: &str) -> String {
    let created = world.host(&["token", "create", name, "--role", role]).exits(0).json();
    assert_eq!(created["name"], name);
    created["token"].as_str().unwrap().into()
}

/// A holder is a client of the API with a named token.
struct Holder<'a> {
    served: &'a Served,
    secret: String,
}

impl<'a> Holder<'a> {
    fn new(world: &World, served: &'a Served, name: &str, role: &str) -> Self {
        Self { served, secret: create_token(world, name, role) }
    }

    fn request(&self, method: Method, path: &str) -> reqwest::blocking::RequestBuilder {
        let url = format!("{}{path}", self.served.url);
        self.served.client.request(method, url).bearer_auth(&self.secret)
    }

    fn status_of(&self, path: &str) -> u16 {
        self.request(Method::GET, path).send().unwrap().status().as_u16()
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value, status: u16) -> Value {
        let response = self.request(Method::POST, path).json(&body).send().unwrap();
        let (got, reply): (u16, Value) = (response.status().as_u16(), response.json().unwrap());
        assert_eq!(got, status, "{path} {body}: {reply}");
        reply
    }

    #[track_caller]
    fn submit(&self, body: Value) -> String {
        id(&self.post("/v1/tasks", body, 202)).into()
    }
}
