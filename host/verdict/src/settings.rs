//! Knows the settings of test runners, linters and type checkers: files of their own, and parts of a
//! project's manifest. A new dependency in that manifest belongs to the code.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::value::{RawValue, to_raw_value};
use toml_edit::{DocumentMut, Item};

use super::cases::spliced;
use super::reach::{MAKEFILES, is_for_checking, make_rules};
use hermes_util::text::regex;

pub fn is_settings_file(name: &str) -> bool {
    SETTINGS_FILE.is_match(name)
}

pub fn is_manifest(name: &str) -> bool {
    MAKEFILES.contains(&name)
        || ["package.json", "pyproject.toml", "Cargo.toml", "setup.cfg"].contains(&name)
}

/// Returns one version of a manifest with the check's settings of another, unless the two have the
/// same. The check reaches the scripts and rules that `rules` names.
pub fn mix(name: &str, code: &str, settings: &str, rules: &BTreeSet<String>) -> Option<String> {
    match name {
        "package.json" => mix_package(code, settings, rules),
        "pyproject.toml" => mix_toml(code, settings, PYPROJECT),
        "Cargo.toml" => mix_toml(code, settings, CARGO),
        "setup.cfg" => mix_parts(code, settings, |text| {
            INI_SECTION.find_iter(text).map(|it| it.range()).collect()
        }),
        _ => mix_parts(code, settings, |text| makefile_parts(text, rules)),
    }
}

fn mix_package(code: &str, settings: &str, rules: &BTreeSet<String>) -> Option<String> {
    // The order of the keys in `exports` has a meaning, so values stay as they are written.
    type Fields = BTreeMap<String, Box<RawValue>>;
    fn copy<'a>(keys: impl Iterator<Item = &'a str>, from: &Fields, to: &mut Fields) -> bool {
        let meaning =
            |fields: &Fields, key| fields.get(key)?.get().parse::<serde_json::Value>().ok();
        let differing: Vec<_> =
            keys.filter(|key| meaning(from, *key) != meaning(to, *key)).collect();
        for key in &differing {
            to.remove(*key);
            to.extend(from.get(*key).map(|value| (key.to_string(), value.clone())));
        }
        !differing.is_empty()
    }
    let parse = |text: &str| serde_json::from_str::<Fields>(text).ok();
    let scripts =
        |all: &Fields| all.get("scripts").and_then(|it| parse(it.get())).unwrap_or_default();
    let (mut own, other) = (parse(code)?, parse(settings)?);
    let mut own_scripts = scripts(&own);
    let has_other_scripts = copy(rules.iter().map(|it| &**it), &scripts(&other), &mut own_scripts);
    own.insert("scripts".into(), to_raw_value(&own_scripts).ok()?);
    let has_other_keys = copy(PACKAGE.split_whitespace(), &other, &mut own);
    (has_other_scripts || has_other_keys).then(|| serde_json::to_string_pretty(&own).ok())?
}

fn mix_toml(code: &str, settings: &str, keys: &str) -> Option<String> {
    let (mut own, other): (DocumentMut, DocumentMut) = (code.parse().ok()?, settings.parse().ok()?);
    let mut differs = false;
    for path in keys.split_whitespace() {
        let find = |all: &DocumentMut| {
            path.split('.').try_fold(all.as_item(), |item, key| item.get(key)).cloned()
        };
        let text = |item: &Option<Item>| {
            let mut alone = DocumentMut::new();
            alone["it"] = item.clone().unwrap_or_default();
            alone.to_string().split_whitespace().collect::<String>()
        };
        let wanted = find(&other);
        if text(&find(&own)) != text(&wanted) {
            let place = path.split('.').try_fold(own.as_item_mut(), |item, key| item.get_mut(key));
            *place? = wanted.unwrap_or_default();
            differs = true;
        }
    }
    differs.then(|| own.to_string())
}

fn mix_parts(
    code: &str,
    settings: &str,
    parts: impl Fn(&str) -> Vec<Range<usize>>,
) -> Option<String> {
    let texts = |text: &str| -> Vec<String> {
        parts(text).into_iter().map(|place| format!("{}\n", text[place].trim_end())).collect()
    };
    let wanted = texts(settings);
    if texts(code) == wanted {
        return None;
    }
    let rest = spliced(code, parts(code).into_iter().map(|place| (place, String::new())).collect());
    Some(format!("{rest}\n{}", wanted.concat()))
}

