//! Gives a sandbox what the toolchains in the [table] need: caches, mirrors and the way to the proxy.

mod outputs;
mod programs;
mod settings;
mod table;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reqwest::Url;

pub use self::outputs::{keep_outputs, lend_outputs};
pub use self::programs::{share_program, share_virtual_environment};
use self::settings::Sieve;
use self::table::{Place, SettingsFile, Store, TOOLCHAINS, ToolHome, Toolchain};
use crate::caches::Cache;
use crate::environment::matches_name;
use crate::launch::lookup::find_program;
use crate::layout::{CACHE, PROXY_PORT, PUBLIC};
use crate::mounts::{Mount, Mounts};
use crate::scratch::Scratch;
use crate::{Policy, user_home};
use hermes_util::files::{expand_tilde, make_private_dir};
use hermes_util::path::without_dots;
use hermes_util::plain_text::read_text;
use hermes_util::text::regex;

#[derive(Default)]
pub struct Toolchains {
    /// Commands get these variables, and the agent does not.
    pub variables: BTreeMap<String, String>,
    /// Each link in the caches comes with its target. Only a process inside may make them.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub mirrors: Vec<Mirror>,
    pub withheld: Vec<Withheld>,
    /// Each of these files was last changed at this time, and comes with its store's `refill`.
    records: Vec<(PathBuf, Option<SystemTime>, &'static str)>,
}

pub struct Mirror {
    pub url: Url,
    pub source: Source,
}

/// This setting of the user's stays outside the sandbox, as a whole or with its login.
pub struct Withheld {
    pub source: Source,
    /// A command that may miss the setting has one of these words.
    pub words: &'static str,
}

#[derive(Clone, PartialEq)]
pub enum Source {
    File(PathBuf),
    Variable(String),
}

/// An outfitter works through the table for one sandbox.
struct Outfitter<'a> {
    policy: &'a Policy,
    scratch: &'a Scratch,
    cache: &'a Cache,
    mounts: &'a mut Mounts,
    /// The toolchain at hand has its store here.
    store: PathBuf,
    done: Toolchains,
}

impl Toolchains {
    /// What the operator shares must be in `mounts` already.
    pub fn open(
        policy: &Policy,
        scratch: &Scratch,
        cache: &Cache,
        mounts: &mut Mounts,
    ) -> io::Result<Self> {
        programs::share_those_on_path(mounts);
        for folder in [&policy.reach, &policy.dir] {
            for name in [".venv", "venv"] {
                share_virtual_environment(mounts, &folder.join(name));
            }
        }
        let (store, done) = Default::default();
        let mut outfitter = Outfitter { policy, scratch, cache, mounts, store, done };
        TOOLCHAINS.iter().try_for_each(|toolchain| outfitter.add(toolchain))?;
        Ok(outfitter.done)
    }

    /// Says what the user must run, because packages have gone into the sandbox's store alone.
    pub fn refills(&self) -> impl Iterator<Item = String> {
        let changed = self.records.iter().filter(|(file, time, _)| modified(file) != *time);
        changed.map(|(.., refill)| {
            format!(
                "Packages have been installed in the sandbox. To have them outside, run `{refill}`."
            )
        })
    }
}

