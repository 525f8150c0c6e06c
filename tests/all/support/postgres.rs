//! This module gives a test a real PostgreSQL of its own. The store's unit tests use this file too.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

pub struct Postgres {
    pub url: String,
    /// The server takes these settings at its next start, each as `name=value`.
    pub settings: Vec<String>,
    pub folder: tempfile::TempDir,
    pub port: u16,
    server: Option<Child>,
}

impl Postgres {
    /// Starts a database that has Absurd's schema.
    pub fn new() -> Self {
        let postgres = Self::bare();
        let mut init = postgres.client(tools().join("python/bin/absurdctl"));
        succeeded(init.args(["init", "-d", &postgres.url]).output().unwrap());
        postgres
    }

    pub fn bare() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut postgres = Self {
            url: format!("postgresql://hermes:the-password@127.0.0.1:{port}/fleet"),
            settings: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
            port,
            server: None,
        };
        postgres.start();
        postgres
    }

    pub fn start(&mut self) {
        let log = self.folder.path().join("log");
        let mut above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
        let script = above.find_map(|dir| dir.join("tests/rig/postgres").canonicalize().ok());
        let mut command = self.client(script.unwrap());
        command.arg(self.folder.path()).arg(self.port.to_string()).args(&self.settings);
        let mut server = command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
        while !self.psql("SELECT").status.success() {
            let has_ended = server.try_wait().unwrap().is_some();
            assert!(!has_ended, "PostgreSQL has ended: {:?}", std::fs::read_to_string(&log));
            std::thread::sleep(Duration::from_millis(100));
        }
        self.server = Some(server);
    }

    /// Stops the server with no checkpoint, as a power cut would.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    /// Makes every claim in Absurd run out, as if a lease had passed without a renewal.
    pub fn expire_claims(&self) {
        self.ask("UPDATE absurd.r_hermes SET claim_expires_at = now() WHERE state = 'running'");
    }

    /// Runs a statement, and returns what it prints.
    pub fn ask(&self, statement: &str) -> String {
        succeeded(self.psql(statement))
    }

    fn psql(&self, statement: &str) -> Output {
        self.client("psql".into()).args(["-XAt", "-c", statement, &self.url]).output().unwrap()
    }

    fn client(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.folder.path()).stdin(Stdio::null());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

/// Returns the folder where `scripts/install-test-tools` has put the tools, found from
/// `TARGET/PROFILE/deps/TEST`.
pub fn tools() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join("tools")
}

#[track_caller]
fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}
