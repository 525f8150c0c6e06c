//! Holds the host's sources to the layers of `docs/architecture.md`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

#[test]
fn a_module_imports_only_those_listed_after_it() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    let order: Vec<&str> =
        rows.flat_map(|row| row.split(", ")).map(|name| name.trim_matches('`')).collect();
    let import = regex::Regex::new(r"\bcrate::([a-z_]+)").unwrap();
    let place = |module: &str| order.iter().position(|it| *it == module);

    for entry in fs::read_dir(repository("host")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if ["lib", "main"].contains(&module) {
            continue;
        }
        assert!(place(module).is_some(), "the page does not list {module}");
        for file in sources(&path) {
            for found in import.captures_iter(&fs::read_to_string(&file).unwrap()) {
                let is_upward = place(&found[1]).is_some_and(|it| Some(it) < place(module));
                assert!(!is_upward, "{} imports {}", file.display(), &found[1]);
            }
        }
    }
}

/// The link to the SDK's sources is another crate's.
fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.is_symlink() => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}
