//! This module gives a test a real Gitea of its own, with a repository and three accounts.

use std::collections::BTreeMap;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Running, World, built, client, free_address, wait_until};

pub const REPO: &str = "/repos/acme/shop";

/// `owner` owns the repository, `bot` may write to it, and `stranger` may only read it.
pub struct Gitea {
    pub url: String,
    pub tokens: BTreeMap<&'static str, String>,
    folder: tempfile::TempDir,
    process: Option<Running>,
}

impl Gitea {
    /// Pushes the world's project, and gives the world the bot's token. Git has no login there.
    pub fn serving(world: &mut World) -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), free_address().to_string());
        let port = address.rsplit(':').next().unwrap();
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://{address}/
             DISABLE_SSH = true\nOFFLINE_MODE = true
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000
             [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1
             [queue]\nTYPE = channel\n[indexer]\nISSUE_INDEXER_TYPE = db
             [cron.update_checker]\nENABLED = false\n[log]\nLEVEL = Error"
        );
        std::fs::write(folder.path().join("app.ini"), settings).unwrap();
        let url = format!("http://{address}");
        let mut gitea = Self { url, tokens: BTreeMap::new(), folder, process: None };
        Running::start(gitea.command().arg("migrate")).finish().exits(0);
        for name in ["owner", "bot", "stranger"] {
            let mut create = gitea.command();
            create.args(["admin", "user", "create", "--random-password", "--access-token"]);
            create.args(["--must-change-password=false", "--username", name]);
            let printed =
                Running::start(create.arg(format!("--email={name}@example.org"))).finish();
            gitea.tokens.insert(name, printed.stdout.split_whitespace().last().unwrap().into());
        }
        gitea.start();
        gitea.send("owner", "POST /orgs", json!({ "username": "acme" }));
        gitea.send("owner", "POST /orgs/acme/repos", json!({ "name": "shop" }));
        gitea.act("owner", "PUT /collaborators/bot", json!({ "permission": "write" }));
        gitea.act("owner", "POST /labels", json!({ "name": "hermes", "color": "#ffffff" }));
        world.commit_all();
        world.shell(&format!(
            "git remote add origin {}; git push -qu origin main",
            gitea.owners_remote()
        ));
        wait_until("the first push", || gitea.get("")["empty"] == false);
        world.set("FORGE_TOKEN", &gitea.tokens["bot"]);
        gitea
    }

    pub fn start(&mut self) {
        self.process = Some(Running::start(self.command().arg("web")));
        wait_until("Gitea", || client().get(format!("{}/api/healthz", self.url)).send().is_ok());
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Returns the lines of `config.toml` that set the forge up, with more keys for its table.
    pub fn config(&self, keys: &str) -> String {
        format!(
            "[plugins.gitea]\norigins = ['{0}']\nsecrets = {{ token = {{ env = 'FORGE_TOKEN' }} }}
             [forges.shop]\nplugin = 'gitea'\nrepo = '{0}/acme/shop.git'\npoll = '400ms'\n{keys}",
            self.url
        )
    }

    fn owners_remote(&self) -> String {
        let login = format!("://owner:{}@", self.tokens["owner"]);
        format!("{}/acme/shop.git", self.url.replace("://", &login))
    }

    /// `request` has the method and the path, as in `POST /orgs`.
    #[track_caller]
    pub fn send(&self, user: &str, request: &str, body: Value) -> Value {
        let (status, reply) = self.try_to_send(user, request, body);
        assert!(status < 300, "{request}: {status} {reply}");
        reply
    }

    fn try_to_send(&self, user: &str, request: &str, body: Value) -> (u16, Value) {
        let (method, path) = request.split_once(' ').unwrap();
        let url = format!("{}/api/v1{path}", self.url);
        let request = client().request(method.parse::<Method>().unwrap(), url).json(&body);
        let reply = request.bearer_auth(&self.tokens[user]).send().unwrap();
        (reply.status().as_u16(), reply.json().unwrap_or_default())
    }

    /// Works like `send`, for a path that starts at the repository.
    #[track_caller]
    pub fn act(&self, user: &str, request: &str, body: Value) -> Value {
        self.send(user, &request.replacen(' ', &format!(" {REPO}"), 1), body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.act("owner", &format!("GET {path}"), Value::Null)
    }

    pub fn open_issue(&self, user: &str, title: &str, body: &str) -> u64 {
        self.act(user, "POST /issues", json!({ "title": title, "body": body }))["number"]
            .as_u64()
            .unwrap()
    }

    pub fn label(&self, issue: u64) {
        self.act("owner", &format!("POST /issues/{issue}/labels"), json!({ "labels": ["hermes"] }));
    }

    pub fn unlabel(&self, issue: u64) {
        self.act("owner", &format!("DELETE /issues/{issue}/labels"), Value::Null);
    }

    pub fn comment(&self, user: &str, number: u64, text: &str) {
        self.act(user, &format!("POST /issues/{number}/comments"), json!({ "body": text }));
    }

    pub fn fail_check(&self, commit: &Value, name: &str, words: &str) {
        let status = json!({ "state": "failure", "context": name, "description": words });
        self.act("owner", &format!("POST /statuses/{}", commit.as_str().unwrap()), status);
    }

    pub fn head_of(&self, pull: u64) -> Value {
        self.get(&format!("/pulls/{pull}"))["head"]["sha"].clone()
    }

    /// Gitea refuses while it is still looking at the latest push.
    pub fn merge(&self, pull: u64) {
        let request = format!("POST {REPO}/pulls/{pull}/merge");
        wait_until("the merge", || {
            self.try_to_send("owner", &request, json!({ "Do": "merge" })).0 == 200
        });
    }

    pub fn own_comments(&self, number: u64) -> Vec<String> {
        let all = self.get(&format!("/issues/{number}/comments"));
        let own = all.as_array().unwrap().iter().filter(|it| it["user"]["login"] == "bot");
        own.map(|it| it["body"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until the host's one comment says this, and returns the comment.
    #[track_caller]
    pub fn says(&self, number: u64, text: &str) -> String {
        let mut last = Vec::new();
        wait_until(text, || {
            let now = self.own_comments(number);
            if now != last {
                println!("#{number}: {now:?}");
            }
            std::thread::sleep(std::time::Duration::from_millis(150));
            last = now;
            last.iter().any(|comment| comment.contains(text))
        });
        assert_eq!(last.len(), 1);
        last.remove(0)
    }

    fn command(&self) -> Command {
        let (mut command, folder) =
            (Command::new(built("tools/gitea/bin/gitea")), self.folder.path());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder);
        command.arg("--work-path").arg(folder).arg("--config").arg(folder.join("app.ini"));
        command
    }
}
