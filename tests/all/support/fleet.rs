use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::postgres::Postgres;
use super::{Done, Running, Served, World, client};

/// A fleet is a world with a database, and a home for each host that a test names.
pub struct Fleet {
    pub database: Postgres,
    pub world: World,
    /// Each new home's `config.toml` holds this text.
    pub config: String,
}

impl Fleet {
    pub fn new(world: World, config: &str) -> Self {
        // No load on the machine lapses this lease. A test that loses a host writes it off.
        let lease = if config.contains("serve.lease") { "" } else { "serve.lease = '1h'\n" };
        Self { database: Postgres::new(), world, config: format!("{lease}{config}") }
    }

    /// Kills a host, and writes it off.
    pub fn kill(&self, host: Served) {
        let url = host.url.clone();
        host.kill();
        self.write_off(&url);
    }

    /// Ends the lease of a host that is killed or frozen. No other host may be running a task.
    pub fn write_off(&self, url: &str) {
        let port = url.rsplit(':').next().unwrap();
        self.database.ask(&format!(
            "UPDATE hermes.hosts SET alive_until = now() WHERE name LIKE '%:{port}'"
        ));
        self.database.expire_claims();
    }

    pub fn home(&self, host: &str) -> PathBuf {
        let home = self.world.root.join(host);
        if !home.exists() {
            assert!(
                Command::new("cp")
                    .arg("-Rp")
                    .arg(&self.world.home)
                    .arg(&home)
                    .status()
                    .unwrap()
                    .success()
            );
            fs::write(home.join("config.toml"), self.world.config_text(&self.config)).unwrap();
        }
        home
    }

    pub fn configure(&self, host: &str, first_lines: &str) {
        let text = format!("{first_lines}\n{}", self.config);
        fs::write(self.home(host).join("config.toml"), self.world.config_text(&text)).unwrap();
    }

    pub fn serve(&self, host: &str, options: &[&str]) -> Served {
        self.serving(host, self.launch(host, options))
    }

    /// Starts a host, and does not wait for it to be up.
    pub fn launch(&self, host: &str, options: &[&str]) -> Running {
        let mut command =
            self.command(host, &[&["serve", "--listen", "127.0.0.1:0"], options].concat());
        Running::start(command.env("HERMES_HOST_DATABASE", &self.database.url))
    }

    pub fn serving(&self, host: &str, mut process: Running) -> Served {
        let url = process.first_line();
        let token = fs::read_to_string(self.home(host).join("token")).unwrap();
        Served { process, url, token, client: client() }
    }

    /// Runs a command in a host's home, with `--json` and without the database's URL.
    pub fn on(&self, host: &str, arguments: &[&str]) -> Done {
        Running::start(&mut self.command(host, arguments)).finish()
    }

    pub fn command(&self, host: &str, arguments: &[&str]) -> Command {
        let mut command = self.world.command(&[&["--json"], arguments].concat());
        command.env("HERMES_HOST_HOME", self.home(host));
        command
    }
}