impl Outfitter<'_> {
    fn add(&mut self, toolchain: &Toolchain) -> io::Result<()> {
        let program = toolchain.words.split(' ').next().unwrap_or_default();
        if !toolchain.shared.is_empty() && find_program(program.as_ref()).is_some() {
            toolchain.shared.iter().for_each(|place| self.mounts.share_found(&place.outside()));
        }
        if let Some(store) = &toolchain.store {
            self.mount_store(store)?;
        }
        if let Some(home) = &toolchain.home {
            self.mount_home(home)?;
        }
        for (name, value) in toolchain.variables {
            self.done.variables.insert((*name).into(), self.filled(value));
        }
        self.add_mirror_variables(toolchain);
        for file in toolchain.settings {
            self.add_settings(file, toolchain)?;
        }
        for (path, link) in toolchain.private_files {
            let path = expand_tilde(path.as_ref());
            if self.mounts.is_bound(&path) {
                self.link(link, path);
            } else if path.exists() {
                let source = Source::File(path);
                self.done.withheld.push(Withheld { source, words: toolchain.words });
            }
        }
        Ok(())
    }

    fn mount_store(&mut self, store: &Store) -> io::Result<()> {
        let recorded = [&self.policy.dir, &self.policy.reach].map(|it| store.recorded_in(it));
        if !store.refill.is_empty() {
            let file = self.policy.reach.join(store.record.0);
            self.done.records.push((file.clone(), modified(&file), store.refill));
        }
        let usual = expand_tilde(store.usual_path.as_ref());
        let mut places = recorded.into_iter().flatten().chain([usual]);
        let is_usable = |it: &PathBuf| self.mounts.is_untrusted(it) || self.mounts.is_vacant(it);
        self.store = places.find(is_usable).unwrap_or(Path::new(CACHE).join(store.name));
        if !self.mounts.is_untrusted(&self.store) {
            let source = self.cache.store(store.name);
            make_private_dir(&source)?;
            self.mounts.set(&self.store, Mount::Writable(source));
        }
        Ok(())
    }

    fn mount_home(&mut self, home: &ToolHome) -> io::Result<()> {
        let (outside, cached) = (home.place.outside(), Path::new(CACHE).join(home.name));
        let is_free = |name: &&str| self.mounts.is_vacant(&outside.join(name));
        if !outside.starts_with(user_home()) || !home.folders.iter().chain(home.locks).all(is_free)
        {
            self.store = cached;
            return Ok(());
        }
        for folder in home.folders {
            let source = self.cache.store(&format!("{}-{folder}", home.name));
            make_private_dir(&source)?;
            self.mounts.set(outside.join(folder), Mount::Writable(source));
        }
        for lock in home.locks {
            let shared = Path::new(CACHE).join(format!("{}{lock}", home.name));
            self.mounts.set(outside.join(lock), Mount::Link(shared));
        }
        self.store = outside;
        Ok(())
    }

    fn add_mirror_variables(&mut self, toolchain: &Toolchain) {
        let Policy { access, hidden_variables, .. } = self.policy;
        for (name, value) in std::env::vars_os() {
            let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
            let mut patterns = toolchain.mirror_variables.split_whitespace();
            if !patterns.any(|it| matches_name(it, name))
                || hidden_variables.iter().any(|it| it == name)
            {
                continue;
            }
            let mut sieve = Sieve::default();
            self.done.variables.extend(sieve.value(value).map(|value| (name.into(), value)));
            sieve.has_withheld_login &= !access.env.iter().any(|it| it == name);
            self.note(sieve, Source::Variable(name.into()), toolchain);
        }
    }

    fn add_settings(&mut self, file: &SettingsFile, toolchain: &Toolchain) -> io::Result<()> {
        let (source, place) = (file.place.outside(), expand_tilde(file.place.path.as_ref()));
        let (mut sieve, mut copy) = (Sieve::default(), self.filled(file.added));
        // A file that a run could have written has no say in what the next may reach.
        if source.is_file() && !self.mounts.is_untrusted(&source) {
            let text = read_text(&source, LONGEST_SETTINGS).ok();
            match text.and_then(|text| sieve.file(&text, file.format, file.keys).ok()) {
                Some(kept) => copy += &kept,
                None => sieve.has_withheld_login = true,
            }
        }
        let target = if self.mounts.is_bound(&source) {
            sieve.has_withheld_login = false;
            Some(source.clone())
        } else if copy.is_empty() {
            None
        } else {
            let name = format!("settings{}", file.place.path.replace(['~', '/'], "-"));
            fs::write(self.scratch.public().join(&name), copy)?;
            Some(Path::new(PUBLIC).join(name))
        };
        if let Some(target) = target {
            if !self.mounts.is_bound(&place) {
                self.mounts.set(&place, Mount::Link(target));
            }
            self.link(file.link, place);
        }
        self.note(sieve, Source::File(source), toolchain);
        Ok(())
    }

    fn note(&mut self, sieve: Sieve, source: Source, toolchain: &Toolchain) {
        sieve.paths.iter().for_each(|path| self.mounts.share_found(path));
        // Maven's own settings block plain HTTP with a mirror at this address.
        let urls = sieve.mirrors.into_iter().filter(|url| url.host_str() != Some("0.0.0.0"));
        self.done.mirrors.extend(urls.map(|url| Mirror { url, source: source.clone() }));
        if sieve.has_withheld_login {
            self.done.withheld.push(Withheld { source, words: toolchain.words });
        }
    }

    fn link(&mut self, link: &str, target: PathBuf) {
        if !link.is_empty() && target != self.filled(link) {
            self.done.links.push((self.filled(link).into(), target));
        }
    }

    fn filled(&self, value: &str) -> String {
        value
            .replace("{cache}", CACHE)
            .replace("{slot}", &self.cache.slot.to_string())
            .replace("{proxy}", "http://127.0.0.1:{port}")
            .replace("{port}", &PROXY_PORT.to_string())
            .replace("{store}", &self.store.to_string_lossy())
    }
}

impl Place {
    /// Returns where the user's own tools find the file.
    fn outside(&self) -> PathBuf {
        let named = |variable: &str| {
            let value = std::env::vars_os().find(|(name, _)| name.eq_ignore_ascii_case(variable));
            Some(PathBuf::from(value?.1)).filter(|path| path.is_absolute())
        };
        let moved = |(folder, variable): (&str, &str)| {
            let rest = self.path.strip_prefix(folder)?;
            Some(named(variable)?.join(rest))
        };
        named(self.variable)
            .or_else(|| MOVABLE_FOLDERS.into_iter().find_map(moved))
            .unwrap_or_else(|| expand_tilde(self.path.as_ref()))
    }
}

impl Store {
    /// Returns the store that the user's own install has used. An earlier run may have written the
    /// record, so only a folder that exists counts.
    fn recorded_in(&self, project: &Path) -> Option<PathBuf> {
        let (file, expression) = (project.join(self.record.0), self.record.1);
        let mut bytes = Vec::new();
        let file = File::open(Some(file).filter(|file| file.is_file())?).ok()?;
        file.take(LONGEST_RECORD).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        Some(without_dots(&project.join(&regex(expression).captures(&text)?[1])))
            .filter(|path| path.is_dir())
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().and_then(|it| it.modified()).ok()
}

/// A variable moves each of these folders with all that is in it.
const MOVABLE_FOLDERS: [(&str, &str); 4] = [
    ("~/.config/", "XDG_CONFIG_HOME"),
    ("~/.local/share/", "XDG_DATA_HOME"),
    ("~/.cargo/", "CARGO_HOME"),
    ("~/.gradle/", "GRADLE_USER_HOME"),
];
const LONGEST_SETTINGS: usize = 1 << 20;
const LONGEST_RECORD: u64 = 4 << 20;
