//! This program is the part of `hermes-host` that runs inside the OS sandbox.
//!
//! It is started for each command of a sandboxed agent, and loads far sooner than the whole binary.
//! Where it is missing, the whole binary does its work.

fn main() -> std::process::ExitCode {
    hermes_sandbox::run_if_asked().unwrap_or_else(|| {
        eprintln!("This program only serves the sandbox. Run hermes-host.");
        2.into()
    })
}
