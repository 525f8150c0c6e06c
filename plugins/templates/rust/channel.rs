use hermes_plugin_sdk::adapter::{Channel, Event, post_json};
use hermes_plugin_sdk::{About, Level, Manifest, json, log, setting};

pub struct Plugin;

hermes_plugin_sdk::export_channel!(Plugin);

impl About for Plugin {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [], secrets: [])
    }
}

impl Channel for Plugin {
    // Posts to the `url` setting, whose origin the operator must grant. An error means "later".
    fn status(_event: Event, line: String) -> Result<(), String> {
        let Some(url) = setting("url") else {
            log(Level::Info, &line);
            return Ok(());
        };
        match post_json(&url, &[], &json!({ "text": line }))?.status {
            200..300 => Ok(()),
            status => Err(format!("the service answered {status}")),
        }
    }

    fn firehose(events: Vec<Event>) -> Result<(), String> {
        log(Level::Debug, &format!("{} events", events.len()));
        Ok(())
    }
}
