use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::{Running, World, wait_until};

/// This type holds a running `serve`, and a client of its API.
pub struct Served {
    pub process: Running,
    pub url: String,
    pub token: String,
    pub client: Client,
}

impl Served {
    pub fn start(world: &World, options: &[&str]) -> Self {
        let listen: &[&str] =
            if options.contains(&"--listen") { &[] } else { &["--listen", "127.0.0.1:0"] };
        Self::from(world, world.start(&[&["serve"], listen, options].concat()))
    }

    /// Wraps a `serve` that a test has started in a way of its own.
    pub fn from(world: &World, mut process: Running) -> Self {
        Self {
            url: process.first_line(),
            token: world.read("../host home/token"),
            client: client(),
            process,
        }
    }

    pub fn kill(self) {
        self.process.signal(rustix::process::Signal::KILL);
        self.process.finish();
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path).send().unwrap().error_for_status().unwrap().json().unwrap()
    }

    pub fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let response = self.request(Method::POST, path).json(&body).send().unwrap();
        (response.status().as_u16(), response.json().unwrap())
    }

    /// Takes a whole request, or just a task's text.
    #[track_caller]
    pub fn submit(&self, task: impl serde::Serialize) -> String {
        let task = json!(task);
        let (status, reply) =
            self.post("/v1/tasks", if task.is_string() { json!({ "text": task }) } else { task });
        assert_eq!(status, 202, "{reply}");
        reply["taskId"].as_str().unwrap().into()
    }

    pub fn task(&self, id: &str) -> Value {
        self.get(&format!("/v1/tasks/{id}"))
    }

    #[track_caller]
    pub fn reaches(&self, id: &str, status: &str) -> Value {
        wait_until(status, || {
            let task = self.task(id);
            let now = task["status"].as_str().unwrap();
            assert!(now == status || !["completed", "failed", "aborted"].contains(&now), "{task}");
            now == status
        });
        self.task(id)
    }

    pub fn plugin(&self, name: &str) -> Value {
        self.get("/v1/plugins")
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .cloned()
            .unwrap_or_default()
    }
}

#[allow(deprecated, reason = "it is the provider that the host is built with")]
pub fn client() -> Client {
    _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().tls_certs_only([]).timeout(None).build().unwrap()
}
