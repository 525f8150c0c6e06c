//! Builds a plugin that is written in Go. The host makes the bindings and the component itself, so
//! only Go is needed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::component::Contract;
use super::project::Project;
use super::toolchain::run;

const CURE: &str = "Install Go 1.24 or later, from https://go.dev/dl";

/// These files stand in for the generator's own module, which would have to be fetched.
const SUPPORT: [(&str, &str); 4] = [
    ("bindings/go.mod", "module bindings\n\ngo 1.24\n"),
    ("pkg/go.mod", "module go.bytecodealliance.org/pkg\n\ngo 1.24\n"),
    ("pkg/wit/runtime/runtime.go", include_str!("runtime.go")),
    ("pkg/wit/types/types.go", include_str!("types.go")),
];

pub fn build(project: &Project, output: &Path) -> Result<()> {
    let (generated, mut contract) = (project.dir.join(".build/go"), Contract::of(project)?);
    let options = wit_bindgen_go::Opts {
        format: wit_bindgen_go::Format::False,
        pkg_name: Some("bindings".into()),
        export_pkg_name: Some("myplugin".into()),
        ..Default::default()
    };
    contract.write_bindings(options.build(), &generated.join("bindings"))?;
    for (path, text) in SUPPORT {
        let path = generated.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&generated))?;
        fs::write(path, text)?;
    }
    let (mut go, file) = (Command::new("go"), generated.join("core.wasm"));
    go.env("GOOS", "wasip1").env("GOARCH", "wasm").env("CGO_ENABLED", "0");
    go.args(["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-o"]).arg(&file);
    run(&mut go, project, CURE)?;
    Ok(fs::write(output, contract.wrap(fs::read(file)?)?)?)
}
