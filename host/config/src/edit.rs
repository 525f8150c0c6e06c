//! Changes grants and switches in `config.toml`, and leaves the rest as the operator wrote it.

use std::path::PathBuf;

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::problem::{config_error, settings_text};
use super::{Config, GrantRecord, Home};
use hermes_util::error::{AtPath, Result};
use hermes_util::files::{read_or_empty, write_atomically};

pub fn remove_grant(home: &Home, name: &str) -> Result<()> {
    if Config::load(home)?.plugin(name).grant().is_none() {
        return Ok(());
    }
    write_grant(home, name, &GrantRecord::default())
}

/// Makes the plugin's grant exactly `record`.
pub fn write_grant(home: &Home, name: &str, record: &GrantRecord) -> Result<()> {
    rewrite(home, |text| with_grant(text, name, record))
}

/// Makes the plugin's grant exactly `record`, and turns the OS sandbox on for the plugin in the
/// same write.
pub fn write_sandboxed_grant(home: &Home, name: &str, record: &GrantRecord) -> Result<()> {
    rewrite(home, |text| {
        let granted = with_grant(text, name, record)?;
        with_keys(&granted, name, |table| set(table, "sandbox", Some(true.into())))
    })
}

pub fn write_sandbox_on(home: &Home, name: &str) -> Result<()> {
    rewrite(home, |text| with_keys(text, name, |table| set(table, "sandbox", Some(true.into()))))
}

pub fn write_disabled(home: &Home, name: &str, is_disabled: bool) -> Result<()> {
    let value = is_disabled.then(|| true.into());
    rewrite(home, |text| with_keys(text, name, |table| set(table, "disabled", value)))
}

/// Turns the OS sandbox off for all patterns that have no such key of their own.
pub fn write_sandbox_off(home: &Home) -> Result<()> {
    rewrite(home, |text| {
        Config::parse(text)?;
        let mut document: DocumentMut = text.parse().map_err(|error| format!("{error}"))?;
        // Comments that are all the file holds stay at its top.
        let mut edited = String::new();
        if document.is_empty() {
            edited = text.lines().map(|line| format!("{line}\n")).collect();
            document = DocumentMut::new();
        }
        set(document.as_table_mut(), "sandbox", Some(false.into()));
        edited += &document.to_string();
        Config::parse(&edited)?;
        Ok(edited)
    })
}

/// Puts `config.toml` back as it was when it had these bytes.
pub fn restore_config(home: &Home, saved: &[u8]) -> Result<()> {
    let _lock = home.lock()?;
    let path = real_config(home);
    if read_or_empty(&path)? == saved { Ok(()) } else { write_atomically(&path, saved).at(&path) }
}

/// A config that is a link into the operator's dotfiles stays a link.
fn real_config(home: &Home) -> PathBuf {
    home.config().canonicalize().unwrap_or_else(|_| home.config())
}

pub(super) fn rewrite(
    home: &Home,
    edit: impl FnOnce(&str) -> Result<String, String>,
) -> Result<()> {
    let _lock = home.lock()?;
    let path = real_config(home);
    let saved = read_or_empty(&path)?;
    let text = settings_text(&saved, &path)?;
    let mut edited = edit(&text).map_err(|problem| config_error(&path, &problem))?;
    // The file keeps the line ends that its editor gave it.
    if saved.windows(2).any(|pair| pair == b"\r\n") {
        edited = edited.replace('\n', "\r\n");
    }
    write_atomically(&path, edited.as_bytes()).at(&path)
}

pub(super) fn with_grant(text: &str, name: &str, record: &GrantRecord) -> Result<String, String> {
    let list = |items: &Option<Vec<String>>| items.as_ref().map(|all| Array::from_iter(all).into());
    with_keys(text, name, |table| {
        [
            set(table, "tools", list(&record.tools)),
            set(table, "max-cost-usd", record.max_cost_usd.map(Value::from)),
            set(table, "models", list(&record.models)),
            set(table, "runners", list(&record.runners)),
            set(table, "origins", list(&record.origins)),
            set(table, "hosts", list(&record.hosts)),
            set(table, "toolboxes", list(&record.toolboxes)),
            set(table, "unasked", list(&record.unasked)),
            set(table, "digest", record.digest.as_ref().map(Value::from)),
            set(table, "signer", record.signer.as_ref().map(Value::from)),
        ]
        .concat()
    })
}

