//! One rising total, from the totals of processes that may or may not remember each other's spend.

pub struct CostMeter {
    known_usd: f64,
    /// The spend that the current process does not know of.
    forgotten_usd: f64,
}

impl CostMeter {
    pub fn starting_at(known_usd: f64) -> Self {
        Self { known_usd, forgotten_usd: known_usd }
    }

    pub fn total(&self) -> f64 {
        self.known_usd
    }

    /// A new process says what it counts as spent before it has done anything.
    pub fn baseline(&mut self, usd: f64) {
        self.forgotten_usd = (self.known_usd - usd).max(0.0);
    }

    /// Takes the current process's total, and returns the run's if that has risen.
    pub fn report(&mut self, usd: f64) -> Option<f64> {
        let total = usd + self.forgotten_usd;
        (total.is_finite() && total > self.known_usd + 1e-12).then(|| {
            self.known_usd = total;
            total
        })
    }
}
