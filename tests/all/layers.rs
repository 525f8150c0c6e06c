//! Holds the host's sources to the layers of `docs/architecture.md`, and keeps import circles out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::slice::from_ref;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::repository;

#[test]
fn a_module_imports_only_those_listed_after_it() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    let order: Vec<&str> =
        rows.flat_map(|row| row.split(", ")).map(|name| name.trim_matches('`')).collect();
    let place = |module: &str| order.iter().position(|it| *it == module);

    for (module, text) in host_modules() {
        let own = place(&module[0]);
        assert!(own.is_some(), "the page does not list {}", module[0]);
        for path in paths_in(&text).iter().filter_map(|path| path.strip_prefix("crate::")) {
            let imported = path.split("::").next().unwrap();
            let is_upward = place(imported).is_some_and(|it| Some(it) < own);
            assert!(!is_upward, "{} imports {path}", module.join("::"));
        }
    }
}

#[test]
fn no_sibling_modules_import_each_other_in_a_circle() {
    let is_test = |part: &String| ["tests", "simulation"].contains(&part.as_str());
    let mut modules = host_modules();
    modules.retain(|module, _| !module.iter().any(is_test));
    assert_eq!(in_circles(sibling_imports(&modules)), Graph::new());
}

#[test]
fn a_circle_is_found_through_a_group_a_re_export_and_a_folder() {
    let modules = [
        ("top", "pub use self::a::{One, Two};"),
        ("top::a", "use super::{b::inner::Three, c};"),
        ("top::b", ""),
        ("top::b::inner", "fn two() -> crate::top::Two {}"),
        ("top::c", "// super::a::One"),
    ];
    let modules = modules.map(|(name, text)| (parts(name), text.to_owned())).into();
    let found: Vec<_> = in_circles(sibling_imports(&modules)).into_keys().collect();
    assert_eq!(found, ["top::a", "top::b"]);
}

#[test]
fn no_scripts_of_the_page_import_each_other_in_a_circle() {
    let import = Regex::new(r#"(?:from|import) "\./([^"]+)""#).unwrap();
    let mut graph = Graph::new();
    for file in files(&repository("host/server/page")) {
        let text = fs::read_to_string(&file).unwrap();
        let imported = import.captures_iter(&text).map(|found| found[1].into()).collect();
        graph.insert(file.file_name().unwrap().to_str().unwrap().into(), imported);
    }
    assert!(!graph["main.js"].is_empty());
    assert_eq!(in_circles(graph), Graph::new());
}

/// An item's path starts at the crate's root, as `["cli", "run"]` does.
type ItemPath = Vec<String>;
/// This map holds each module's source text.
type Modules = BTreeMap<ItemPath, String>;
/// A graph says what each name imports.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// An import counts between the two siblings at which its paths part. So a module and its own parts
/// are one unit.
fn sibling_imports(modules: &Modules) -> Graph {
    let mut imports = Vec::new();
    for (module, text) in modules {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let paths = paths_in(code).into_iter();
        imports.extend(paths.filter_map(|path| Some((module, absolute(module, &path)?))));
    }
    // What a module imports, others can import from it.
    let aliases: BTreeMap<ItemPath, &ItemPath> = imports
        .iter()
        .filter(|(_, path)| !modules.contains_key(path))
        .filter_map(|(module, path)| {
            Some(([module.as_slice(), from_ref(path.last()?)].concat(), path))
        })
        .collect();

    let mut graph = Graph::new();
    for (module, path) in &imports {
        let mut path = path;
        for _ in 0..MOST_RE_EXPORTS {
            let item = &path[..path.len().min(module_of(path, modules).len() + 1)];
            path =
                aliases.get(item).copied().filter(|_| !modules.contains_key(item)).unwrap_or(path);
        }
        let target = module_of(path, modules);
        if let Some(at) = module.iter().zip(target).position(|(own, other)| own != other) {
            graph.entry(module[..=at].join("::")).or_default().insert(target[..=at].join("::"));
        }
    }
    graph
}

/// Returns what is left once all that imports nothing, or that nothing imports, has gone.
fn in_circles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.retain(|name, imported| {
            imported.retain(|other| before.contains_key(other));
            !imported.is_empty() && before.values().any(|others| others.contains(name))
        });
        if graph == before {
            return graph;
        }
    }
}

/// Returns each path in the code that starts with `crate`, `super` or `self`, with groups spelled
/// out.
fn paths_in(text: &str) -> Vec<String> {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^\s*//.*").unwrap());
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(?:crate|super|self)(?:(?:::\w+)*::\{[^;]*|(?:::\w+)+)").unwrap()
    });
    let code = COMMENT.replace_all(text, "");
    PATH.find_iter(&code).flat_map(|found| spelled_out(found.as_str())).collect()
}

/// `a::{b, c::{d}}` gives `a::b` and `a::c::d`.
fn spelled_out(tree: &str) -> Vec<String> {
    let (mut paths, mut prefixes) = (Vec::new(), Vec::new());
    for piece in tree.split_inclusive(['{', ',', '}']) {
        let name = piece.trim_end_matches(['{', ',', '}']).split_whitespace().next();
        if piece.ends_with('{') {
            prefixes.push(name.unwrap_or_default());
            continue;
        }
        paths.extend(name.map(|name| prefixes.concat() + name));
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}

fn absolute(module: &ItemPath, path: &str) -> Option<ItemPath> {
    let mut whole = module.clone();
    for part in path.split("::") {
        match part {
            "crate" => whole.clear(),
            "super" => _ = whole.pop()?,
            "self" => {}
            name => whole.push(name.into()),
        }
    }
    Some(whole)
}

/// Returns the longest start of a path that names a module.
fn module_of<'a>(path: &'a [String], modules: &Modules) -> &'a [String] {
    let length = (1..=path.len()).take_while(|end| modules.contains_key(&path[..*end])).count();
    &path[..length]
}

/// Returns all modules but the roots of the library and the binaries.
fn host_modules() -> Modules {
    let (host, mut modules) = (repository("host"), Modules::new());
    for file in files(&host) {
        let name = file.strip_prefix(&host).unwrap().to_str().unwrap();
        if let Some(name) = name.strip_suffix(".rs")
            && !["lib", "main", "sandbox_main"].contains(&name)
        {
            let module = parts(&name.trim_end_matches("/mod").replace('/', "::"));
            modules.insert(module, fs::read_to_string(&file).unwrap());
        }
    }
    modules
}

fn parts(path: &str) -> ItemPath {
    path.split("::").map(String::from).collect()
}

/// Lists the files under a path. It skips links, because the link to the SDK's sources leads to
/// another crate.
fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.is_symlink() => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

const MOST_RE_EXPORTS: usize = 5;
