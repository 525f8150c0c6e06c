//! Recognises the ignored files that a tool can make again. Only their names and marks speak for
//! them, so a name is listed only if hardly anybody keeps an only copy under it.

use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum Rebuildable {
    Dependencies,
    BuildOutput,
    /// A cache is quick to make again, or is bound to the place where it was made.
    Cache,
}

/// Says whether a folder has the name or the marks of one that a tool can make again.
pub fn is_rebuildable(folder: &Path) -> bool {
    ignored_entry(folder).is_some()
}

/// Classifies a path that an ignore rule names. Plain names count only for such a path, because a
/// data set in a build folder may use the same plain words.
pub fn ignored_entry(path: &Path) -> Option<Rebuildable> {
    let name = path.file_name()?.to_string_lossy();
    let by_plain_name = match path.is_dir() {
        true if is_listed(PLAIN_DEPENDENCIES, &name) => Some(Rebuildable::Dependencies),
        true if is_listed(PLAIN_BUILD_OUTPUT, &name) => Some(Rebuildable::BuildOutput),
        _ => None,
    };
    anywhere(path, path.is_dir()).or(by_plain_name)
}

/// Classifies any path in an ignored folder.
pub fn anywhere(path: &Path, is_folder: bool) -> Option<Rebuildable> {
    let name = path.file_name()?.to_string_lossy();
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    let is_marked = |file: &str| is_folder && path.join(file).exists();
    if is_listed(CACHES, &name) || is_listed(CACHE_ENDS, &extension) || is_marked("CMakeCache.txt")
    {
        Some(Rebuildable::Cache)
    } else if is_listed(DEPENDENCIES, &name) || is_marked("pyvenv.cfg") || is_marked("conda-meta") {
        Some(Rebuildable::Dependencies)
    } else if is_listed(BUILD_OUTPUT, &name)
        || is_listed(BUILD_ENDS, &extension)
        || is_marked("CACHEDIR.TAG")
    {
        Some(Rebuildable::BuildOutput)
    } else {
        None
    }
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

const CACHES: &str = "__pycache__ .cache .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox \
    .gradle .turbo .parcel-cache .nyc_output .eslintcache .sass-cache .coverage htmlcov .DS_Store \
    .ccls-cache .zig-cache .ipynb_checkpoints coverage.xml lcov.info junit.xml .phpunit.result.cache";
const CACHE_ENDS: &str = "pyc pyo tsbuildinfo swp swo";
const DEPENDENCIES: &str =
    "node_modules bower_components .venv .pnpm-store .yarn .eggs .terraform .direnv .pixi Pods";
const PLAIN_DEPENDENCIES: &str = "vendor venv deps";
const BUILD_OUTPUT: &str = ".next .nuxt .svelte-kit .angular .docusaurus .dart_tool .stack-work \
    dist-newstyle DerivedData zig-out";
const BUILD_ENDS: &str = "o a so dylib class egg-info";
const PLAIN_BUILD_OUTPUT: &str = "target build dist obj _build .build coverage";
