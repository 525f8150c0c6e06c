//! Builds a plugin that is written in C. The host makes the bindings and the component itself, so
//! only clang is needed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::component::{Contract, from_module};
use super::project::Project;
use super::toolchain::run;

const CURE: &str = "C needs clang, lld and wasi-libc. On Debian: apt install clang lld wasi-libc \
    libclang-rt-dev-wasm32. Elsewhere, unpack wasi-sdk and set WASI_SDK_PATH";

pub fn build(project: &Project, output: &Path) -> Result<()> {
    let generated = project.dir.join(".build/c");
    // With the world renamed, the names in the author's code stay the same in every world.
    let options = wit_bindgen_c::Opts { rename_world: Some("plugin".into()), ..Default::default() };
    Contract::of(project)?.write_bindings(options.build(), &generated)?;

    let with_extension = |dir: &Path, extension: &str| -> Result<Vec<_>> {
        Ok(fs::read_dir(dir)?
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|it| it == extension))
            .collect())
    };
    let sources = [with_extension(&generated, "c")?, with_extension(&project.dir, "c")?].concat();
    for (number, source) in sources.iter().enumerate() {
        let mut compile = clang();
        compile
            .args(["-Os", "-Wall", "-c", "-I"])
            .arg(&generated)
            .arg(source)
            .arg("-o")
            .arg(generated.join(format!("{number}.o")));
        run(&mut compile, project, CURE)
            .with_context(|| format!("if a standard header is missing: {CURE}"))?;
    }
    // With an -O here, clang would run any wasm-opt on PATH, which spoils the module.
    let (mut link, module) = (clang(), generated.join("core.wasm"));
    link.args(["-mexec-model=reactor", "-o"]).arg(&module).args(with_extension(&generated, "o")?);
    run(&mut link, project, CURE)
        .with_context(|| format!("if the linker or a library is missing: {CURE}"))?;

    Ok(fs::write(output, from_module(&fs::read(module)?)?)?)
}

fn clang() -> Command {
    let sdk = std::env::var_os("WASI_SDK_PATH");
    let mut command =
        Command::new(sdk.map_or("clang".into(), |sdk| Path::new(&sdk).join("bin/clang")));
    command.arg("--target=wasm32-wasi");
    command
}
