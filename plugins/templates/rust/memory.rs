use hermes_plugin_sdk::adapter::{Event, Memory, storage};
use hermes_plugin_sdk::{About, Manifest, MemoryHit, Task};

pub struct Plugin;

hermes_plugin_sdk::export_memory!(Plugin);

impl About for Plugin {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [], secrets: [])
    }
}

impl Memory for Plugin {
    // An event may come twice, so its key is the same each time.
    fn remember(event: Event) -> Result<(), String> {
        let (fields, end) = (event.fields(), format!("/{}", event.task_id));
        let text = |key: &str| fields[key].as_str().unwrap_or_default();
        match event.kind.as_str() {
            "completed" => storage::set(
                &format!("{}/{}{end}", text("pattern"), event.occurred_at),
                text("summary").as_bytes(),
            )?,
            "forgotten" => storage::keys("")
                .iter()
                .filter(|key| key.ends_with(&end))
                .for_each(|key| storage::delete(key)),
            _ => {}
        }
        Ok(())
    }

    fn retrieve(pattern: String, _task: Task, limit: u32) -> Result<Vec<MemoryHit>, String> {
        let hit = |key: String| MemoryHit {
            name: key.rsplit('/').next().unwrap_or_default().into(),
            body: String::from_utf8_lossy(&storage::get(&key).unwrap_or_default()).into(),
            source_tag: pattern.clone(),
            reference_time: None,
            score: None,
            extra: Vec::new(),
        };
        Ok(storage::keys(&format!("{pattern}/"))
            .into_iter()
            .rev()
            .take(limit as usize)
            .map(hit)
            .collect())
    }
}
