//! This module works out pass rates and their differences, from trials that come in groups. The
//! trials of one task tend to pass or fail together, so ten of them are not worth ten tasks.

use serde::Serialize;

/// This chance of a false alarm is accepted. `Z` corresponds to it.
pub const ALPHA: f64 = 0.05;
const Z: f64 = 1.959_964;

/// A score counts one arm's trials of one task.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Score {
    pub passed: u32,
    pub trials: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub rate: f64,
    pub interval: [f64; 2],
}

#[derive(Debug)]
pub struct Contrast {
    /// The difference is the first arm's pass rate less the second's.
    pub difference: f64,
    pub tasks: usize,
    pub won: u32,
    pub lost: u32,
    /// This says whether the first arm has more than its share of the passes.
    pub has_more_passes: bool,
    /// This is the chance of so large a difference if the arms are alike on each of these tasks.
    pub p: f64,
    /// This is the chance of so uneven a count of tasks if each arm wins as many tasks as it loses.
    pub p_across_tasks: f64,
}

impl Score {
    fn rate(self) -> f64 {
        f64::from(self.passed) / f64::from(self.trials)
    }
}

/// Estimates the pass rate on tasks like these, with Wilson's interval at the effective number of
/// trials. That number lies between the number of tasks and the number of trials, depending on how
/// much the tasks differ.
pub fn estimate(scores: &[Score]) -> Option<Estimate> {
    let rates: Vec<f64> = scores.iter().filter(|it| it.trials > 0).map(|it| it.rate()).collect();
    if rates.is_empty() {
        return None;
    }
    let tasks = rates.len() as f64;
    let trials = f64::from(scores.iter().map(|score| score.trials).sum::<u32>());
    let rate = rates.iter().sum::<f64>() / tasks;
    // A few tasks may look alike by chance, so one more is assumed that differs as much as any can.
    let variance = (rates.iter().map(|it| (it - rate).powi(2)).sum::<f64>() + 0.25) / tasks;
    let effective = tasks * rate * (1.0 - rate) / variance;
    Some(Estimate { rate, interval: wilson(rate, effective.clamp(tasks, trials)) })
}

fn wilson(rate: f64, count: f64) -> [f64; 2] {
    let pull = Z * Z / count;
    let centre = (rate + pull / 2.0) / (1.0 + pull);
    let reach = Z * ((rate * (1.0 - rate) + pull / 4.0) / count).sqrt() / (1.0 + pull);
    [(centre - reach).clamp(0.0, rate), (centre + reach).clamp(rate, 1.0)]
}

/// Compares two arms over the tasks that both have tried. It returns `None` if there are none.
pub fn contrast(one: &[Score], other: &[Score]) -> Option<Contrast> {
    let pairs = one.iter().copied().zip(other.iter().copied());
    let pairs: Vec<_> = pairs.filter(|(a, b)| a.trials > 0 && b.trials > 0).collect();
    if pairs.is_empty() {
        return None;
    }
    let gaps = || pairs.iter().map(|(a, b)| a.rate() - b.rate());
    let won = gaps().filter(|gap| *gap > 0.0).count() as u32;
    let lost = gaps().filter(|gap| *gap < 0.0).count() as u32;

    // This is Fisher's exact test, with the trials shuffled between the arms only within each task.
    let shuffled = pairs.iter().fold(vec![1.0], |sum, (a, b)| add(&sum, &hypergeometric(*a, *b)));
    let (at_most, at_least) = tails(&shuffled, pairs.iter().map(|(a, _)| a.passed).sum());
    // This is the sign test.
    let tossed = (0..won + lost).fold(vec![1.0], |sum, _| add(&sum, &[0.5, 0.5]));
    let (few_wins, many_wins) = tails(&tossed, won);
    Some(Contrast {
        difference: gaps().sum::<f64>() / pairs.len() as f64,
        tasks: pairs.len(),
        won,
        lost,
        has_more_passes: at_least < at_most,
        p: (2.0 * at_most.min(at_least)).min(1.0),
        p_across_tasks: (2.0 * few_wins.min(many_wins)).min(1.0),
    })
}

/// Corrects `p` for the number of comparisons. Among those of many arms, one would otherwise stand
/// out by chance.
pub fn corrected(p: f64, arms: usize) -> f64 {
    (p * (arms * (arms - 1) / 2) as f64).min(1.0)
}

/// Returns, for each number, the chance that the first arm gets so many of a task's passes by lot.
fn hypergeometric(one: Score, other: Score) -> Vec<f64> {
    let (passes, trials) = (one.passed + other.passed, one.trials + other.trials);
    let ways = |own: u32| choose(one.trials, own) * choose(other.trials, passes - own);
    (0..=passes.min(one.trials)).map(|own| ways(own) / choose(trials, passes)).collect()
}