/// `edit` changes the plugin's table, and returns the comments that have lost their place.
pub(super) fn with_keys(
    text: &str,
    name: &str,
    edit: impl FnOnce(&mut dyn TableLike) -> String,
) -> Result<String, String> {
    Config::parse(text)?;
    let mut document: DocumentMut = text.parse().map_err(|error| format!("{error}"))?;
    // Otherwise comments that end the file would come to stand after, and so inside, a new table.
    let mut loose_comments = String::new();
    let is_new = document.get("plugins").and_then(|plugins| plugins.get(name)).is_none();
    if is_new && document.is_empty() {
        loose_comments = document.trailing().as_str().unwrap_or_default().into();
        document.set_trailing("");
    }

    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let plugins = document.entry("plugins").or_insert(Item::Table(implicit));
    let empty = match plugins.is_inline_table() {
        true => Item::Value(Value::InlineTable(Default::default())),
        false => Item::Table(Table::new()),
    };
    let plugins = plugins.as_table_like_mut().ok_or("`plugins` must be a table")?;
    let table = plugins.entry(name).or_insert(empty);
    let table = table.as_table_like_mut().ok_or("a plugin's entry must be a table")?;

    let orphans = edit(table);
    if !orphans.is_empty() {
        match document["plugins"][name].as_table_mut().filter(|table| !table.is_dotted()) {
            Some(table) => {
                let above = table.decor().prefix().and_then(|raw| raw.as_str()).unwrap_or("\n");
                let above = format!("{above}{orphans}");
                table.decor_mut().set_prefix(above);
            }
            None => loose_comments += &orphans,
        }
    }

    if !loose_comments.is_empty() && !loose_comments.ends_with('\n') {
        loose_comments.push('\n');
    }
    let edited = format!("{loose_comments}{document}");
    Config::parse(&edited)?;
    Ok(edited)
}

/// Sets or removes a key. Returns the comments that have lost their place, a line each.
pub(super) fn set(table: &mut dyn TableLike, key: &str, value: Option<Value>) -> String {
    let Some(old) = table.get(key).and_then(Item::as_value).cloned() else {
        if let Some(value) = value {
            table.insert(key, Item::Value(value));
        }
        return String::new();
    };
    let raw = |raw: Option<&toml_edit::RawString>| {
        format!("{}\n", raw.and_then(|raw| raw.as_str()).unwrap_or_default())
    };
    let mut orphans = String::new();
    if let Some(array) = old.as_array() {
        for item in array {
            orphans += &(raw(item.decor().prefix()) + &raw(item.decor().suffix()));
        }
        orphans += &raw(Some(array.trailing()));
    }
    match (value, table.get_mut(key)) {
        (Some(mut value), Some(slot)) => {
            *value.decor_mut() = old.decor().clone();
            *slot = Item::Value(value);
        }
        _ => {
            let above = raw(table.key(key).and_then(|key| key.leaf_decor().prefix()));
            orphans = above + &orphans + &raw(old.decor().suffix());
            table.remove(key);
        }
    }
    let comments = orphans.lines().map(str::trim).filter(|line| line.starts_with('#'));
    comments.map(|comment| format!("{comment}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_comment_survives_a_grant_and_its_removal() {
        let record = GrantRecord { tools: Some(vec!["Bash".into()]), ..GrantRecord::default() };
        for text in [
            "# one\n# two\n# three\n# four",
            "# one\n[plugins.p] # two\n# three\ntools = [\"Read\"] # four\n",
            "# one\n[plugins.p]\ntools = [ # two\n \"Read\", # three\n] # four\n",
            "# one\n# two\nplugins.p.tools = [] # three\n# four\n",
            "# one\nplugins = { q = { weight = 2 } } # two\n# three\n# four\n",
        ] {
            let granted = with_grant(text, "p", &record).unwrap();
            assert_eq!(Config::parse(&granted).unwrap().plugin("p").grant(), Some(record.clone()));
            let revoked = with_grant(&granted, "p", &GrantRecord::default()).unwrap();
            assert_eq!(Config::parse(&revoked).unwrap().plugin("p").grant(), None);
            for comment in ["# one", "# two", "# three", "# four"] {
                assert_eq!(granted.matches(comment).count(), 1, "{granted}");
                assert_eq!(revoked.matches(comment).count(), 1, "{revoked}");
            }
        }
    }
}
