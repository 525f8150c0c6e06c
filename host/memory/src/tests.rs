//! These tests check when the index is thrown away, and when it is kept.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rusqlite::Connection;
use serde_json::json;

use super::{FileMemory, Index};
use hermes_config::Home;
use hermes_core::event::Event;
use hermes_util::files::append_lines;

/// This memory has one task, which has been indexed.
struct Indexed {
    memory: FileMemory,
    home: Home,
    /// The first index is held open, so that no file that replaces it gets its inode number.
    first_index: File,
    _scratch: tempfile::TempDir,
}

impl Indexed {
    async fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(Some(scratch.path().into())).unwrap();
        let memory = FileMemory::new(&home, Arc::new(|_| {}));
        let event = Event::new("a", "completed", json!({ "taskText": "feed the zebra" }));
        memory.journal.append(&[event]).unwrap();
        memory.task("a").await.unwrap().unwrap();
        let first_index = File::open(home.index()).unwrap();
        Self { memory, home, first_index, _scratch: scratch }
    }

    fn has_first_index(&self) -> bool {
        self.first_index.metadata().unwrap().nlink() == 1
    }

    /// Sets a pragma on the connection that memory keeps.
    async fn set(&self, pragma: &'static str) {
        self.memory.ask(move |index| index.db.execute_batch(pragma)).await.unwrap();
    }
}

#[tokio::test]
async fn a_full_or_read_only_disk_keeps_the_index() {
    // With these pragmas, SQLite fails as it does on a full or read-only disk.
    for pragma in ["PRAGMA max_page_count = 1", "PRAGMA query_only = ON"] {
        let indexed = Indexed::new().await;
        indexed.set(pragma).await;
        let event = Event::new("b", "completed", json!({ "taskText": "word ".repeat(50_000) }));
        indexed.memory.journal.append(&[event]).unwrap();
        assert!(indexed.memory.task("b").await.unwrap().is_some());
        assert!(indexed.has_first_index(), "{pragma}");
    }
}

#[tokio::test]
async fn a_question_in_the_middle_of_an_append_keeps_the_index() {
    let indexed = Indexed::new().await;
    let mut file = File::options().read(true).append(true).open(indexed.home.memory()).unwrap();
    file.lock().unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
    let finish_appending = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        append_lines(&mut file, [Event::new("b", "completed", json!({}))]).unwrap();
        file.unlock().unwrap();
    };
    let (task, ()) = tokio::join!(indexed.memory.task("b"), finish_appending);
    assert!(task.unwrap().is_some());
    assert!(indexed.has_first_index());
}

#[tokio::test]
async fn a_question_that_fails_on_any_index_keeps_the_index() {
    let indexed = Indexed::new().await;
    assert!(
        indexed.memory.ask(|index| index.db.execute_batch("SELECT nothing_at_all")).await.is_err()
    );
    assert!(indexed.has_first_index());
}

#[tokio::test]
async fn a_corrupt_index_is_built_again() {
    let damages = [
        None,
        Some("DROP TABLE records"),
        Some("UPDATE records SET record = 'junk'"),
        Some("DELETE FROM progress"),
        Some("PRAGMA user_version = 99"),
    ];
    for damage in damages {
        let indexed = Indexed::new().await;
        let path = indexed.home.index();
        match damage {
            Some(sql) => Connection::open(path).unwrap().execute_batch(sql).unwrap(),
            None => fs::write(path, "junk".repeat(5000)).unwrap(),
        }
        assert_eq!(indexed.memory.task("a").await.unwrap().unwrap().task_text, "feed the zebra");
        assert!(!indexed.has_first_index(), "{damage:?}");
    }
}

#[tokio::test]
async fn an_index_that_cannot_be_changed_does_not_keep_a_forgotten_text() {
    let indexed = Indexed::new().await;
    indexed.memory.journal.append(&[Event::new("a", "forgotten", json!({}))]).unwrap();
    let unerased = indexed.memory.ask(Index::unerased).await.unwrap();
    indexed.set("PRAGMA query_only = ON").await;
    indexed.memory.erase(unerased).await.unwrap();
    for path in [indexed.home.index(), indexed.home.memory()] {
        assert!(!String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains("zebra"));
    }
}
