//! Inside a sandbox, this binary is the first process, and the wrapper around commands.

mod confine;
mod crypt;
mod init;
mod memory;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use super::layout::{HELPER, INIT_ARGUMENT, Orders, PROBE_ARGUMENT, WRAPPED};

/// Returns `None` unless this process was started for one of this binary's jobs inside a sandbox.
pub fn run_if_asked() -> Option<ExitCode> {
    // The kernel adds " (deleted)" to the path once an upgrade has replaced the file outside.
    let own_path = std::env::current_exe().ok()?;
    if own_path.to_str()?.trim_end_matches(" (deleted)") != HELPER {
        return None;
    }
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let (own_name, rest) = arguments.split_first()?;
    let own_name = Path::new(own_name).file_name()?.to_str()?;
    let result = match rest.split_first() {
        // A login shell is told so by a dash before its name.
        _ if WRAPPED.contains(&own_name.trim_start_matches('-')) => {
            confine::run(own_name.trim_start_matches('-').as_ref(), rest)
        }
        Some((program, rest)) if own_name == "confine" => confine::run(program, rest),
        Some(_) if own_name == "confine-script" => {
            confine::run("bash".as_ref(), &[&["-c".into()], rest].concat())
        }
        Some((route, [])) if own_name == "git-crypt" => crypt::run(&route.to_string_lossy()),
        Some((job, command)) if job == INIT_ARGUMENT => init::run(command),
        Some((job, [])) if job == PROBE_ARGUMENT => probe(),
        _ => Err(io::Error::other("this copy of hermes-host only serves the sandbox")),
    };
    Some(ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("sandbox: {error}");
        if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    })))
}

fn probe() -> io::Result<u8> {
    init::filter_system_calls()?;
    confine::restrict_files(&Orders::default())?;
    println!("{}", env!("CARGO_PKG_VERSION"));
    Ok(0)
}
