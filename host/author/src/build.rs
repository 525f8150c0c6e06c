//! Implements `plugin build`, which runs each language's toolchain at the versions that the folder
//! pins.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::project::{JsBackend, Language, Project};
use super::toolchain::{printed, run};
use hermes_util::files::write_atomically;

/// Returns the component's path. The toolchain's own output goes to stderr.
pub fn build(project: &Project) -> Result<PathBuf> {
    // The last good component stays until the new one is whole.
    let fresh = project.dir.join(".build/component.wasm");
    if project.lang != Language::Markdown {
        std::fs::create_dir_all(project.dir.join(".build"))?;
    }
    match project.lang {
        Language::Rust => rust(project, &fresh),
        Language::Js => javascript(project, &fresh),
        Language::Python => python(project, &fresh),
        Language::C => super::c::build(project, &fresh),
        Language::Markdown => return markdown(project),
    }?;
    std::fs::rename(fresh, project.component())?;
    Ok(project.component())
}

pub fn build_if_stale(project: &Project) -> Result<PathBuf> {
    // Markdown takes less time to build than to compare.
    let is_markdown = project.lang == Language::Markdown;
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

fn javascript(project: &Project, output: &Path) -> Result<()> {
    const CURE: &str = "Install Node.js 20 or later, with npm";
    when_changed(project, "package.json", "node_modules", || {
        run(
            Command::new("npm").args(["install", "--include=dev", "--no-audit", "--no-fund"]),
            project,
            CURE,
        )
    })?;
    let backend: &[&str] = match project.js_backend {
        JsBackend::Quickjs => &["--backend", "qjs", "--backend-qjs-disable-async"],
        JsBackend::Starlingmonkey => &["--disable", "http", "fetch-event"],
    };
    let mut jco = Command::new(project.dir.join("node_modules/.bin/jco"));
    run(
        jco.args(["componentize", "plugin.js", "--wit", "wit", "-n", &project.world, "-o"])
            .arg(output)
            .args(backend),
        project,
        CURE,
    )
}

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

/// Installs into `folder` unless that was done from the same `list`, in this same place.
fn when_changed(
    project: &Project,
    list: &str,
    folder: &str,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let wanted = std::fs::read_to_string(project.dir.join(list))
        .with_context(|| format!("cannot read {list}"))?;
    let (wanted, stamp) = (
        format!("{}\n{wanted}", project.dir.display()),
        project.dir.join(folder).join(".installed"),
    );
    if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        install()?;
        std::fs::write(stamp, wanted)?;
    }
    Ok(())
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
