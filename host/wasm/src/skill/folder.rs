//! Reads a skill from a folder or a file, within its limits.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::card::Card;
use super::files::{File, MOST_BYTES, MOST_FILES};
use super::package::Package;
use super::{ROOT_VARIABLE, SKILL_FILE, Skill};
use hermes_git::tracked_around;
use hermes_util::plain_text::{TextFault, decode_text};

pub struct Reading {
    pub skill: Skill,
    /// The notes say what was left out, or not taken as it is written.
    pub notes: Vec<String>,
}

pub fn is_markdown(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("md") || extension.eq_ignore_ascii_case("markdown")
}

/// Says whether the path is a Markdown file, or a folder with a `SKILL.md`.
pub fn is_skill(path: &Path) -> bool {
    if path.is_dir() { text_in(path).is_some() } else { is_markdown(path) }
}

/// The surroundings say what a skill may take from outside its own folder.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<'a> {
    /// A link may lead anywhere in this real folder, which is a collection or a commit's copy.
    pub top: Option<&'a Path>,
    /// The skill is a part of the Claude Code plugin in this real folder, which may lack a manifest.
    pub plugin: Option<&'a Path>,
}

/// A `SKILL.md` stands for its folder. Any other file comes alone.
pub fn read(path: &Path) -> Result<Reading> {
    read_in(path, Surroundings::default())
}

/// A text that refers to the files of its Claude Code plugin brings them all.
pub fn read_in(path: &Path, around: Surroundings) -> Result<Reading> {
    let path = std::path::absolute(path)?;
    let own = if is_skill_file(&path) { path.parent().unwrap_or(&path) } else { &path };
    let is_folder = own.is_dir();
    let name = if is_folder { own.file_name() } else { own.file_stem() };
    let parent = if is_folder { own } else { own.parent().unwrap_or(own) };
    let folder = parent.canonicalize().with_context(|| cannot_read(parent))?;
    let name = name.or(folder.file_name()).unwrap_or_default().to_string_lossy();
    let text = match is_folder {
        true => text_in(&folder).ok_or_else(no_skill)?,
        false => folder.join(own.file_name().unwrap_or_default()),
    };
    let (found, notes, tracked) = Default::default();
    let (root, top) = (folder.as_path(), around.top);
    let mut walk =
        Walk { own: root, root, top, tracked, text: &text, found, entries: 0, size: 0, notes };
    ensure!(
        top.is_none_or(|top| root.starts_with(top)),
        "it is a link that leads out of its source"
    );
    // The operator has named a lone file by its path, so it may be a link to anywhere.
    let is_named = !is_folder && top.is_none();
    let real_text = if is_named { text.clone() } else { walk.resolve(&text, SKILL_FILE)? };
    let document = read_at_most(&real_text, LONGEST_TEXT)?;

    let mentions = |part: &str| memchr::memmem::find(&document, part.as_bytes()).is_some();
    let plugin = around.plugin.or_else(|| plugin_around(root, top));
    let plugin =
        plugin.filter(|it| root.starts_with(it) && (mentions(ROOT_VARIABLE) || mentions("../../")));
    if plugin.is_none() && mentions(ROOT_VARIABLE) {
        walk.notes
            .push(format!("it is in no plugin, so {ROOT_VARIABLE} holds no file but its own"));
    }
    if let Some(root) = plugin.or(is_folder.then_some(root)) {
        walk.root = root;
        walk.own = if is_folder { walk.own } else { &text };
        walk.enter(root, "", &mut Vec::new())?;
    }

    let mut files = Vec::new();
    for Found { path, real, is_executable } in walk.found {
        let bytes = read_at_most(&real, MOST_BYTES)?;
        // `plugin build` leaves its result in the folder.
        let is_built = matches!(Package::open(&bytes), Ok(Some(_)));
        if is_private_key(&bytes) {
            walk.notes.push(format!("{path} is left out, because it is a private key"));
        } else if !is_built {
            files.push(File::new(path, is_executable, bytes));
        }
    }
    let mut reading = assemble(&document, &name, files, walk.notes)?;
    let text_path = plugin.and_then(|plugin| text.strip_prefix(plugin).ok());
    reading.skill.card.text_path = text_path.map(|path| path.to_string_lossy().into());
    Ok(reading)
}

