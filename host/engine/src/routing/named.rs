//! Handles a task that names its pattern, as a slash command does.

use hermes_util::text::{one_line, suggestion};
use hermes_wasm::Plugin;

/// Returns the working pattern whose name follows the task's opening slash.
pub fn named_in<'a>(text: &str, plugins: &'a [Plugin]) -> Option<&'a Plugin> {
    let name = opening_name(text)?;
    let mut patterns = plugins.iter().filter(|plugin| plugin.pattern().is_ok());
    let exact = patterns.clone().find(|plugin| plugin.name == name);
    exact.or_else(|| patterns.find(|plugin| plugin.is_called(name)))
}

/// Returns what to say of an opening name that is nearly a pattern's. A path does not count as a
/// name.
pub fn misspelling(text: &str, plugins: &[Plugin]) -> Option<String> {
    let typed = opening_name(text).filter(|name| !name.contains(['/', '.']))?;
    let patterns = plugins.iter().filter(|plugin| plugin.pattern().is_ok());
    let guess = suggestion(typed, patterns.map(|plugin| plugin.name.as_str()));
    (!guess.is_empty()).then(|| format!("no pattern is named {:?}.{guess}", one_line(typed, 100)))
}

fn opening_name(text: &str) -> Option<&str> {
    text.split_whitespace().next()?.strip_prefix('/')
}
