//! Compiles a component within a time limit.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use wasmtime::Engine;

use super::runtime::{Layout, Runtime};

#[derive(Clone, Debug)]
pub enum Compiler {
    /// The compiler runs in this process. A compilation that runs out of time is abandoned, but
    /// runs to its end.
    Threads,
    /// The compiler runs in a child process of this `hermes-host` binary, which can be capped and
    /// killed.
    Process(PathBuf),
}

pub enum CompileError {
    TimedOut,
    Rejected(String),
}

impl Compiler {
    pub async fn compile(
        &self,
        runtime: &Runtime,
        wasm: Vec<u8>,
        limit: Duration,
    ) -> Result<Vec<u8>, CompileError> {
        let compilation = async {
            match self {
                Self::Threads => in_threads(runtime.engine.clone(), wasm).await,
                Self::Process(binary) => in_process(binary, runtime.layout, wasm).await,
            }
        };
        match tokio::time::timeout(limit, compilation).await {
            Ok(result) => result.map_err(|error| CompileError::Rejected(format!("{error:#}"))),
            Err(_) => Err(CompileError::TimedOut),
        }
    }
}

/// Does the child's side of [`Compiler::Process`]. Returns `None` if this process is not such a
/// child.
pub fn compile_if_asked() -> Option<anyhow::Result<()>> {
    let asked = std::env::args_os().nth(1)?;
    let layout = [Layout::Pooled, Layout::Compact].into_iter().find(|it| asked == argument(*it))?;
    Some(compile_stdin_to_stdout(layout))
}

fn argument(layout: Layout) -> &'static str {
    match layout {
        Layout::Pooled => "--compile-pooled",
        Layout::Compact => "--compile-compact",
    }
}

fn compile_stdin_to_stdout(layout: Layout) -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, Rlimit, Signal};
        // Either call can fail only where a stricter limit already holds.
        let cap = Rlimit { current: Some(COMPILER_MEMORY), maximum: Some(COMPILER_MEMORY) };
        _ = rustix::process::setrlimit(Resource::Data, cap);
        _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    }
    let mut wasm = Vec::new();
    std::io::stdin().read_to_end(&mut wasm)?;
    let code = Engine::new(&layout.config()).and_then(|engine| engine.precompile_component(&wasm));
    let code = code.map_err(|error| anyhow::anyhow!("{error:#}"))?;
    let mut stdout = std::io::stdout();
    stdout.write_all(&code)?;
    Ok(stdout.flush()?)
}

async fn in_threads(engine: Engine, wasm: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    // Each compilation has a pool of its own, so that an abandoned one cannot hold up the next.
    let pool = rayon::ThreadPoolBuilder::new().panic_handler(drop).build()?;
    let (sender, receiver) = tokio::sync::oneshot::channel();
    pool.spawn(move || drop(sender.send(engine.precompile_component(&wasm))));
    let code = receiver.await.map_err(|_| anyhow::anyhow!("the compiler crashed"))?;
    code.map_err(|error| anyhow::anyhow!("{error:#}"))
}

async fn in_process(binary: &PathBuf, layout: Layout, wasm: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    let mut child = tokio::process::Command::new(binary)
        .arg(argument(layout))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // If the child dies early, its own message says more than the broken pipe.
        _ = stdin.write_all(&wasm).await;
    }
    let output = child.wait_with_output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(_) => anyhow::bail!("{}", complaint.trim_start_matches("error: ")),
        None => anyhow::bail!("the compiler ended with {}. {complaint}", output.status),
    }
}

#[cfg(target_os = "linux")]
const COMPILER_MEMORY: u64 = 4 << 30;
