//! Implements `plugin build`, which runs each language's toolchain at the versions that the folder
//! pins.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};

use super::component::Contract;
use super::project::{Language, Project};
use super::toolchain::{printed, run, when_changed};
use hermes_util::files::write_atomically;

/// Returns the component's path. The toolchain's own output goes to stderr.
pub fn build(project: &Project) -> Result<PathBuf> {
    if project.lang == Some(Language::Markdown) {
        return markdown(project);
    }
    // The last good component stays until the new one is whole.
    let fresh = project.dir.join(".build/component.wasm");
    std::fs::create_dir_all(project.dir.join(".build"))?;
    match (&project.build, project.lang) {
        (Some(command), _) => custom(project, command, &fresh),
        (None, Some(Language::Rust)) => rust(project, &fresh),
        (None, Some(Language::Js)) => super::javascript::build(project, "plugin.js", &fresh),
        (None, Some(Language::Ts)) => super::javascript::build(project, "plugin.ts", &fresh),
        (None, Some(Language::Python)) => python(project, &fresh),
        (None, Some(Language::Go)) => super::go::build(project, &fresh),
        (None, Some(Language::C)) => super::c::build(project, &fresh),
        (None, _) => bail!("plugin.toml has neither `lang` nor `build`. Add one"),
    }?;
    std::fs::rename(fresh, project.component())?;
    Ok(project.component())
}

pub fn build_if_stale(project: &Project) -> Result<PathBuf> {
    // Markdown takes less time to build than to compare.
    let is_markdown = project.lang == Some(Language::Markdown);
    match is_markdown || modified(&project.component()) < newest_source(&project.dir) {
        true => build(project),
        false => Ok(project.component()),
    }
}

fn markdown(project: &Project) -> Result<PathBuf> {
    let skill = hermes_wasm::skill::read(project.file.as_ref().unwrap_or(&project.dir))?.skill;
    write_atomically(&project.component(), &skill.component())?;
    Ok(project.component())
}

fn rust(project: &Project, output: &Path) -> Result<()> {
    const CURE: &str = "Install Rust from https://rustup.rs";
    let libraries = printed(
        Command::new("rustc").args(["--print", "target-libdir", "--target", "wasm32-wasip2"]),
        project,
        CURE,
    )?;
    ensure!(
        Path::new(libraries.trim()).exists(),
        "Rust's wasm target is missing. Run: rustup target add wasm32-wasip2"
    );
    let arguments = [
        "build",
        "--release",
        "--target",
        "wasm32-wasip2",
        "--message-format",
        "json-render-diagnostics",
    ];
    let messages = printed(Command::new("cargo").args(arguments), project, CURE)?;
    let component = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["filenames"]
            .as_array()?
            .iter()
            .filter_map(|name| name.as_str())
            .find(|name| name.ends_with(".wasm"))
            .map(String::from)
    };
    let built = messages
        .lines()
        .rev()
        .find_map(component)
        .context("cargo made no .wasm. Set crate-type = [\"cdylib\"]")?;
    std::fs::write(output, std::fs::read(built)?)?;
    Ok(())
}

/// Runs the author's own command, which may make a component or a core module for WASI.
fn custom(project: &Project, command: &str, output: &Path) -> Result<()> {
    _ = std::fs::remove_file(output);
    run(Command::new("sh").args(["-c", command]).env("OUT", output), project, "Install a shell")?;
    let built = std::fs::read(output)
        .context("the `build` command in plugin.toml must write its result to the file \"$OUT\"")?;
    if built.starts_with(CORE_MODULE_HEADER) {
        std::fs::write(output, Contract::of(project)?.wrap(built)?)?;
    }
    Ok(())
}

const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

fn python(project: &Project, output: &Path) -> Result<()> {
    const CURE: &str =
        "Install Python 3.10 or later, with venv (on Debian: apt install python3-venv)";
    let tool = |name: &str| Command::new(project.dir.join(".build/venv/bin").join(name));
    when_changed(project, "requirements.txt", ".build/venv", || {
        run(Command::new("python3").args(["-m", "venv", "--clear", ".build/venv"]), project, CURE)
            .context(CURE)?;
        run(tool("pip").args(["install", "--quiet", "-r", "requirements.txt"]), project, CURE)
    })?;
    _ = std::fs::remove_dir_all(project.dir.join(".build/bindings"));
    let componentize = || {
        let mut command = tool("componentize-py");
        command
            .args(["-d", "wit", "-w", &project.world])
            .env("VIRTUAL_ENV", project.dir.join(".build/venv"));
        command
    };
    run(componentize().args(["bindings", ".build/bindings"]), project, CURE)?;
    run(componentize().args(["componentize", "app", "-o"]).arg(output), project, CURE)
}

/// Returns when anything that `plugin test` reads was last saved.
pub fn last_saved(project: &Project) -> Option<SystemTime> {
    newest_source(&project.dir).max(modified(&project.cases()))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

fn newest_source(dir: &Path) -> Option<SystemTime> {
    let time = |entry: std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_other =
            ["target", "node_modules", "__pycache__", "cases.toml", "README.md"].contains(&&*name);
        match entry.file_type().ok()? {
            _ if is_other || name.starts_with('.') || name.ends_with(".wasm") => None,
            kind if kind.is_dir() => newest_source(&entry.path()),
            _ => modified(&entry.path()),
        }
    };
    std::fs::read_dir(dir).ok()?.flatten().filter_map(time).max()
}
