//! Lands a task that has asked for that, if it has earned it.

use serde_json::json;

use super::Tasks;
use crate::model::changes::Landed;
use crate::model::event::{Event, Progress};
use crate::model::state::{Input, TaskState};
use crate::store::Line;
use crate::util::text::short_id;

impl Tasks {
    /// For a task that has just ended. Whatever happens is said in its log, and changes no status.
    pub async fn land_as_wished(&self, state: &TaskState) -> Option<Landed> {
        let reach = state.task.land?;
        let tried = match state.bar_to_landing() {
            Some(bar) => Err(bar.to_owned()),
            None => self.land(&state.id, reach).await.map_err(|refusal| refusal.to_string()),
        };
        if let Err(why) = &tried {
            let text =
                format!("not landed by itself: {why}. `land {}` does it", short_id(&state.id));
            (self.observer)(Progress::Warning(&text));
            let event = Event::new(&state.id, "note", json!({ "text": text }));
            self.delivery.publish(|| Some(event.clone()));
            _ = self.store.append_log(&state.id, vec![Line::Event { event }]).await;
        }
        if state.is_landing {
            _ = self.apply(&state.id, Input::LandingTried).await;
        }
        tried.ok()
    }
}
