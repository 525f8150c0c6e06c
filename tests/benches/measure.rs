//! Times a process, and sums up samples.

use std::mem::MaybeUninit;
use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Row {
    pub work: &'static str,
    pub result: String,
    pub target: &'static str,
    pub is_met: bool,
}

#[derive(Clone, Copy)]
pub struct Used {
    pub ms: f64,
    /// Memory is measured as the peak resident size. Linux counts the benchmark's own peak if that
    /// was larger.
    pub megabytes: f64,
}

/// Measures a whole process, which must succeed.
#[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
pub fn process(command: &mut Command) -> Used {
    // This resets the benchmark's own peak, which the child starts from.
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let started = Instant::now();
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (mut status, mut usage) = (-1, MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: the child is ours and unreaped, and all zeros is a valid `rusage`.
    let usage = unsafe {
        libc::wait4(child.id() as libc::pid_t, &mut status, 0, usage.as_mut_ptr());
        usage.assume_init()
    };
    assert_eq!(status, 0, "{command:?}");
    Used { ms: started.elapsed().as_secs_f64() * 1e3, megabytes: usage.ru_maxrss as f64 / 1024.0 }
}

/// Returns the CPU time of a process and of those that it has waited for, in milliseconds.
pub fn cpu_time(command: &mut Command) -> f64 {
    let of_children = || {
        let mut usage = MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: the pointer is to a `rusage`, for which all zeros is valid.
        let usage = unsafe {
            libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
            usage.assume_init()
        };
        let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
        ms(usage.ru_utime) + ms(usage.ru_stime)
    };
    let before = of_children();
    process(command);
    of_children() - before
}

/// Returns the sample that this share of the samples does not exceed.
pub fn quantile(share: f64, samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    quantile(0.5, samples)
}

/// Returns the median of each side's measurements. The sides take turns, so that changes in the
/// machine's speed hit all alike.
pub fn by_turns<const SIDES: usize>(
    rounds: usize,
    mut measure: impl FnMut(usize) -> f64,
) -> [f64; SIDES] {
    let all: Vec<[f64; SIDES]> = (0..rounds).map(|_| std::array::from_fn(&mut measure)).collect();
    std::array::from_fn(|side| median(all.iter().map(|round| round[side])))
}

/// Returns a word that is unlike any other.
pub fn word(chance: &mut fastrand::Rng) -> String {
    (0..7).map(|_| chance.lowercase()).collect()
}
