//! Implements `plugin new`, which makes a folder that builds with nothing but its language's own
//! toolchain.

use std::fs;
use std::path::Path;

use super::project::{Kind, Language};
use hermes_util::error::{AtPath, Error, Result};
use hermes_wasm::check_name;

type Files = &'static [(&'static str, &'static str)];

macro_rules! files {
    ($folder:literal; $($to:literal <= $from:literal),* $(,)?) => { &[$(($to, include_str!(concat!($folder, $from)))),*] };
}

const COMMON: Files = files!("../";
    "README.md" <= "templates/README.md",
    ".gitignore" <= "templates/gitignore",
    "wit/plugin.wit" <= "wit/plugin.wit",
    "wit/deps/README.md" <= "wit/deps/README.md",
    "wit/deps/cli.wit" <= "wit/deps/cli.wit",
    "wit/deps/clocks.wit" <= "wit/deps/clocks.wit",
    "wit/deps/filesystem.wit" <= "wit/deps/filesystem.wit",
    "wit/deps/http.wit" <= "wit/deps/http.wit",
    "wit/deps/io.wit" <= "wit/deps/io.wit",
    "wit/deps/random.wit" <= "wit/deps/random.wit",
    "wit/deps/sockets.wit" <= "wit/deps/sockets.wit",
);
// `sdk` is a link to the SDK's sources: `cargo package` leaves out their folder, but follows the
// link.
const RUST: Files = files!("";
    "Cargo.toml" <= "../templates/rust/Cargo.toml.in",
    "vendor/sdk/Cargo.toml" <= "../templates/rust/sdk.toml.in",
    "vendor/sdk/src/adapter.rs" <= "../sdk/adapter.rs",
    "vendor/sdk/src/forge/mod.rs" <= "../sdk/forge/mod.rs",
    "vendor/sdk/src/forge/tools.rs" <= "../sdk/forge/tools.rs",
    "vendor/sdk/src/host.rs" <= "../sdk/host.rs",
    "vendor/sdk/src/json_text.rs" <= "../sdk/json_text.rs",
    "vendor/sdk/src/lib.rs" <= "../sdk/lib.rs",
    "vendor/sdk/src/pairs.rs" <= "../sdk/pairs.rs",
    "vendor/sdk/src/prompt.rs" <= "../sdk/prompt.rs",
    "vendor/sdk/src/reviewer.rs" <= "../sdk/reviewer.rs",
    "vendor/sdk/src/toolbox.rs" <= "../sdk/toolbox.rs",
    "vendor/sdk/src/words.rs" <= "../sdk/words.rs",
    "vendor/sdk/src/workflow.rs" <= "../sdk/workflow.rs",
    "vendor/sdk/src/workspace.rs" <= "../sdk/workspace.rs",
);

const JAVASCRIPT: Files = files!("../templates/js/";
    "package.json" <= "package.json.in", "hermes.d.ts" <= "hermes.d.ts", "jsconfig.json" <= "jsconfig.json");
const PYTHON: Files = files!("../templates/python/";
    "requirements.txt" <= "requirements.txt", "pyproject.toml" <= "pyproject.toml.in");

/// A skill's folder needs no contract and no `plugin.toml`.
const MARKDOWN: Files = files!("../templates/";
    "SKILL.md" <= "markdown/SKILL.md",
    "references/style.md" <= "markdown/style.md",
    "cases.toml" <= "markdown/cases.toml",
    ".gitignore" <= "gitignore",
);

/// Returns the plugin's name.
pub fn scaffold(dir: &Path, language: Language, kind: Kind) -> Result<String> {
    let whole = dir.canonicalize().or_else(|_| std::path::absolute(dir)).at(dir)?;
    let name = whole.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let refuse =
        |why: &str| Error::Usage(format!("cannot make a plugin in {}: {why}", dir.display()));
    check_name(&name).map_err(|why| refuse(&format!("it is named after the folder, and {why}")))?;
    let mut entries = fs::read_dir(dir).into_iter().flatten().flatten();
    if dir.is_file() || entries.any(|entry| entry.file_name() != ".git") {
        return Err(refuse("it is not an empty folder. Name a new one"));
    }
    let own = own_files(language, kind).ok_or_else(|| {
        refuse(match kind {
            Kind::Forge => "a forge has a template only in Rust. Pass --lang rust",
            _ => "this kind has templates in three languages. Pass --lang rust, js or python",
        })
    })?;
    let Example { world, about, cases } = Example::of(kind);
    let project = format!(
        "name = \"{name}\"\nlang = {}\nworld = \"{world}-plugin\"\n",
        serde_json::json!(language)
    );
    let words = name.to_lowercase().replace(['-', '.'], " ");
    // Cargo takes no dot in a name, and no digit first.
    let package = format!(
        "{}{}",
        if name.starts_with(char::is_numeric) { "p" } else { "" },
        name.replace('.', "-")
    );

    let support = match language {
        Language::Rust => RUST,
        Language::Js | Language::Ts => JAVASCRIPT,
        Language::Python => PYTHON,
        _ => &[],
    };
    let files = match language {
        Language::Markdown => own.to_vec(),
        _ => [own, support, COMMON, &[("cases.toml", cases), ("plugin.toml", &project)]].concat(),
    };
    for (path, text) in files {
        let text = text.replace("@NAME@", if path == "Cargo.toml" { &package } else { &name });
        let text =
            text.replace("@ABOUT@", about).replace("@WORDS@", &words).replace("@SOURCE@", own[0].0);
        let path = dir.join(path);
        fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| fs::write(&path, text))
            .at(&path)?;
    }
    Ok(name)
}

