//! Measures hosts that share a PostgreSQL on this machine. Their agents are shell scripts.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use crate::measure::{Row, median, quantile};
use crate::support::script::{bash, says, success};
use crate::support::{Fleet, Served, World, wait_until};

const HOSTS: usize = 8;
const TASKS: usize = 10_000;
const FOLDERS: usize = 16;
const NO_SNAPSHOTS: &str = "snapshots.max-files = 0";
/// This agent notes which task it was started for. The task is in the host's second line; the first
/// has past tasks.
const QUICK: &str = "read -r _; read -r t || exit; t=${t#*fix bug }; echo ${t%%.*} >> $HOME/started; echo $$ > work";

pub fn throughput() -> Vec<Row> {
    let [(bare, database_ms), (full, _)] =
        [(NO_SNAPSHOTS, TASKS), ("", TASKS / 10)].map(|(config, tasks)| {
            let (fleet, hosts) = start(QUICK, config);
            let (started, before) = (Instant::now(), database_seconds(&fleet));
            submit_all(&fleet, &hosts, tasks, |_| None);
            wait_for_endings(&fleet, || {});
            let rate = tasks as f64 / started.elapsed().as_secs_f64();
            assert_eq!(hosts[0].get("/v1/stats")["patterns"][0]["completed"], tasks);
            (rate, (database_seconds(&fleet) - before) * 1e3 / tasks as f64)
        });
    vec![Row {
        work: "Tasks through 8 hosts",
        result: format!(
            "{bare:.0}/s without snapshots, each for {database_ms:.1} ms of the database's CPU; {full:.0}/s with them"
        ),
        target: "100/s",
        is_met: bare >= 100.0,
    }]
}

pub fn kills() -> Vec<Row> {
    let (fleet, mut hosts) = start(QUICK, &format!("{NO_SNAPSHOTS}\nserve.lease = '4s'"));
    fleet.world.shell("git init -qb main ../shop; git -C ../shop -c user.name=a -c user.email=a@b commit -qm a --allow-empty");
    let url = format!("file://{}/shop", fleet.world.root.display());
    for host in hosts[0].get("/v1/fleet")["hosts"].as_array().unwrap() {
        hosts[0]
            .post(&format!("/v1/fleet/hosts/{}/drain", host["id"].as_str().unwrap()), json!({}));
    }
    let ids = submit_all(&fleet, &hosts, TASKS, |number| (number % 20 == 0).then(|| url.clone()));
    fleet.database.ask("UPDATE hermes.hosts SET is_draining = false");
    let (mut chance, mut kills) = (fastrand::Rng::with_seed(1), 0);
    wait_for_endings(&fleet, || {
        std::thread::sleep(Duration::from_millis(chance.u64(..2000)));
        let victim = chance.usize(..HOSTS);
        hosts.remove(victim).kill();
        hosts.insert(victim, serve(&fleet, victim));
        kills += 1;
    });

    let started = fleet.world.read("../user/started");
    let once: HashSet<usize> = started.lines().map(|number| number.parse().unwrap()).collect();
    let twice = started.lines().count() - once.len();
    let (mut failed, mut lost) = (0, 0);
    for (number, id) in ids {
        let task = hosts[0].task(&id);
        let was_killed = task["summary"].as_str().is_some_and(|it| it.contains("host was killed"));
        match task["status"].as_str() {
            Some("completed") if once.contains(&number) => {}
            Some("failed") if was_killed => failed += 1,
            _ => {
                eprintln!("lost: {task}");
                lost += 1;
            }
        }
    }
    vec![Row {
        work: "10,000 tasks on 8 hosts under random kills",
        result: format!("{lost} lost, {twice} run twice. {kills} kills ended {failed} as `failed`"),
        target: "None lost or run twice",
        is_met: lost + twice == 0,
    }]
}

pub fn events() -> Vec<Row> {
    let line = json!({ "type": "assistant", "message": { "content": [{ "type": "text", "text": "at NOW" }] } });
    let line = line.to_string().replace("NOW", "'$(date +%s%N)'");
    let work = format!(
        "until [ -e ../go ]; do sleep 0.1; done\nfor n in $(seq 250); do echo '{line}'; sleep 0.0$((n * 37 % 90 + 10)); done; touch work"
    );
    let (fleet, hosts) = start(&work, "");
    let tasks = submit_all(&fleet, &hosts, HOSTS, |_| None);
    let follow = |(number, id): &(usize, String)| {
        let request =
            hosts[(number + 1) % HOSTS].request(Method::GET, &format!("/v1/tasks/{id}/events"));
        request.send().unwrap()
    };
    let streams: Vec<_> = tasks.iter().map(follow).collect();
    fleet.world.write("go", "");
    let readers = streams.into_iter().map(|stream| {
        std::thread::spawn(|| {
            let lines = BufReader::new(stream).lines().map_while(Result::ok);
            Vec::from_iter(lines.filter_map(|line| {
                let event: Value = line.strip_prefix("data:")?.parse().ok()?;
                let sent: i128 =
                    event["payload"]["text"].as_str()?.strip_prefix("at ")?.parse().ok()?;
                Some((jiff::Timestamp::now().as_nanosecond() - sent) as f64 / 1e6)
            }))
        })
    });
    let delays: Vec<f64> =
        Vec::from_iter(readers).into_iter().flat_map(|it| it.join().unwrap()).collect();
    assert_eq!(delays.len(), 250 * HOSTS);
    let worst = quantile(0.99, delays.clone());
    vec![Row {
        work: "An event, from the agent to a follower on another host",
        result: format!("{worst:.0} ms at p99; median {:.0} ms", median(delays)),
        target: "250 ms at p99",
        is_met: worst <= 250.0,
    }]
}

