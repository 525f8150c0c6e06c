//! Makes one rising total from the totals of processes that may or may not remember each other's
//! spend.

pub struct CostMeter {
    known_usd: f64,
    /// The offset is added to the current process's total. It is negative if the session has had
    /// other runs.
    offset_usd: f64,
}

impl CostMeter {
    pub fn starting_at(known_usd: f64) -> Self {
        Self { known_usd, offset_usd: known_usd }
    }

    pub fn total(&self) -> f64 {
        self.known_usd
    }

    /// Takes what a new process counts as spent before it has done anything.
    pub fn baseline(&mut self, usd: f64) {
        self.offset_usd = self.known_usd - usd;
    }

    /// Takes the current process's total, and returns the run's if that has risen.
    pub fn report(&mut self, usd: f64) -> Option<f64> {
        let total = usd + self.offset_usd;
        (total.is_finite() && total > self.known_usd + 1e-12).then(|| {
            self.known_usd = total;
            total
        })
    }
}

#[cfg(test)]
mod tests {
    use super::CostMeter;

    #[test]
    fn only_new_spend_is_added_whatever_the_session_remembers() {
        for (spent, remembered) in [(0.0, 3.0), (1.0, 1.0), (2.0, 0.5), (1.0, 4.0)] {
            let mut meter = CostMeter::starting_at(spent);
            meter.baseline(remembered);
            assert_eq!(meter.report(remembered), None);
            assert_eq!(meter.report(remembered + 0.25), Some(spent + 0.25));
        }
    }
}