fn plugin_around<'a>(folder: &'a Path, top: Option<&Path>) -> Option<&'a Path> {
    let near = folder.ancestors().take(4).filter(|it| top.is_none_or(|top| it.starts_with(top)));
    near.into_iter().find(|it| it.join(".claude-plugin/plugin.json").is_file())
}

/// `name` is used if the text gives no name of its own.
pub fn from_text(text: &[u8], name: &str) -> Result<Reading> {
    assemble(text, name, Vec::new(), Vec::new())
}

fn assemble(text: &[u8], name: &str, files: Vec<File>, mut notes: Vec<String>) -> Result<Reading> {
    let document = decode_text(text, LONGEST_TEXT as usize).map_err(|fault| match fault {
        TextFault::TooLong(most) => anyhow!(
            "its text is more than {} KiB. Move the details to files beside a {SKILL_FILE}",
            most >> 10
        ),
        other => other.into(),
    })?;
    let card = Card::read(&document, name, !files.is_empty(), &mut notes);
    Ok(Reading { skill: Skill { card: card.map_err(|why| anyhow!(why))?, document, files }, notes })
}

/// A walk lists a skill's files before any is read, so that too large a folder is refused at once.
struct Walk<'a> {
    /// All that is in the skill's own folder is its own, whether or not git tracks it.
    own: &'a Path,
    root: &'a Path,
    top: Option<&'a Path>,
    /// Git tracks these files in the repository around the skill, if there is one.
    tracked: OnceCell<Vec<PathBuf>>,
    text: &'a Path,
    found: Vec<Found>,
    /// Folders count too, since links can multiply them.
    entries: usize,
    size: u64,
    notes: Vec<String>,
}

struct Found {
    /// The path is relative to the skill's folder.
    path: String,
    real: PathBuf,
    is_executable: bool,
}

impl Walk<'_> {
    /// `above` holds the real folders that lead here.
    fn enter(&mut self, folder: &Path, prefix: &str, above: &mut Vec<PathBuf>) -> Result<()> {
        ensure!(
            !above.iter().any(|it| it == folder),
            "{} is a link to a folder that holds it. Remove the link",
            prefix.trim_end_matches('/')
        );
        above.push(folder.into());
        let entries = fs::read_dir(folder).with_context(|| cannot_read(folder))?;
        let entries = entries.take(2 * MOST_FILES).map(|entry| Ok(entry?.path()));
        let mut entries = entries.collect::<Result<Vec<_>>>()?;
        entries.sort();
        entries.retain(|entry| entry != self.text);
        for entry in &entries {
            let name = entry.file_name().unwrap_or_default();
            let name =
                name.to_str().with_context(|| format!("{name:?} is not UTF-8. Rename it"))?;
            let path = format!("{prefix}{name}");
            if is_secret(name) {
                self.notes.push(format!("{path} is left out, because it may hold secrets"));
            } else if !CLUTTER.contains(&name) && !FOR_ITS_AUTHOR.contains(&&*path) {
                self.add(entry, path, above)?;
            }
        }
        above.pop();
        Ok(())
    }

    fn add(&mut self, entry: &Path, path: String, above: &mut Vec<PathBuf>) -> Result<()> {
        if entry.starts_with(self.root) && !self.own.starts_with(entry) && !self.is_shared(entry) {
            self.notes.push(format!("{path} is left out, because git does not track it"));
            return Ok(());
        }
        self.entries += 1;
        ensure!(
            self.entries <= MOST_FILES,
            "it has more than {MOST_FILES} files and folders. Remove what the agent does not need"
        );
        let real = self.resolve(entry, &path)?;
        let metadata = real.metadata().with_context(|| cannot_read(&real))?;
        if metadata.is_dir() {
            return self.enter(&real, &format!("{path}/"), above);
        }
        ensure!(metadata.is_file(), "{path} is not a regular file. Remove it");
        self.size += metadata.len();
        ensure!(
            self.size <= MOST_BYTES,
            "with {path}, its files are more than {} MiB. Remove what the agent does not need",
            MOST_BYTES >> 20
        );
        self.found.push(Found {
            path,
            real,
            is_executable: metadata.permissions().mode() & 0o100 != 0,
        });
        Ok(())
    }

    /// A link that stays inside the folder, its source or its repository counts as a copy.
    fn resolve(&self, entry: &Path, path: &str) -> Result<PathBuf> {
        let target = entry.read_link().unwrap_or(entry.into());
        let real = entry.canonicalize().ok().filter(|real| self.may_copy(real));
        real.with_context(|| {
            format!(
                "{path} is a link to {}, which is outside the skill's folder and its repository's \
                 tracked files, or does not exist. Put a copy in its place",
                target.display()
            )
        })
    }

    fn may_copy(&self, real: &Path) -> bool {
        let is_in = |folder: &Path| {
            let is_barred = |part: &OsStr| part == ".git" || is_secret(&part.to_string_lossy());
            real.strip_prefix(folder).is_ok_and(|rest| !rest.iter().any(is_barred))
        };
        let is_near = is_in(self.root) || self.top.is_some_and(is_in);
        match is_near {
            true => self.is_shared(real),
            false => self.top.is_none() && self.tracks(real),
        }
    }

    /// Outside the skill's own folder, a checkout may hold its owner's private files.
    fn is_shared(&self, path: &Path) -> bool {
        path.starts_with(self.own)
            || !self.tracks(self.top.unwrap_or(self.root))
            || self.tracks(path)
    }

    /// Says whether git tracks this file, or any in this folder.
    fn tracks(&self, path: &Path) -> bool {
        self.tracked
            .get_or_init(|| tracked_around(self.root))
            .iter()
            .any(|file| file.starts_with(path))
    }
}

