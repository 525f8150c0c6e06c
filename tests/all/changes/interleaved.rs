//! A user and an agent take turns at random in one real repository, and the host may be killed.
//! Each line that anybody writes is unique, so it can be told afterwards what became of every one.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{add_remote, id, warnings};
use crate::support::script::{init, success};
use crate::support::{Done, FIX, Served, World, wait_until};

#[test]
fn no_byte_of_the_users_is_lost_or_published_and_what_lands_by_itself_was_checked() {
    let seeds = std::env::var("HERMES_TEST_SEEDS").map_or(30, |count| count.parse().unwrap());
    let mut seen = BTreeSet::new();
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut story = Story::new(seed);
        let task = story.run();
        story.check_run(&task);
        story.review(&task);
        seen.extend(story.happened);
    }
    let all = ["attempt", "killed", "landed by itself", "pushed", "refused", "resumed", "undone"];
    assert_eq!(seen, BTreeSet::from(all));
}

const SHOWN: [&str; 6] = ["a", "b", "src/c", "src/d", "e", "f"];
const IGNORED: [&str; 2] = [".env", "data/rows"];
/// This command names each file that git would show, with its content.
const LISTING: &str = "find . -name .git -prune -o -name data -prune -o -type f ! -name .env -print | sort | xargs sha1sum";

struct Story {
    world: World,
    random: Rng,
    lines: u32,
    happened: BTreeSet<&'static str>,
}

impl Story {
    fn new(seed: u64) -> Self {
        let world = World::faked(json!([]));
        for file in &SHOWN[..4] {
            world.write(file, &format!("{file} as committed\n"));
        }
        world.write(".gitignore", ".env\ndata/\n");
        world.commit_all();
        add_remote(&world);
        world.config("serve.resume = true");
        let mut story =
            Self { world, random: Rng::with_seed(seed), lines: 0, happened: BTreeSet::new() };
        let mut start = IGNORED.map(|file| story.append("user", file)).join("\n");
        if story.random.bool() {
            start += &format!("\n{}", story.append("user", "src/d"));
        }
        story.world.shell(&start);
        story
    }

    /// Returns a command that adds a new line to a file. The user's lines are also noted outside
    /// the folder.
    fn append(&mut self, author: &str, file: &str) -> String {
        self.lines += 1;
        let line = format!("line-{:03}-by-{author}", self.lines);
        let note =
            if author == "user" { format!("; echo {line} >> ../written") } else { String::new() };
        format!("mkdir -p src data; echo {line} >> {file}{note}")
    }

