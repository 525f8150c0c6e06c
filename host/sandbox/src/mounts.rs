//! This module lays out the files that a sandboxed process sees, as bubblewrap's arguments. The
//! root starts empty.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::Policy;
use super::layout::{CACHE, HELPER, PUBLIC};

use super::scratch::{STAND_INS, Scratch};

#[derive(Clone, Debug)]
pub enum Mount {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    Link(PathBuf),
    /// The mount is an empty folder in memory.
    Temporary,
}

#[derive(Clone)]
pub struct Mounts {
    /// Mounts are keyed by their place inside. In this order, a folder comes before all that is in
    /// it.
    places: BTreeMap<PathBuf, Mount>,
    temp_bytes: u64,
    /// No toolchain may bring in the user's home or the host's. Both are real paths.
    user_home: Option<PathBuf>,
    host_home: Option<PathBuf>,
}

impl Mounts {
    /// Returns the mounts for programs and libraries.
    pub fn system(temp_mib: u64) -> Self {
        let temp_bytes = temp_mib.saturating_mul(1 << 20).min(i64::MAX as u64);
        let mut mounts =
            Self { places: BTreeMap::new(), temp_bytes, user_home: None, host_home: None };
        for path in SYSTEM.split_whitespace().map(Path::new) {
            match fs::read_link(path) {
                Ok(target) => mounts.set(path, Mount::Link(target)),
                Err(_) if path.exists() => mounts.set(path, Mount::ReadOnly(path.into())),
                Err(_) => {}
            }
        }
        mounts
    }

    pub fn with_helper(mut self, helper: &Path) -> Self {
        self.set(HELPER, Mount::ReadOnly(helper.into()));
        self
    }

    /// Adds those parts of `/etc` that programs need.
    fn add_settings(&mut self) {
        let versioned = fs::read_dir("/etc").into_iter().flatten().flatten().filter(|entry| {
            VERSIONED_SETTINGS.iter().any(|it| entry.file_name().to_string_lossy().starts_with(it))
        });
        let named = SETTINGS.split_whitespace().map(|name| Path::new("/etc").join(name));
        for path in named.chain(versioned.map(|entry| entry.path())) {
            match path.canonicalize() {
                // A link is cheaper than a mount.
                Ok(real) if real.starts_with("/usr") => self.set(path, Mount::Link(real)),
                Ok(real) => self.set(path, Mount::ReadOnly(real)),
                Err(_) => {}
            }
        }
    }

    /// Adds what the task may change, an empty home, and the project's caches.
    pub fn add_run(&mut self, scratch: &Scratch, home: &Path, cache: &Path, policy: &Policy) {
        self.user_home = Some(home.canonicalize().unwrap_or(home.into()));
        self.host_home = Some(policy.host_home.clone());
        self.add_settings();
        self.set("/tmp", Mount::Temporary);
        self.set("/dev/shm", Mount::Temporary);
        self.set("/var/tmp", Mount::Link("../tmp".into()));
        self.set(PUBLIC, Mount::ReadOnly(scratch.public()));
        for name in STAND_INS {
            self.set(Path::new("/etc").join(name), Mount::Link(Path::new(PUBLIC).join(name)));
        }
        self.set(home, Mount::Temporary);
        self.set(CACHE, Mount::Writable(cache.into()));
        self.set(&policy.reach, Mount::Writable(policy.reach.clone()));
    }

    pub fn set(&mut self, place: impl Into<PathBuf>, mount: Mount) {
        self.places.insert(place.into(), mount);
    }

    /// Makes a folder read-only, along with all mounts of what is in it.
    pub fn make_read_only(&mut self, folder: &Path) {
        for mount in self.places.values_mut() {
            if let Mount::Writable(source) = mount
                && source.starts_with(folder)
            {
                *mount = Mount::ReadOnly(source.clone());
            }
        }
    }

    /// Lets a path that the operator listed be read.
    pub fn share(&mut self, path: &Path) {
        self.share_as(path, Mount::ReadOnly);
    }

    pub fn share_writable(&mut self, path: &Path) {
        self.share_as(path, Mount::Writable);
    }

    /// Lets a path that the host came upon be read, unless that would show a home.
    pub fn share_found(&mut self, path: &Path) {
        if !self.is_bound(path) && path.canonicalize().is_ok_and(|real| !self.is_too_wide(&real)) {
            self.share(path);
        }
    }

    /// Says whether a real path holds a home, or is a place that all programs share.
    pub fn is_too_wide(&self, real: &Path) -> bool {
        self.user_home.iter().chain(&self.host_home).any(|home| home.starts_with(real))
            || ["/tmp", "/run", "/var", "/etc"].iter().any(|shared| real == Path::new(shared))
    }

