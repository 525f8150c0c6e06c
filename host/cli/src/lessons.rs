//! Implements `memory lessons` and `memory unlearn`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::output::{Output, table};
use super::target::{Target, warn_of_malformed};
use hermes_memory::{Identity, Lesson};
use hermes_util::error::{Error, Result};
use hermes_util::files::expand_tilde;
use hermes_util::text::{one_line, short_id};

pub async fn list(
    target: &Target,
    dir: Option<PathBuf>,
    most: usize,
    output: Output,
) -> Result<()> {
    let lessons: Vec<Lesson> = match target {
        Target::Home(home) => {
            home.config.load()?;
            home.tasks.recover_or_warn().await;
            warn_of_malformed(&home.memory).await?;
            let repository = match dir {
                Some(dir) => Some(Identity::of(&home.config.home, &real_folder(&dir)?, None).await),
                None => None,
            };
            let all =
                home.memory.ask(move |index| index.lessons(repository.as_ref(), most)).await?;
            all.into_iter().map(|lesson| lesson.redacted(&home.config.redactor)).collect()
        }
        Target::Host(host) => host.get(&["memory", "lessons"], &json!({ "limit": most })).await?,
    };
    let row = |lesson: &Lesson| {
        vec![
            short_id(&lesson.id),
            lesson.kind.to_string(),
            one_line(lesson.pattern.as_deref().unwrap_or("(all)"), 30),
            lesson.tasks.to_string(),
            one_line(&lesson.repository, 200),
            describe(lesson),
        ]
    };
    output.print(&lessons, || match lessons.is_empty() {
        true => "No lessons yet.".into(),
        false => table(
            &["ID", "KIND", "PATTERN", "TASKS", "REPOSITORY", "LESSON"],
            lessons.iter().map(row),
        ),
    });
    Ok(())
}

pub async fn unlearn(target: &Target, id: &str, output: Output) -> Result<()> {
    let lesson = match target {
        Target::Home(home) => {
            home.config.load()?;
            home.tasks.unlearn(id).await?.redacted(&home.config.redactor)
        }
        Target::Host(host) => host.post(&["memory", "unlearn"], &json!({ "lesson": id })).await?,
    };
    output.print(&lesson, || format!("Deleted the lesson: {}", describe(&lesson)));
    Ok(())
}

fn describe(lesson: &Lesson) -> String {
    match lesson.folder.as_str() {
        "" => one_line(&lesson.text, 400),
        folder => one_line(&format!("{} (in {folder})", lesson.text), 400),
    }
}

fn real_folder(dir: &Path) -> Result<PathBuf> {
    let real = expand_tilde(dir).canonicalize().ok().filter(|real| real.is_dir());
    real.ok_or_else(|| {
        Error::Usage(format!("{} is not a folder. Pass one to --dir", dir.display()))
    })
}
