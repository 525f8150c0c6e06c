//! Holds a run to its cost cap, and warns the agent before the cap is reached.

use super::{Action, Kind, Supervisor};
use crate::reason::{Reason, ReasonCode};
use crate::remedy::Remedy;

/// A run that has used this share of its cap is near it.
pub const NEAR_CAP: f64 = 0.8;

impl Supervisor {
    /// `step_usd` is what the last reply has cost.
    pub(super) fn spent(&mut self, step_usd: f64) {
        let (cost, cap) = (self.cost_usd, self.settings.cost_cap_usd);
        if cost > cap {
            return self.overspent();
        }
        // The agent hears a reply later and needs another to finish, so costly replies bring the
        // warning forward.
        let is_near = cost >= NEAR_CAP * cap || (cost >= cap / 2.0 && cost + 2.0 * step_usd >= cap);
        if is_near && !std::mem::replace(&mut self.has_warned_of_cap, true) {
            self.actions.push(Action::Aside(format!(
                "Supervisor: this run has cost ${cost:.2}, and will be stopped at its cost cap \
                 of ${cap:.2}. Start nothing new. Finish what you have, and say what is left to do."
            )));
        }
    }

    pub(super) fn overspent(&mut self) {
        let (cost, cap) = (self.cost_usd, self.settings.cost_cap_usd);
        let seen = format!("the run has cost ${cost:.2}, and its cost cap is ${cap:.2}");
        let remedy = Remedy::RaiseCostCap { command: None };
        self.stop(Kind::Cost, &seen, Reason::new(ReasonCode::CostCap, "").with(remedy));
    }
}
