//! Shares the bot's one stream of updates between its two readers.
//!
//! Asking Telegram for updates confirms all earlier ones, of either kind. So whichever reader polls
//! puts both kinds in storage, in one write with the offset, and each takes its own from there.

use hermes_plugin_sdk::adapter::storage;
use hermes_plugin_sdk::{Value, json, serde_json};

use crate::bot;
use crate::settings::{approvers, users};

#[derive(Clone, Copy)]
pub enum Kind {
    Press,
    Message,
}

impl Kind {
    const ALL: [Self; 2] = [Self::Press, Self::Message];

    /// Returns the key that this kind has in an update.
    fn key(self) -> &'static str {
        match self {
            Self::Press => "callback_query",
            Self::Message => "message",
        }
    }

    fn is_allowed(self, content: &Value) -> bool {
        let allowed = match self {
            Self::Press => approvers(),
            Self::Message => users(),
        };
        allowed.contains(&content["from"]["id"].to_string())
    }
}

/// Returns what listed people have sent after the cursor, and the next cursor.
pub fn after(kind: Kind, cursor: &str) -> Result<(Vec<Value>, String), String> {
    let mut spool = Spool::load();
    // Release 1.0.0 had Telegram's own offset as its cursor.
    spool.offset = spool.offset.or(cursor.parse().ok());
    let mut taken = cursor.strip_prefix('#').and_then(|number| number.parse().ok()).unwrap_or(0);
    spool.forget(kind, taken)?;
    if spool.waiting(kind).next().is_none() {
        spool.fetch()?;
    }
    let mut batch = Vec::new();
    for entry in spool.waiting(kind).take(BATCH) {
        taken = number(entry);
        // The list of allowed people may have changed while the entry waited.
        batch.extend(entry.get(kind.key()).filter(|content| kind.is_allowed(content)).cloned());
    }
    Ok((batch, format!("#{taken}")))
}

struct Spool {
    offset: Option<i64>,
    /// The last entry has this number. Telegram's own ids start anew after a quiet week.
    count: u64,
    /// Each entry is an update with a `number` and the time at which it was `kept`.
    entries: Vec<Value>,
}

impl Spool {
    fn load() -> Self {
        let stored = storage::get(KEY).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let stored: Value = stored.unwrap_or_default();
        Self {
            offset: stored["offset"].as_i64(),
            count: stored["count"].as_u64().unwrap_or(0),
            entries: stored["entries"].as_array().cloned().unwrap_or_default(),
        }
    }

    fn save(&self) -> Result<(), String> {
        let stored = json!({ "offset": self.offset, "count": self.count, "entries": self.entries });
        storage::set(KEY, stored.to_string().as_bytes())
    }

    fn waiting(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.entries.iter().filter(move |entry| entry.get(kind.key()).is_some())
    }

    /// Drops what the host has taken, and what nobody has come for.
    fn forget(&mut self, kind: Kind, taken: u64) -> Result<(), String> {
        let (before, oldest) = (self.entries.len(), now().saturating_sub(KEPT_SECONDS));
        self.entries.retain(|entry| {
            let is_taken = entry.get(kind.key()).is_some() && number(entry) <= taken;
            !is_taken && entry["kept"].as_u64() >= Some(oldest)
        });
        if self.entries.len() == before { Ok(()) } else { self.save() }
    }

    fn fetch(&mut self) -> Result<(), String> {
        let mut wanted = vec![Kind::Press.key()];
        if !users().is_empty() {
            wanted.push(Kind::Message.key());
        }
        let request = json!({
            "offset": self.offset.unwrap_or(0),
            "limit": BATCH,
            "timeout": POLL_SECONDS,
            "allowed_updates": wanted,
        });
        let updates = bot::call("getUpdates", &request).map_err(|refusal| refusal.text)?;
        let updates = updates.as_array().map_or(&[][..], Vec::as_slice);
        let ids = updates.iter().filter_map(|update| update["update_id"].as_i64());
        let Some(last) = ids.max() else { return Ok(()) };
        self.offset = Some(last + 1);
        for update in updates {
            if Kind::ALL.iter().any(|kind| kind.is_allowed(&update[kind.key()])) {
                self.count += 1;
                let mut entry = update.clone();
                (entry["number"], entry["kept"]) = (self.count.into(), now().into());
                self.entries.push(entry);
            }
        }
        self.save()?;
        updates.iter().filter_map(|update| update.get(Kind::Press.key())).for_each(acknowledge);
        Ok(())
    }
}

/// Acknowledges a press, because its button spins until then. The user's answer stands even if the
/// acknowledgement is lost.
fn acknowledge(press: &Value) {
    let text = if Kind::Press.is_allowed(press) {
        "Passed on. The first answer counts."
    } else {
        "You cannot answer this."
    };
    _ = bot::call(
        "answerCallbackQuery",
        &json!({ "callback_query_id": press["id"], "text": text }),
    );
}

fn number(entry: &Value) -> u64 {
    entry["number"].as_u64().unwrap_or(0)
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

const KEY: &str = "updates";
const BATCH: usize = 20;
const POLL_SECONDS: u32 = 3;
/// An update is kept as long as Telegram itself keeps a message.
const KEPT_SECONDS: u64 = 24 * 60 * 60;