/// Measures what a run of the real CLI asks of the database.
pub fn load() -> Vec<Row> {
    const CALLS: usize = 60;
    let calls = (0..CALLS)
        .map(|number| bash(&format!("sleep 1; seq {number}000 {number}400 | tee {number}")));
    let world = World::scripted(calls.chain([says("Done.")]).collect());
    let fleet = Fleet::new(world, "sandbox = false");
    let host = fleet.serve("host", &[]);
    let used = || {
        let written: f64 =
            fleet.database.ask("SELECT pg_current_wal_lsn() - '0/0'").parse().unwrap();
        (Instant::now(), database_seconds(&fleet), written)
    };
    let per_second = |(then, cpu, written): (Instant, f64, f64)| {
        let (now, later_cpu, later_written) = used();
        let seconds = (now - then).as_secs_f64();
        ((later_cpu - cpu) * 1e3 / seconds, (later_written - written) / 1e3 / seconds, seconds)
    };
    let before = used();
    std::thread::sleep(Duration::from_secs(30));
    let (idle_ms, idle_kb, _) = per_second(before);
    let before = used();
    let id = host.submit(json!({ "text": "fix the bug", "costCapUsd": 100 }));
    host.request(Method::GET, &format!("/v1/tasks/{id}/events")).send().unwrap().text().unwrap();
    let (busy_ms, busy_kb, seconds) = per_second(before);
    assert_eq!(host.task(&id)["status"], "completed");
    let each = |busy: f64, idle: f64| (busy - idle) * seconds / CALLS as f64;
    vec![Row {
        work: "The database's load from one run",
        result: format!(
            "{:.1} ms of CPU and {:.0} kB of WAL for each tool call. An idle host takes {idle_ms:.1} ms each second",
            each(busy_ms, idle_ms),
            each(busy_kb, idle_kb)
        ),
        target: "",
        is_met: true,
    }]
}

/// Starts a fleet in which each agent runs `work` and succeeds.
fn start(work: &str, config: &str) -> (Fleet, Vec<Served>) {
    let world = World::new();
    world.write(
        "agent",
        &format!("#!/bin/sh\n[ $1 = --version ] && exit\n{work}\necho '{}'\n", success(0.001)),
    );
    fs::set_permissions(world.dir.join("agent"), fs::Permissions::from_mode(0o700)).unwrap();
    let fleet =
        Fleet::new(world, &format!("sandbox = false\nserve.repos = ['file:///**']\n{config}"));
    let hosts = (0..HOSTS).map(|number| serve(&fleet, number)).collect();
    (fleet, hosts)
}

fn serve(fleet: &Fleet, number: usize) -> Served {
    fleet.serve(&format!("host-{number}"), &["--claude-bin", "./agent", "--concurrency", "4"])
}

/// Submits the tasks, and returns each one's number and id. Each host has a client, and folders of
/// its own.
fn submit_all(
    fleet: &Fleet,
    hosts: &[Served],
    tasks: usize,
    repo: impl Fn(usize) -> Option<String> + Sync,
) -> Vec<(usize, String)> {
    let submit = |number: usize| {
        let (text, dir) = (format!("fix bug {number}."), (number % (HOSTS * FOLDERS)).to_string());
        fs::create_dir_all(fleet.world.dir.join(&dir)).unwrap();
        let request = match repo(number) {
            Some(url) => json!({ "text": text, "repo": url }),
            None => json!({ "text": text, "dir": dir }),
        };
        (number, hosts[number % HOSTS].submit(request))
    };
    std::thread::scope(|scope| {
        let client =
            |first| scope.spawn(move || Vec::from_iter((first..tasks).step_by(HOSTS).map(submit)));
        Vec::from_iter((0..HOSTS).map(client))
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    })
}

/// Waits for the tasks to end, and calls `meanwhile` for as long as some are queued.
fn wait_for_endings(fleet: &Fleet, mut meanwhile: impl FnMut()) {
    let has = |phases: &str| {
        fleet.database.ask(&format!("SELECT EXISTS (SELECT FROM hermes.tasks WHERE {phases})"))
            == "t"
    };
    while has("phase = 'queued'") {
        meanwhile();
        std::thread::sleep(Duration::from_secs(1));
    }
    wait_until("the last tasks", || !has("phase <> 'ended'"));
}

/// Returns the CPU time of all the server's processes that are still there. Those that served
/// `psql` have ended, and do not count.
fn database_seconds(fleet: &Fleet) -> f64 {
    let pid_file =
        fs::read_to_string(fleet.database.folder.path().join("data/postmaster.pid")).unwrap();
    let server = pid_file.lines().next().unwrap();
    let on_cpu = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(1).filter(|parent| *parent == server)?;
        fs::read_to_string(entry.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(on_cpu).sum::<f64>() / 1e9
}