/// Reads one byte past the limit, so that the caller can tell if the file is too long.
fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    // Opening a pipe would wait for ever, so look first.
    if !path.metadata().with_context(|| cannot_read(path))?.is_file() {
        bail!("{} is not a regular file", path.display());
    }
    let mut bytes = Vec::new();
    let read = fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    read.with_context(|| cannot_read(path))?;
    Ok(bytes)
}

fn cannot_read(path: &Path) -> String {
    format!("{} cannot be read", path.display())
}

fn is_skill_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE))
}

fn text_in(folder: &Path) -> Option<PathBuf> {
    let spellings = [SKILL_FILE, "skill.md", "Skill.md", "SKILL.MD"].map(|name| folder.join(name));
    spellings.into_iter().find(|path| path.symlink_metadata().is_ok())
}

fn no_skill() -> anyhow::Error {
    anyhow!(
        "it is a folder with no {SKILL_FILE}. Pass a skill's folder, a .md file, or the .wasm file \
         that `plugin build` makes"
    )
}

fn is_secret(name: &str) -> bool {
    let is_sample = [".example", ".sample", ".template"].iter().any(|end| name.ends_with(end));
    [".env", ".envrc", ".netrc", ".npmrc"].contains(&name)
        || (name.starts_with(".env.") && !is_sample)
}

/// Says whether the bytes are a private key. A text that only speaks of keys does not count.
fn is_private_key(bytes: &[u8]) -> bool {
    let first_line =
        bytes.trim_ascii_start().split(|byte| *byte == b'\n').next().unwrap_or_default();
    first_line.starts_with(b"-----BEGIN ")
        && memchr::memmem::find(first_line, b"PRIVATE KEY").is_some()
}

const LONGEST_TEXT: u64 = 512 << 10;
/// These names are left out at any depth.
const CLUTTER: [&str; 5] = [".git", ".DS_Store", ".venv", "__pycache__", "node_modules"];
/// These names are left out at the top of the skill's folder.
const FOR_ITS_AUTHOR: [&str; 4] = [".build", ".gitignore", "cases.toml", "plugin.toml"];
