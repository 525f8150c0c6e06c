use std::net::TcpListener;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Running, World, client, wait_until};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// This type is a real OCI registry on loopback, and a client of its repository `team/notes`.
pub struct Registry {
    pub address: String,
    _process: Running,
}

impl Registry {
    /// Starts a registry whose blobs lie in the world's `blobs`. `settings` is more of its
    /// configuration, in YAML.
    pub fn start(world: &World, settings: &str) -> Self {
        let (address, root) = (free_address(), world.root.display());
        let storage = format!("storage: {{filesystem: {{rootdirectory: '{root}/blobs'}}}}");
        world.write(
            "../registry.yml",
            &format!("version: 0.1\n{storage}\nhttp: {{addr: '{address}'}}\n{settings}"),
        );
        let mut command = world.program("docker-registry");
        let _process = Running::start(command.args(["serve", "../registry.yml"]));
        wait_until("the registry", || client().get(format!("http://{address}/v2/")).send().is_ok());
        Self { address, _process }
    }

    pub fn reference(&self, tag: &str) -> String {
        format!("oci://{}/team/notes:{tag}", self.address)
    }

    /// Fetches a path such as `manifests/1` or `blobs/sha256:…`.
    pub fn get(&self, path: &str) -> Value {
        send(client().get(self.url(path)).header("accept", MANIFEST_TYPE)).json().unwrap()
    }

    /// Uploads a blob, and returns its descriptor.
    pub fn put_blob(&self, kind: &str, bytes: Vec<u8>) -> Value {
        let opened = send(client().post(self.url("blobs/uploads/")));
        let (place, digest) = (opened.headers()["location"].to_str().unwrap(), digest(&bytes));
        let descriptor = json!({ "mediaType": kind, "digest": digest, "size": bytes.len() });
        send(client().put(format!("{place}&digest={digest}")).body(bytes));
        descriptor
    }

    /// Returns an artifact of one layer, which is not yet tagged.
    pub fn artifact(&self, kind: &str, bytes: Vec<u8>) -> Value {
        let config = br#"{"architecture":"wasm","os":"wasip2"}"#;
        json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": self.put_blob("application/vnd.wasm.config.v0+json", config.into()),
            "layers": [self.put_blob(kind, bytes)],
        })
    }

    /// Takes a manifest or an index, and returns its descriptor.
    pub fn tag(&self, tag: &str, manifest: &Value) -> Value {
        let (kind, body) = (manifest["mediaType"].as_str().unwrap(), manifest.to_string());
        let descriptor =
            json!({ "mediaType": kind, "digest": digest(body.as_bytes()), "size": body.len() });
        let request = client().put(self.url(&format!("manifests/{tag}")));
        send(request.header("content-type", kind).body(body));
        descriptor
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/v2/team/notes/{path}", self.address)
    }
}

fn send(request: RequestBuilder) -> reqwest::blocking::Response {
    request.send().unwrap().error_for_status().unwrap()
}

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}