fn choose(from: u32, count: u32) -> f64 {
    if count > from {
        return 0.0;
    }
    (0..count).map(|taken| f64::from(from - taken) / f64::from(taken + 1)).product()
}

/// Returns the distribution of the sum of two independent counts.
fn add(one: &[f64], other: &[f64]) -> Vec<f64> {
    let mut sum = vec![0.0; one.len() + other.len() - 1];
    for (first, chance) in one.iter().enumerate() {
        for (second, other_chance) in other.iter().enumerate() {
            sum[first + second] += chance * other_chance;
        }
    }
    sum
}

/// Returns the chances of at most, and of at least, this count.
fn tails(chances: &[f64], count: u32) -> (f64, f64) {
    (chances[..=count as usize].iter().sum(), chances[count as usize..].iter().sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scores(passed: &[u32], trials: u32) -> Vec<Score> {
        passed.iter().map(|passed| Score { passed: *passed, trials }).collect()
    }

    #[track_caller]
    fn assert_near(found: f64, expected: f64) {
        assert!((found - expected).abs() < 1e-4, "{found} is not {expected}");
    }

    #[test]
    fn single_trials_give_the_textbook_values() {
        let [low, high] = estimate(&scores(&[1, 1, 1, 1, 1, 1, 1, 1, 0, 0], 1)).unwrap().interval;
        assert_near(low, 0.4902);
        assert_near(high, 0.9433);
        // The cases are the lady tasting tea, and a sign test of 9 against 1.
        assert_near(contrast(&scores(&[3], 4), &scores(&[1], 4)).unwrap().p, 34.0 / 70.0);
        let (one, other) = ([1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1], [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1]);
        let found = contrast(&scores(&one, 1), &scores(&other, 1)).unwrap();
        assert_near(found.p, 22.0 / 1024.0);
        assert_near(found.p_across_tasks, 22.0 / 1024.0);
    }

    #[test]
    fn repeats_that_all_agree_are_worth_one_trial() {
        let interval = |passed, trials| estimate(&scores(passed, trials)).unwrap().interval;
        assert_eq!(interval(&[50, 50, 0], 50), interval(&[1, 1, 0], 1));
        let found = contrast(&scores(&[50, 50], 50), &scores(&[0, 50], 50)).unwrap();
        assert!(found.p < 1e-20 && found.p_across_tasks == 1.0, "{found:?}");
    }

    #[test]
    fn a_task_that_one_arm_lacks_is_not_compared() {
        let one = [Score { passed: 3, trials: 3 }, Score { passed: 0, trials: 3 }];
        let found = contrast(&one, &[Score::default(), Score { passed: 0, trials: 2 }]).unwrap();
        assert_eq!((found.tasks, found.difference, found.p), (1, 0.0, 1.0));
        assert!(contrast(&one, &[Score::default(); 2]).is_none() && estimate(&[]).is_none());
    }

    /// Each task has one of two chances of passing, and that chance is the same for both arms.
    #[test]
    fn the_stated_error_rates_hold_for_tasks_that_differ() {
        const EVALS: u32 = 2000;
        let mut random = fastrand::Rng::with_seed(1);
        for (easy, hard, share) in
            [(0.5, 0.5, 0.5), (0.95, 0.05, 0.5), (0.9, 0.2, 0.8), (0.7, 0.3, 0.5)]
        {
            for (tasks, trials) in [(3, 10), (6, 5), (20, 3)] {
                let (truth, mut misses, mut alarms) = (share * easy + (1.0 - share) * hard, 0, 0);
                for _ in 0..EVALS {
                    let chances: Vec<f64> = (0..tasks)
                        .map(|_| if random.f64() < share { easy } else { hard })
                        .collect();
                    let [one, other] = [(); 2].map(|()| {
                        let mut passes =
                            |chance| (0..trials).filter(|_| random.f64() < chance).count();
                        scores(
                            &chances.iter().map(|it| passes(*it) as u32).collect::<Vec<_>>(),
                            trials,
                        )
                    });
                    let [low, high] = estimate(&one).unwrap().interval;
                    misses += u32::from(!(low..=high).contains(&truth));
                    alarms += u32::from(contrast(&one, &other).unwrap().p < ALPHA);
                }
                let case =
                    format!("{easy} {hard} {share}, {tasks} by {trials}: {misses}, {alarms}");
                assert!(misses <= EVALS * 6 / 100 && alarms <= EVALS * 5 / 100, "{case}");
            }
        }
    }
}