    pub fn is_in_host_home(&self, path: &Path) -> bool {
        self.host_home.as_ref().is_some_and(|home| path.starts_with(home))
    }

    /// Says whether a sandboxed process could change what lies at this path.
    pub fn is_writable(&self, path: &Path) -> bool {
        !matches!(self.holder(path), Some(Mount::ReadOnly(_) | Mount::Link(_)))
    }

    /// Says whether the path is already there, as part of something from outside.
    pub fn is_bound(&self, path: &Path) -> bool {
        !matches!(self.holder(path), None | Some(Mount::Temporary))
    }

    /// Says whether a mount at this path would neither hide another nor lie in one from outside.
    pub fn is_vacant(&self, path: &Path) -> bool {
        !self.is_bound(path) && !self.places.keys().any(|place| place.starts_with(path))
    }

    /// Says whether the path lies in a folder from outside that a sandboxed process can write to.
    pub fn is_untrusted(&self, path: &Path) -> bool {
        path.ancestors().any(|it| matches!(self.places.get(it), Some(Mount::Writable(_))))
    }

    /// Mounts over a real path in a writable folder. The folders above it become mounts too:
    /// otherwise they could be renamed, and something else put in their place.
    pub fn cover(&mut self, path: &Path, mount: Mount) {
        for folder in path.ancestors().skip(1) {
            if self.places.contains_key(folder) {
                break;
            }
            if matches!(self.holder(folder), Some(Mount::Writable(_))) {
                self.set(folder, Mount::Writable(folder.into()));
            }
        }
        self.set(path, mount);
    }

    /// Makes a mount of each folder in memory that leads to something read-only. Otherwise a command
    /// could rename it, and put a program of its own where the agent looks for one.
    pub fn pin_read_only(&mut self) {
        let read_only = self.places.iter().filter(|(_, mount)| matches!(mount, Mount::ReadOnly(_)));
        let above = read_only.flat_map(|(place, _)| place.ancestors().skip(1));
        let loose = above.filter(|folder| matches!(self.holder(folder), Some(Mount::Temporary)));
        for folder in loose.map(PathBuf::from).collect::<Vec<_>>() {
            self.set(folder, Mount::Temporary);
        }
    }

    pub fn arguments(&self) -> Vec<OsString> {
        let mut all: Vec<OsString> = ISOLATION.split_whitespace().map(Into::into).collect();
        for (place, mount) in &self.places {
            match mount {
                Mount::ReadOnly(source) => all.extend(["--ro-bind".into(), source.into()]),
                Mount::Writable(source) => all.extend(["--bind".into(), source.into()]),
                Mount::Link(target) => all.extend(["--symlink".into(), target.into()]),
                Mount::Temporary => {
                    let size = self.temp_bytes.to_string();
                    all.extend(["--size".into(), size.into(), "--tmpfs".into()]);
                }
            }
            all.push(place.into());
        }
        // Both `/dev` and the root are in memory too, with no limit on their size.
        all.extend(["--remount-ro", "/dev", "--remount-ro", "/"].map(Into::into));
        all
    }

    fn holder(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|it| self.places.get(it))
    }

    /// Shares a file or folder at its real path, and under the name that it was given by.
    fn share_as(&mut self, path: &Path, mount: fn(PathBuf) -> Mount) {
        // An earlier run may have turned such a path into a link to anywhere.
        if self.is_untrusted(path) {
            return;
        }
        let Ok(real) = path.canonicalize() else { return };
        if self.is_in_host_home(&real) {
            return;
        }
        let is_plain = path.components().all(|part| part != Component::ParentDir);
        let alias = Some(path).filter(|path| is_plain && *path != real && !self.is_bound(path));
        for place in alias.into_iter().chain([&*real]) {
            let mount = mount(real.clone());
            let adds_nothing = matches!(mount, Mount::ReadOnly(_)) && self.is_bound(place);
            if adds_nothing || self.is_untrusted(place) || place.parent().is_none() {
                continue;
            }
            self.set(place, mount);
            if let Some(Ok(rest)) = self.host_home.as_ref().map(|home| home.strip_prefix(&real)) {
                self.set(place.join(rest), Mount::Temporary);
            }
        }
    }
}

/// Without `--cap-drop`, root would keep its capabilities.
const ISOLATION: &str = "--unshare-all --unshare-user --disable-userns --cap-drop ALL \
    --die-with-parent --new-session --as-pid-1 --hostname sandbox --proc /proc --dev /dev";

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /etc/ld.so.cache";

/// The rest of `/etc` holds keys and tokens, which a sandbox that root starts could read.
const SETTINGS: &str = "alternatives localtime os-release protocols services mime.types \
    fonts ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted pki/ca-trust \
    pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf crypto-policies";
const VERSIONED_SETTINGS: [&str; 2] = ["java", "php"];
