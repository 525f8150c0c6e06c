//! These tests cover the OS sandbox. Each promise is shown from both sides, on files and servers
//! that the test makes.

mod agent;
mod choosing;
mod escapes;
mod failing;
mod files;
mod finding_out;
mod git;
mod git_state;
mod hooks;
mod limits;
mod network;
mod packages;

use crate::support::{Done, Running, World, built};

impl World {
    /// Runs a script in the project's sandbox.
    fn inside(&self, script: &str) -> Done {
        self.inside_of(".", script)
    }

    fn inside_of(&self, place: &str, script: &str) -> Done {
        self.plain(&["sandbox", place, "--", "bash", "-ec", script])
    }

    /// The same script fails in the sandbox and works outside it.
    #[track_caller]
    fn only_outside(&self, script: &str) {
        let done = self.inside(&format!("echo started; {script}"));
        assert!(done.stdout.starts_with("started") && done.code != Some(0), "{script}: {done:?}");
        self.shell(script);
    }

    /// Puts a folder of the test tools on PATH.
    fn with_tools(mut self, folder: &str) -> Self {
        let path = self.variables.iter().find(|(name, _)| name == "PATH").unwrap().1.clone();
        self.set("PATH", &format!("{}:{path}", built(&format!("tools/{folder}")).display()));
        self
    }

    fn access(&self, settings: &str) {
        self.config(&format!("[sandbox-access]\n{settings}"));
    }

    /// Serves a folder, relative to the project, on loopback. Returns its port too.
    fn serve_folder(&self, folder: &str) -> (Running, String) {
        let mut command = self.program("python3");
        command
            .args(["-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", folder]);
        let mut server = Running::start(&mut command);
        let port = server.first_line().split(' ').nth(5).unwrap().to_owned();
        (server, port)
    }
}