/// Returns the places of the reached rules that build nothing, and of the variables that they use.
fn makefile_parts(text: &str, rules: &BTreeSet<String>) -> Vec<Range<usize>> {
    let reached: Vec<_> = make_rules(text)
        .filter(|rule| rules.contains(rule.name))
        .filter(|rule| is_for_checking(rule.name.as_ref()) || !BUILDS.is_match(rule.whole.as_str()))
        .collect();
    let mut parts = Vec::new();
    for variable in VARIABLE.captures_iter(text) {
        let uses = ["(", "{"].map(|bracket| format!("${bracket}{}", &variable[1]));
        let is_used = reached.iter().any(|rule| uses.iter().any(|it| rule.body.contains(it)));
        if is_used && !BUILDS.is_match(&variable[1]) {
            parts.push(variable.get_match().range());
        }
    }
    parts.extend(reached.iter().map(|rule| rule.whole.range()));
    parts
}

const PACKAGE: &str =
    "jest mocha ava vitest tap c8 nyc eslintConfig eslintIgnore standard xo prettier";
const PYPROJECT: &str = "tool.pytest tool.tox tool.coverage tool.mypy tool.pyright tool.basedpyright \
    tool.ty tool.pyrefly tool.ruff tool.flake8 tool.pylint tool.black tool.isort tool.bandit tool.poe \
    tool.hatch.envs tool.pdm.scripts";
const CARGO: &str = "test lints workspace.lints lib.test lib.doctest lib.harness package.autotests";

static SETTINGS_FILE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^( \.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py | \.coveragerc | \.?mypy\.ini
        | pyrightconfig\.json | \.?(ruff|ty|pyrefly|clippy|rustfmt|nextest)\.toml | \.flake8 | \.?pylintrc
        | [tj]sconfig.*\.json | \.(eslint|prettier|stylelint)(rc.*|ignore) | biome\.jsonc?
        | \.(mocha|nyc|c8|tap|oxlint)rc.* | karma\.conf\..*
        | (jest|vitest|playwright|cypress|eslint|prettier)\.(config|workspace)\..*
        | \.golangci\..* | \.rspec | \.rubocop.* | phpunit\.xml.* | phpstan\..* | checkstyle\.xml
        | \.clang-tidy | \.shellcheckrc | \.pre-commit-config\.yaml )$",
    )
});
static INI_SECTION: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?m)^\[(tool:pytest|mypy|flake8|pylint|coverage|pycodestyle).*(\n+[^\[\n].*)*")
});
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^(\w+) *[:?+]?=(?:.*\\\n)*.*"));
static BUILDS: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(all|build)\b|\$[@^<]|\b(g?cc|clang|CC|CXX)\b|SRC|SOURCE|OBJ|LIB|(C|CXX|LD)FLAGS")
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_checks_part_of_a_manifest_is_swapped() {
        let rules = BTreeSet::from(["test".into()]);
        let manifests = [
            ("package.json", r#"{"scripts": {"test": "CHECK", "dev": "CODE"}, "main": "CODE"}"#),
            ("pyproject.toml", "[project]\nname = 'CODE'\n[tool.mypy]\nexclude = 'CHECK'\n"),
            ("Cargo.toml", "[lints.clippy]\nall = 'CHECK'\n[dependencies]\nx = 'CODE'\n"),
            ("setup.cfg", "[mypy]\nexclude = CHECK\n\n[options]\nx = CODE\n"),
            ("Makefile", "SRC = CODE\nARGS = CHECK\ntest:\n\trun $(SRC) $(ARGS)\nx:\n\tCODE\n"),
        ];
        for (name, text) in manifests {
            let version = |code, check| text.replace("CODE", code).replace("CHECK", check);
            let (old, new) = (version("oldcode", "oldcheck"), version("newcode", "newcheck"));
            let mixed = mix(name, &new, &old, &rules).unwrap();
            let held = ["oldcode", "oldcheck", "newcode", "newcheck"].map(|it| mixed.contains(it));
            assert_eq!(held, [false, true, true, false], "{mixed}");
            assert_eq!(mix(name, &version("newcode", "oldcheck"), &old, &rules), None, "{name}");
        }
    }

    #[test]
    fn a_table_that_the_task_has_added_is_taken_out() {
        let (old, rules) = ("[project]\nname = 'a'\n", BTreeSet::new());
        let new = format!("{old}[tool.mypy]\nignore_errors = true\n");
        assert_eq!(mix("pyproject.toml", &new, old, &rules).unwrap(), old);
        assert!(mix("pyproject.toml", old, &new, &rules).unwrap().contains("ignore_errors"));
    }
}
