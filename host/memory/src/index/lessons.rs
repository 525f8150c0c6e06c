//! This module keeps the lessons' rows in the index. There is one for each lesson, task that taught
//! it, and mark of its repository.

use rusqlite::{Result, Row, params};
use serde_json::json;

use super::rows::ended_at;
use super::{Index, limit};
use crate::identity::{Identity, marks_of};
use crate::lesson::{Audience, Lesson, LessonKind, digest, pattern_of, taught_by};
use hermes_core::history::TaskRecord;
use hermes_core::record::Unlearned;

/// A `Told` holds what one task says about a lesson.
pub(crate) struct Told {
    /// The index knows the task by this number.
    pub task: i64,
    pub key: String,
    pub text: String,
    pub folder: String,
    pub holds: bool,
}

impl Index {
    /// Returns the lessons of one repository or of all, the last taught first.
    pub fn lessons(&self, repository: Option<&Identity>, most: usize) -> Result<Vec<Lesson>> {
        let marks = repository.map(|identity| json!(identity.sought()).to_string());
        let filter = "?1 IS NULL OR mark IN (SELECT value FROM json_each(?1))";
        self.read_lessons(filter, marks, most)
    }

    /// Returns up to two of the lessons whose ids begin with `start`.
    pub(crate) fn lessons_starting_with(&self, start: &str) -> Result<Vec<Lesson>> {
        self.read_lessons("substr(lesson, 1, length(?1)) = ?1", Some(start.into()), 2)
    }

    /// Returns the record that deletes a lesson in every checkout that has taught it.
    pub(crate) fn deletion_of(&self, lesson: &Lesson) -> Result<Unlearned> {
        let select = "SELECT DISTINCT key, mark FROM lessons WHERE lesson = ?";
        let rows = self.all(select, [&lesson.id], |row| <(String, String)>::try_from(row))?;
        Ok(Unlearned {
            lesson: rows.first().map(|(key, _)| key.clone()).unwrap_or_default(),
            repository: rows.into_iter().map(|(_, mark)| mark).collect(),
        })
    }

    /// Returns what a repository's latest tasks have taught that this pattern may hear, newest
    /// first.
    pub(crate) fn told(
        &self,
        kind: LessonKind,
        repository: &Identity,
        audience: &Audience,
    ) -> Result<Vec<Told>> {
        let select = "SELECT task, key, text, folder, holds FROM live_lessons
                      WHERE mark = ? AND kind = ? AND owner = ? ORDER BY task DESC LIMIT ?";
        let read = |row: &Row| {
            let (task, key, text, folder, holds) = row.try_into()?;
            Ok(Told { task, key, text, folder, holds })
        };
        let mut told = Vec::new();
        for mark in repository.sought() {
            for owner in audience.owners() {
                told.extend(self.all(
                    select,
                    params![mark, kind.to_string(), owner, RECENT],
                    read,
                )?);
            }
        }
        told.sort_by(|a, b| (b.task, &b.key).cmp(&(a.task, &a.key)));
        told.dedup_by(|a, b| a.task == b.task && a.key == b.key);
        Ok(told)
    }

    pub(super) fn store_lessons(&self, id: i64, task: &TaskRecord) -> Result<()> {
        self.remove_lessons(id)?;
        for teaching in taught_by(task) {
            let mut insert = self.db.prepare_cached(
                "INSERT OR IGNORE INTO lessons VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?;
            let (key, marks) = (teaching.key(), marks_of(task));
            let (lesson, kind) = (digest(&[&key, &marks[0]]), teaching.kind.to_string());
            let (owner, text, folder) = (&teaching.owner, &teaching.text, &teaching.folder);
            for mark in marks {
                let time = ended_at(task).unwrap_or(0);
                insert.execute(params![
                    id, key, mark, lesson, kind, owner, text, folder, teaching.holds, time
                ])?;
            }
        }
        Ok(())
    }

    pub(super) fn remove_lessons(&self, id: i64) -> Result<()> {
        self.db.prepare_cached("DELETE FROM lessons WHERE task = ?")?.execute([id]).map(drop)
    }

    pub(super) fn unlearn(&self, deletion: &Unlearned, occurred_at: &str) -> Result<()> {
        let time = occurred_at.parse().map_or(i64::MAX, jiff::Timestamp::as_millisecond);
        let insert = "INSERT OR IGNORE INTO unlearned VALUES (?, ?, ?)";
        for mark in &deletion.repository {
            self.db.execute(insert, params![deletion.lesson, mark, time])?;
        }
        Ok(())
    }

    fn read_lessons(
        &self,
        filter: &str,
        value: Option<String>,
        most: usize,
    ) -> Result<Vec<Lesson>> {
        // With `max`, SQLite takes the other columns from the newest row.
        let select = format!(
            "SELECT lesson, json_quote(kind), text, folder, owner, tasks,
                    coalesce(record ->> 'repo', record ->> 'dir'), record ->> 'taskId'
             FROM (SELECT *, max(task) AS id, count(DISTINCT iif(holds, task, NULL)) AS tasks
                   FROM live_lessons WHERE {filter} GROUP BY lesson)
             JOIN records USING (id) WHERE holds ORDER BY id DESC, lesson LIMIT ?2"
        );
        self.all(&select, params![value, limit(most)], |row| {
            Ok(Lesson {
                id: row.get(0)?,
                kind: crate::json_column::from_column(row, 1)?,
                text: row.get(2)?,
                folder: row.get(3)?,
                pattern: pattern_of(&row.get::<_, String>(4)?),
                tasks: row.get(5)?,
                repository: row.get(6)?,
                task_id: row.get(7)?,
            })
        })
    }
}

/// A run looks at only this many rows, so that it starts no later as memory grows.
const RECENT: i64 = 200;

/// `key` stands for a lesson's content, and `lesson`, its id, stands for that content in one
/// repository. No agent can teach again what the operator has deleted. Only the operator can, by
/// naming a pattern anew.
pub(super) const SCHEMA: &str = "
    CREATE TABLE lessons (task INTEGER, key TEXT, mark TEXT, lesson TEXT, kind TEXT, owner TEXT, text TEXT,
                          folder TEXT, holds, time INTEGER, PRIMARY KEY (task, key, mark)) WITHOUT ROWID;
    CREATE INDEX by_mark ON lessons (mark, kind, owner, task);
    CREATE TABLE unlearned (key TEXT, mark TEXT, time INTEGER, PRIMARY KEY (key, mark, time)) WITHOUT ROWID;
    CREATE VIEW live_lessons AS SELECT * FROM lessons AS own WHERE NOT EXISTS (
        SELECT 1 FROM unlearned CROSS JOIN lessons AS twin USING (key, mark)
        WHERE unlearned.key = own.key AND twin.task = own.task
              AND (own.kind != 'route' OR own.time <= unlearned.time));";