    fn any_file(&mut self) -> &'static str {
        self.random.choice([&SHOWN[..], &IGNORED].concat()).unwrap()
    }

    fn users_step(&mut self) -> String {
        let own = format!("own-{}", self.lines);
        match self.random.u8(0..5) {
            0 => format!(
                "{}; git add {own}; git commit -qm by-user {own}; git rev-parse HEAD >> ../commits",
                self.append("user", &own)
            ),
            1 | 2 => self.append("user", &own),
            _ => {
                let file = self.any_file();
                self.append("user", file)
            }
        }
    }

    fn agents_step(&mut self) -> Value {
        let file = self.any_file();
        let append = self.append("agent", file);
        let command = match self.random.u8(0..9) {
            0 | 1 => return call("Edit", json!({ "file_path": file }), &append),
            2 => format!("rm -f {file}"),
            3 => format!("rm -f {file}; {append}"),
            4 => format!(
                "[ ! -e .env ] || {} .env copy-{}",
                self.random.choice(["mv", "cp"]).unwrap(),
                self.lines
            ),
            5 => format!("{}; git add e; git commit -qm by-agent e", self.append("agent", "e")),
            _ => append,
        };
        call("Bash", json!({ "command": command }), &command)
    }

    /// The stand-in agent takes the user's steps too, at times when it has no call under way.
    fn session(&mut self, ending: Vec<Value>) -> Value {
        let mut steps = vec![json!({ "confirm": true }), json!({ "hear": "user" }), init()];
        for number in 0..self.random.u8(2..7) {
            if self.random.u8(0..3) == 0 {
                // Once this call is allowed, the host has seen all that came before.
                steps.push(call("Edit", json!({ "file_path": format!("none-{number}") }), "true"));
                steps.push(json!({ "shell": self.users_step() }));
            }
            steps.push(self.agents_step());
        }
        steps.into_iter().chain(ending).collect()
    }

    /// Returns the ended task.
    fn run(&mut self) -> Value {
        let work = self.append("agent", "f");
        let pass = format!("touch ../may-pass; {work}");
        let passing = vec![call("Bash", json!({ "command": work }), &pass), success(0.1)];
        let fatal = "sleep 0.05; touch ../kill-now; sleep 100";
        let dying = vec![call(
            "Bash",
            json!({ "command": "make" }),
            &format!("{}; {fatal}", self.append("agent", "f")),
        )];
        let kind = self.random.choice(["plain", "plain", "attempt", "killed", "resumed"]).unwrap();
        let mut launches = match kind {
            "plain" => vec![],
            "attempt" => vec![self.session(vec![success(0.1)])],
            _ => vec![self.session(dying)],
        };
        launches.push(self.session(passing));
        if kind == "resumed" {
            // A resumed process first answers an empty turn.
            let empty = json!({ "type": "result", "subtype": "success", "result": "", "num_turns": 0, "total_cost_usd": 0 });
            launches[1].as_array_mut().unwrap().insert(2, empty);
        }
        let world = &self.world;
        world.write(
            "../fake/script.json",
            &json!({ "version": "2.1.358", "launches": launches }).to_string(),
        );
        let marks = world.root.display();
        let check = format!("test -e {marks}/may-pass && {LISTING} > {marks}/checked");
        let options = [
            FIX, "--pattern", "general-task", "--verify", &check, "--land=push", "--attempts", "2",
            "--max-interventions", "0",
        ];
        let (host, served) = match kind {
            "resumed" => {
                let served = Served::start(world, &[]);
                world.host(&[&["submit", "--in-place"][..], &options].concat()).exits(0);
                (served.process, true)
            }
            _ => (world.start(&[&["run"][..], &options].concat()), false),
        };
        if kind == "killed" || kind == "resumed" {
            wait_until("the fatal command", || world.has("../kill-now"));
            drop(host);
            let record = "ls ../host\\ home/snapshots/tasks/*/gone 2>/dev/null || true";
            wait_until("the death's record", || !world.shell(record).is_empty());
            let steps = [self.users_step(), self.users_step()].join("\n");
            self.world.shell(&format!("sleep 0.05; {steps}"));
        } else {
            host.finish();
        }
        let world = &self.world;
        let _host = served.then(|| Served::start(world, &[]));
        let task = || world.host(&["history"]).json()[0].clone();
        wait_until("the ending", || {
            ["completed", "failed"].contains(&task()["status"].as_str().unwrap())
        });
        if served && task()["status"] == "completed" && warnings(&task()).is_empty() {
            let has_tried =
                || world.host(&["show", id(&task())]).stdout.contains("not landed by itself");
            wait_until("the landing", || task()["landed"]["pushed"] == true || has_tried());
        }
        if kind != "plain" && world.has("../fake/launch-1") == (kind != "killed") {
            self.happened.insert(kind);
        }
        task()
    }

    fn check_run(&mut self, task: &Value) {
        let patch = self.world.plain(&["diff", id(task)]).exits(0).stdout;
        let mut added = patch.lines().filter(|line| line.starts_with('+'));
        assert!(!added.any(|line| line.contains("by-user")), "{patch}");
        if let Some(commit) = task["landed"]["commit"].as_str() {
            let unpack = format!(
                "mkdir ../landed; git archive {commit} | tar -xC ../landed; cd ../landed; {LISTING}"
            );
            assert_eq!(self.world.shell(&unpack), self.world.read("../checked"));
            self.happened.insert("landed by itself");
        }
        self.check_remote_and_commits();
    }

    /// The user goes on working, and gives commands. The last one undoes the task.
    fn review(&mut self, task: &Value) {
        for _ in 0..3 {
            let step = self.users_step();
            let before = self.users_lines_in(".");
            match self.random.u8(0..5) {
                0 => drop(self.world.shell(&step)),
                1 => drop(self.world.host(&["prune"]).exits(0)),
                2 => self.push(task),
                3 if self.world.host(&["undo", id(task)]).code == Some(0) => {
                    self.world.host(&["undo", id(task)]).exits(0);
                    // Where both had changed a file, an undo may have put back another of the user's versions.
                    continue;
                }
                _ => {}
            }
            assert!(self.users_lines_in(".").is_superset(&before));
        }
        self.undo(task);
        self.check_remote_and_commits();
    }

    /// A careful user does not push a branch whose preview names a commit of their own.
    fn push(&mut self, task: &Value) {
        let preview = self.world.host(&["land", id(task), "--push", "--dry-run"]);
        let is_safe = !preview.stdout.contains("\"private\"");
        if is_safe && self.world.host(&["land", id(task), "--push"]).code == Some(0) {
            self.happened.insert("pushed");
        }
    }

    /// Follows the advice of each refusal.
    fn undo(&mut self, task: &Value) {
        self.world.shell("mkdir ../aside");
        let done = loop {
            let before = super::everything(&self.world);
            let done = self.world.host(&["undo", id(task)]);
            if done.code == Some(0) {
                break done;
            }
            self.happened.insert("refused");
            assert_eq!(super::everything(&self.world), before);
            let Some(files) = disputed_files(&done) else {
                let causes = ["later edits to", "commits on main", "has moved on"];
                return assert!(causes.iter().any(|it| done.stderr.contains(it)), "{done:?}");
            };
            self.world
                .shell(&format!("for file in {files}; do mv $file $(mktemp -p ../aside); done"));
        };
        self.happened.insert("undone");
        for remark in done.json()["remarks"].as_array().into_iter().flatten() {
            let command = remark.as_str().unwrap().split('`').nth(1).unwrap();
            self.world.shell(&format!("{command} >> ../aside/earlier"));
        }
        assert_eq!(self.users_lines_in(". ../aside"), self.users_lines_in("../written"));
        if !task["warnings"].to_string().contains("shared-edits") {
            let left = self.world.shell(&format!(
                "cat {} 2>/dev/null || true; git log --format=%s",
                SHOWN.join(" ")
            ));
            assert!(!left.contains("by-agent"), "{left}");
        }
    }

    fn check_remote_and_commits(&self) {
        let published = self.world.shell("git -C ../remote log --all -p");
        assert!(!published.contains("by-user"), "{:?}\n{published}", self.happened);
        for commit in self.world.read("../commits").lines() {
            self.world.shell(&format!("git merge-base --is-ancestor {commit} main"));
        }
    }

    fn users_lines_in(&self, places: &str) -> BTreeSet<String> {
        let found =
            self.world.shell(&format!("grep -rh --exclude-dir=.git by-user {places} || true"));
        found.lines().map(String::from).collect()
    }
}

fn call(tool: &str, input: Value, effect: &str) -> Value {
    json!({ "tool": tool, "input": input, "does": effect })
}

fn disputed_files(refusal: &Done) -> Option<String> {
    let (_, rest) = refusal.stderr.split_once("somebody else have changed ")?;
    Some(rest.split_once(", or it cannot")?.0.replace(',', ""))
}
