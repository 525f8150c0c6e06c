//! Holds the host's sources to the layers of `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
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
        if ["lib", "main", "sandbox_main"].contains(&module) {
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

#[test]
fn no_two_files_import_each_other_in_a_circle() {
    let statement = regex::Regex::new(r"\b(super|crate)::((?:[a-z_0-9]+::)*[a-z_0-9]+)").unwrap();
    let host = repository("host");
    let is_test = |file: &PathBuf| {
        file.iter().any(|part| ["tests", "tests.rs", "simulation"].iter().any(|it| part == *it))
    };
    let mut imports = BTreeMap::<PathBuf, BTreeSet<PathBuf>>::new();
    for file in sources(&host)
        .iter()
        .filter(|it| it.extension().is_some_and(|end| end == "rs") && !is_test(it))
    {
        let module = if file.ends_with("mod.rs") {
            file.parent().unwrap().into()
        } else {
            file.with_extension("")
        };
        let text = fs::read_to_string(file).unwrap();
        for found in
            statement.captures_iter(text.split("#[cfg(test)]\nmod tests {").next().unwrap())
        {
            let mut target =
                if &found[1] == "super" { module.parent().unwrap().into() } else { host.clone() };
            for part in found[2].split("::") {
                let inner = target.join(part);
                if inner.is_dir() || inner.with_extension("rs").exists() {
                    target = inner;
                }
            }
            // A module and its own parts are one unit.
            if !module.starts_with(&target) && !target.starts_with(&module) {
                imports.entry(module.clone()).or_default().insert(target);
            }
        }
    }
    // What imports nothing that is left can be in no circle.
    while let Some(leaf) =
        imports.iter().find(|(_, all)| all.iter().all(|it| !imports.contains_key(it)))
    {
        imports.remove(&leaf.0.clone());
    }
    let in_circle = |module: &&PathBuf| imports.values().any(|all| all.contains(*module));
    assert_eq!(imports.keys().filter(in_circle).collect::<Vec<_>>(), Vec::<&PathBuf>::new());
}

/// The link to the SDK's sources is another crate's.
fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.is_symlink() => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}
