//! Runs the real scheduler, worker, store and memory on a simulated clock, with a fault at each of
//! their operations in turn. Only the agent and the operator are scripted.

mod agent;
mod night;
mod verdict;

use rayon::prelude::*;

use self::night::Night;
use hermes_util::faults::Fault;

const FAULTS: [Fault; 4] = [Fault::Crash, Fault::Failure(1), Fault::Failure(8), Fault::LostReply];

#[test]
fn no_crash_or_failed_write_breaks_a_promise() {
    // `scripts/test` asks for 10,000. The quick loop plays a few faults of every part of one night.
    let wanted = std::env::var("HERMES_TEST_HISTORIES").map_or(40, |it| it.parse().unwrap());
    let (mut histories, mut seed) = (0, 0);
    while histories < wanted {
        let night = Night::from_seed(seed);
        let operations = night.play(None);
        let faults: Vec<_> =
            (0..operations).flat_map(|at| FAULTS.map(|fault| (at, fault))).collect();
        // An odd stride still meets each kind of fault.
        let stride = (faults.len() / wanted) | 1;
        histories +=
            faults.into_par_iter().step_by(stride).map(|fault| night.play(Some(fault))).count();
        seed += 1;
    }
    println!("{histories} histories of {seed} nights");
}
