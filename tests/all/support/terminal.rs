use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::{Done, Running, wait_until};

/// This type runs a command whose stdin and stderr are a real terminal.
pub struct Terminal {
    running: Running,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    answered: usize,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let device = File::options().read(true).write(true).open(name).unwrap();
        let running =
            Running::start_with_stderr(command.stdin(device.try_clone().unwrap()), Some(device));

        let (keyboard, screen) = (File::from(master), Arc::new(Mutex::new(Vec::new())));
        let (mut reader, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                shown.lock().unwrap().extend(&chunk[..length]);
            }
        });
        Self { running, keyboard, screen, answered: 0 }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    /// Waits for the next question, which must hold `about`.
    #[track_caller]
    pub fn expect(&mut self, about: &str) {
        self.answered += 1;
        wait_until("a question", || self.screen().matches("[y/N]").count() >= self.answered);
        super::holds(self.screen().split("[y/N]").nth(self.answered - 1), &[about]);
    }

    /// Waits until the screen has a prompt after the last mention of `about`, and types a line there.
    #[track_caller]
    pub fn replies(&mut self, about: &str, line: &str) {
        wait_until(about, || {
            let screen = self.screen();
            let is_prompt = ["? ", ": ", "> ", "] "].iter().any(|end| screen.ends_with(end));
            is_prompt && screen.get(self.answered..).is_some_and(|new| new.contains(about))
        });
        self.answered = self.screen().len();
        self.types(line);
    }

    pub fn types(&mut self, line: &str) {
        writeln!(self.keyboard, "{line}").unwrap();
    }

    #[track_caller]
    pub fn answer(mut self, about: &str, line: &str) -> Self {
        self.expect(about);
        self.types(line);
        self
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        self.running.signal(signal);
    }

    pub fn finish(self) -> Done {
        let stderr = self.screen();
        Done { stderr, ..self.running.finish() }
    }
}
