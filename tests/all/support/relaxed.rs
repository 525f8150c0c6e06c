//! This module holds the settings that turn the safe defaults off, for tests that are about
//! something else. The fake agent, for one, keeps its files outside the sandbox.

use toml_edit::{DocumentMut, Item, Table, Value};

/// Adds the relaxing settings that the text does not set, in place of any that were added to it
/// before.
pub fn relaxed(config: &str) -> String {
    let own = without_relaxing(config);
    // A test of a broken file gets just what it wrote.
    let Ok(mut document) = own.parse::<DocumentMut>() else { return own };
    add(document.as_table_mut(), "sandbox", false.into());
    add(document.as_table_mut(), "strict", false.into());
    add(document.as_table_mut(), "fallback-pattern", "".into());
    // Since this table has no header of its own, a test is free to append to the file's last table.
    let mut dotted = Table::new();
    dotted.set_dotted(true);
    if let Some(serve) = document.entry("serve").or_insert(Item::Table(dotted)).as_table_mut() {
        add(serve, "resume", false.into());
        add(serve, "worktree", false.into());
    }
    document.to_string()
}

pub fn without_relaxing(config: &str) -> String {
    config.split_inclusive('\n').filter(|line| !line.contains(MARK)).collect()
}

fn add(table: &mut Table, key: &str, value: Value) {
    table.entry(key).or_insert(Item::Value(value.decorated(" ", MARK)));
}

const MARK: &str = " # relaxed";
