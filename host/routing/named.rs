//! A task that names its pattern, as a slash command does.

use crate::plugin::Plugin;

/// The working pattern whose name follows the task's opening slash. A path is no name.
pub fn named_in<'a>(text: &str, plugins: &'a [Plugin]) -> Option<&'a Plugin> {
    let name = text.split_whitespace().next()?.strip_prefix('/')?;
    let mut patterns = plugins.iter().filter(|plugin| plugin.pattern().is_ok());
    let exact = patterns.clone().find(|plugin| plugin.name == name);
    exact.or_else(|| patterns.find(|plugin| plugin.name.eq_ignore_ascii_case(name)))
}