/// Returns a template's files, or `None` if there is no such template. The first file is the one to
/// edit.
fn own_files(language: Language, kind: Kind) -> Option<Files> {
    use {Kind::*, Language::*};
    Some(match (language, kind) {
        (Rust, Pattern) => files!("../templates/rust/"; "src/lib.rs" <= "pattern.rs"),
        (Rust, Memory) => files!("../templates/rust/"; "src/lib.rs" <= "memory.rs"),
        (Rust, Channel) => files!("../templates/rust/"; "src/lib.rs" <= "channel.rs"),
        (Rust, Toolbox) => files!("../templates/rust/"; "src/lib.rs" <= "toolbox.rs"),
        (Rust, Reviewer) => files!("../templates/rust/"; "src/lib.rs" <= "reviewer.rs"),
        (Rust, Forge) => files!("../templates/rust/"; "src/lib.rs" <= "forge.rs"),
        (Js, Pattern) => files!("../templates/js/"; "plugin.js" <= "plugin.js"),
        (Js, Memory) => files!("../templates/js/";
            "plugin.js" <= "memory.js", "http.js" <= "http.js", "text.js" <= "text.js"),
        (Js, Channel) => files!("../templates/js/";
            "plugin.js" <= "channel.js", "http.js" <= "http.js", "text.js" <= "text.js"),
        (Js, Toolbox) => files!("../templates/js/";
            "plugin.js" <= "toolbox.js", "http.js" <= "http.js", "text.js" <= "text.js"),
        (Js, Reviewer) => files!("../templates/js/"; "plugin.js" <= "reviewer.js"),
        (Ts, Pattern) => files!("../templates/ts/"; "plugin.ts" <= "plugin.ts"),
        (Python, Pattern) => files!("../templates/python/"; "app.py" <= "app.py"),
        (Python, Memory) => {
            files!("../templates/python/"; "app.py" <= "memory.py", "web.py" <= "web.py")
        }
        (Python, Channel) => {
            files!("../templates/python/"; "app.py" <= "channel.py", "web.py" <= "web.py")
        }
        (Python, Toolbox) => {
            files!("../templates/python/"; "app.py" <= "toolbox.py", "web.py" <= "web.py")
        }
        (Python, Reviewer) => files!("../templates/python/"; "app.py" <= "reviewer.py"),
        (Go, Pattern) => files!("../templates/go/";
            "export_hermes_plugin_pattern/pattern.go" <= "pattern.go",
            "export_hermes_plugin_about/about.go" <= "about.go",
            "main.go" <= "main.go",
            "go.mod" <= "go.mod.in"),
        (C, Pattern) => files!("../templates/c/"; "plugin.c" <= "plugin.c"),
        (Markdown, Pattern) => MARKDOWN,
        _ => return None,
    })
}

/// An example describes the template for one kind of plugin, in any language.
struct Example {
    world: &'static str,
    about: &'static str,
    cases: &'static str,
}

impl Example {
    fn of(kind: Kind) -> Self {
        match kind {
            Kind::Pattern => Self {
                world: "pattern",
                about: "Drafts a changelog entry",
                cases: include_str!("../templates/pattern.toml"),
            },
            Kind::Memory => Self {
                world: "memory",
                about: "Remembers the latest summaries",
                cases: include_str!("../templates/memory.toml"),
            },
            Kind::Toolbox => Self {
                world: "toolbox",
                about: "Looks tickets up, and comments on them",
                cases: include_str!("../templates/toolbox.toml"),
            },
            Kind::Reviewer => Self {
                world: "reviewer",
                about: "Sends new TODOs back",
                cases: include_str!("../templates/reviewer.toml"),
            },
            Kind::Forge => Self {
                world: "toolbox-forge",
                about: "Takes tasks from a tracker",
                cases: include_str!("../templates/forge.toml"),
            },
            Kind::Channel => Self {
                world: "channel",
                about: "Posts status lines to a URL",
                cases: include_str!("../templates/channel.toml"),
            },
        }
    }
}
