//! Builds a plugin that is written in JavaScript or TypeScript.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::project::{JsBackend, Project};
use super::toolchain::{run, when_changed};

const CURE: &str = "Install Node.js 20 or later, with npm";
const BUNDLE: &str = ".build/plugin.js";
/// The engines take one ES module. A package's build for browsers needs no part of Node.
const BUNDLER_SETTINGS: &str =
    r#"export default { platform: "browser", external: [/^(hermes|wasi):/] };"#;

/// `entry` is the file that exports the plugin's interfaces.
pub fn build(project: &Project, entry: &str, output: &Path) -> Result<()> {
    when_changed(project, "package.json", "node_modules", || {
        let install = ["install", "--include=dev", "--no-audit", "--no-fund"];
        run(Command::new("npm").args(install), project, CURE)
    })?;
    let tool = |name: &str| Command::new(project.dir.join("node_modules/.bin").join(name));

    let settings = project.dir.join(".build/rolldown.config.mjs");
    std::fs::write(&settings, BUNDLER_SETTINGS)?;
    let mut bundler = tool("rolldown");
    bundler.arg("--config").arg(settings);
    run(bundler.args(["--input", entry, "--file", BUNDLE, "--logLevel", "warn"]), project, CURE)?;

    let backend: &[&str] = match project.js_backend {
        JsBackend::Quickjs => &["--backend", "qjs", "--backend-qjs-disable-async"],
        JsBackend::Starlingmonkey => &["--disable", "http", "fetch-event"],
    };
    let mut jco = tool("jco");
    jco.args(["componentize", BUNDLE, "--wit", "wit", "-n", &project.world, "-o"]).arg(output);
    run(jco.args(backend), project, CURE)
}
