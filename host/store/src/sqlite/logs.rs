//! This module keeps a task's log as the file `runs/ID.jsonl`. A place in the log is an offset in
//! that file.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::time::SystemTime;

use crate::run_log::{Line, LogPage, RUN_LOG_VERSION};
use hermes_config::Home;
use hermes_util::error::{AtPath, Result};
use hermes_util::files::{append_lines, make_private_dir, private_file};

pub fn append(home: &Home, task_id: &str, lines: &[Line]) -> Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let path = home.run_log(task_id);
    let write = || {
        let open = || private_file().read(true).append(true).open(&path);
        let mut file = open().or_else(|_| make_private_dir(&home.runs()).and_then(|()| open()))?;
        file.lock()?;
        let header = Line::Header { hermes_run: RUN_LOG_VERSION, task_id: task_id.into() };
        let header = (file.metadata()?.len() == 0).then_some(&header);
        let written = append_lines(&mut file, header.into_iter().chain(lines));
        file.unlock().and(written)
    };
    write().at(&path)
}

pub fn read(home: &Home, task_id: &str, after: u64) -> Result<Option<LogPage>> {
    let path = home.run_log(task_id);
    let mut file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => BufReader::new(opened.at(&path)?),
    };
    file.seek(SeekFrom::Start(after)).at(&path)?;
    let (mut page, mut bytes) = (LogPage { lines: Vec::new(), next: after }, Vec::new());
    while page.next - after < PAGE_BYTES {
        bytes.clear();
        file.read_until(b'\n', &mut bytes).at(&path)?;
        if !bytes.ends_with(b"\n") {
            break;
        }
        page.next += bytes.len() as u64;
        if let Ok(line) = serde_json::from_slice(&bytes) {
            page.lines.push((page.next, line));
        }
    }
    Ok(Some(page))
}

/// Returns the tasks whose logs were last written before this time.
pub fn older_than(home: &Home, time: SystemTime) -> Vec<String> {
    let files = fs::read_dir(home.runs()).into_iter().flatten().flatten();
    let old =
        files.filter(|file| file.metadata().and_then(|it| it.modified()).is_ok_and(|it| it < time));
    old.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".jsonl")?.into())).collect()
}

pub fn delete(home: &Home, task_id: &str) -> Result<()> {
    let path = home.run_log(task_id);
    match fs::remove_file(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.at(&path),
    }
}

const PAGE_BYTES: u64 = 256 << 10;
