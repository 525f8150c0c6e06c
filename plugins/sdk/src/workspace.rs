//! This module gives read-only access to the task's folder. The folder is open in every call but
//! `describe` and `classify`.
//!
//! In native tests the folder is empty until `set_file` and `set_changes` fill it.

#[cfg(not(target_arch = "wasm32"))]
pub use native::{changes, diff, history, list_folder, read_file, set_changes, set_file};
pub use reading::hermes::plugin::workspace::{Change, Entry};
#[cfg(target_arch = "wasm32")]
pub use reading::hermes::plugin::workspace::{changes, diff, history, list_folder, read_file};

#[doc(hidden)]
pub mod reading {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-reading; world reading { import hermes:plugin/workspace@1.2.0; }",
        world: "hermes:sdk-reading/reading",
        generate_all,
    });
}

#[cfg(not(target_arch = "wasm32"))]
mod native {
    use std::cell::RefCell;
    use std::collections::BTreeMap;

    use super::{Change, Entry};

    thread_local! {
        static FILES: RefCell<BTreeMap<String, String>> = RefCell::default();
        static CHANGES: RefCell<(Vec<Change>, String)> = RefCell::default();
    }

    /// Lists one folder's entries, in the order of their names. The task's own folder is `.`.
    pub fn list_folder(path: &str) -> Result<Vec<Entry>, String> {
        let folder = parts(path);
        let mut entries = BTreeMap::new();
        for (file, text) in FILES.with_borrow(Clone::clone) {
            if let Some([name, deeper @ ..]) = parts(&file).strip_prefix(&folder[..]) {
                let is_folder = !deeper.is_empty();
                let size = if is_folder { 0 } else { text.len() as u64 };
                entries.insert(name.to_string(), Entry { name: name.to_string(), is_folder, size });
            }
        }
        if entries.is_empty() && !folder.is_empty() {
            return Err(format!("there is no folder {path}"));
        }
        Ok(entries.into_values().collect())
    }

    /// Reads a whole file as text.
    pub fn read_file(path: &str) -> Result<String, String> {
        FILES
            .with_borrow(|files| files.get(&parts(path).join("/")).cloned())
            .ok_or_else(|| format!("there is no file {path}"))
    }

    /// Returns what the stages that have ended have changed, all together.
    pub fn changes() -> Result<Vec<Change>, String> {
        Ok(CHANGES.with_borrow(|(changes, _)| changes.clone()))
    }

    /// Returns what the stages that have ended have changed, as one patch.
    pub fn diff() -> Result<String, String> {
        Ok(CHANGES.with_borrow(|(_, patch)| patch.clone()))
    }

    /// Returns the patches of the commits that a landing would publish. A test has none.
    pub fn history() -> Result<String, String> {
        Ok(String::new())
    }

    /// Puts a file, and so the folders above it, into this test's workspace.
    pub fn set_file(path: &str, text: &str) {
        FILES.with_borrow_mut(|files| files.insert(parts(path).join("/"), text.into()));
    }

    /// Sets what [`changes`] and [`diff`] return in this test.
    pub fn set_changes(changes: &[Change], patch: &str) {
        CHANGES.set((changes.to_vec(), patch.into()));
    }

    fn parts(path: &str) -> Vec<&str> {
        path.split('/').filter(|part| !matches!(*part, "" | ".")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stand_in_lists_and_reads_what_a_test_put_there() {
        assert!(list_folder(".").unwrap().is_empty());
        for path in ["src/a.rs", "src/b.rs", "Cargo.toml"] {
            set_file(path, "text");
        }
        let listed = |path| -> Vec<_> {
            list_folder(path).unwrap().into_iter().map(|it| (it.name, it.is_folder)).collect()
        };
        assert_eq!(listed("."), [("Cargo.toml".into(), false), ("src".into(), true)]);
        assert_eq!(listed("./src/"), [("a.rs".into(), false), ("b.rs".into(), false)]);
        assert_eq!(read_file("./src/a.rs").unwrap(), "text");
        assert!(read_file("src").is_err() && list_folder("docs").is_err());
    }
}
