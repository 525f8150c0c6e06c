//! Measures the memory of a long-running host. Its agents are shell scripts, so the figures are the
//! host's own.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::measure::Row;
use crate::plugins::version_of_pattern;
use crate::support::script::success;
use crate::support::{Served, World, wait_until};

pub fn serve() -> Vec<Row> {
    vec![runs(), swaps(), queue()]
}

fn runs() -> Row {
    let host = Host::start(200, "echo >> ../started; cat > /dev/null");
    let [one, all] = [0..1, 1..200].map(|numbers| {
        numbers.clone().for_each(|number| host.submit(number, number));
        wait_until("the agents", || host.world.read("started").len() == numbers.end);
        host.megabytes()
    });
    let each = (all - one) / 199.0;
    Row {
        work: "200 runs at once",
        result: format!("{each:.2} MB each"),
        target: "1 MB",
        is_met: each <= 1.0,
    }
}

fn swaps() -> Row {
    let host = Host::start(2, "");
    let [early, late] = [0..100, 100..500].map(|numbers| {
        for number in numbers.clone() {
            // Ten versions keep compiling out of the figure.
            let wasm = version_of_pattern((number % 10) as u8);
            fs::write(host.world.home.join("plugins/hot.wasm"), &wasm).unwrap();
            host.submit(number, number % 2);
            let digest = format!("sha256:{}", hex::encode(Sha256::digest(wasm)));
            wait_until("the swap", || host.served.plugin("hot")["digest"] == digest);
        }
        host.megabytes_after(numbers.end)
    });
    flat(
        "500 swaps of a plugin, with a task for each",
        format!("None lost; {early:.0} MB after 100, {late:.0} MB after all"),
        early,
        late,
    )
}

fn queue() -> Row {
    let host = Host::start(4, "until [ -e ../go ]; do sleep 1; done");
    (0..10_000).for_each(|number| host.submit(number, number % 4));
    host.world.write("go", "");
    let started = Instant::now();
    let [early, late] = [1000, 10_000].map(|tasks| host.megabytes_after(tasks));
    let result = format!(
        "{early:.0} MB after 1,000, {late:.0} MB after all; {} s",
        started.elapsed().as_secs()
    );
    flat("10,000 queued tasks, four at a time", result, early, late)
}

fn flat(work: &'static str, result: String, early: f64, late: f64) -> Row {
    Row { work, result, target: "Flat memory", is_met: late <= 1.25 * early }
}

struct Host {
    served: Served,
    world: World,
}

impl Host {
    /// Starts a host on which each agent runs `work` and succeeds.
    fn start(concurrency: u32, work: &str) -> Self {
        let world = World::new();
        let script = format!(
            "#!/bin/sh\n[ $1 = --version ] && exit\n{work}\necho $$ > work\necho '{}'\n",
            success(0.001)
        );
        world.write("agent", &script);
        fs::set_permissions(world.dir.join("agent"), fs::Permissions::from_mode(0o700)).unwrap();
        // The agents that hold the queue while it fills are silent for minutes.
        world.config(&format!("stuck-timeout = 0\nserve.concurrency = {concurrency}"));
        Self { served: Served::start(&world, &["--claude-bin", "./agent"]), world }
    }

    fn submit(&self, number: usize, folder: usize) {
        fs::create_dir_all(self.world.dir.join(folder.to_string())).unwrap();
        self.served
            .submit(json!({ "text": format!("fix bug {number}"), "dir": folder.to_string() }));
    }

    fn megabytes_after(&self, tasks: usize) -> f64 {
        loop {
            let stats = &self.served.get("/v1/stats")["patterns"][0];
            assert_eq!(stats["runs"], stats["completed"], "a task did not complete");
            if stats["completed"].as_u64() >= Some(tasks as u64) {
                return self.megabytes();
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    fn megabytes(&self) -> f64 {
        let sizes =
            fs::read_to_string(format!("/proc/{}/statm", self.served.process.child.id())).unwrap();
        sizes.split(' ').nth(1).unwrap().parse::<f64>().unwrap() / 256.0
    }
}
