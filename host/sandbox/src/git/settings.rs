//! This module picks the git settings that a stand-in gets. They say how to treat files and who
//! commits, but hold no credential.

use std::path::{Path, PathBuf};

use super::run::records;
use crate::layout::CRYPT;
use hermes_git::{CryptKey, Git, config_entry};
use hermes_util::files::expand_tilde;
use hermes_util::url::without_login;

#[derive(Default)]
pub struct Settings {
    /// This text becomes the stand-in's config file.
    pub text: String,
    /// This is the user's own list of files to ignore.
    pub ignore_file: Option<PathBuf>,
    /// The user's git takes its hooks from this folder, if not from the usual one.
    pub hooks: Option<PathBuf>,
    /// The user's git reads these files too. Some may lie in the work tree.
    pub included: Vec<PathBuf>,
}

pub const QUERY: [&str; 5] = ["config", "--list", "-z", "--show-scope", "--show-origin"];

impl Settings {
    /// `listed` is what git printed for [`QUERY`], in the work tree `top`.
    pub fn read(listed: &[u8], top: &Path) -> Self {
        let config_home = std::env::var_os("XDG_CONFIG_HOME")
            .map_or_else(|| expand_tilde("~/.config".as_ref()), PathBuf::from);
        let mut settings =
            Self { ignore_file: Some(config_home.join("git/ignore")), ..Self::default() };
        let mut records = records(listed);
        while let (Some(scope), Some(origin), Some(setting)) =
            (records.next(), records.next(), records.next())
        {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            // What the host itself has set on the command line comes from no file.
            let Some(origin) = origin.strip_prefix("file:").map(|file| top.join(file)) else {
                continue;
            };
            match key {
                "core.excludesfile" if scope == "global" => {
                    settings.ignore_file = Some(expand_tilde(value.as_ref()))
                }
                "core.hookspath" => settings.hooks = Some(top.join(expand_tilde(value.as_ref()))),
                _ if key.starts_with("include") && key.ends_with(".path") => {
                    settings
                        .included
                        .push(origin.with_file_name("").join(expand_tilde(value.as_ref())));
                }
                _ => {}
            }
            settings.add(key, value);
        }
        settings.text += FIXED;
        settings
    }

    /// Sends the files of a git-crypt key through the host, which knows the key by this number.
    pub fn add_crypt_key(&mut self, key: &CryptKey, number: usize) {
        let filter = &key.filter;
        for direction in ["clean", "smudge"] {
            let command = format!("{CRYPT} {number}/{direction}");
            self.text += &config_entry(&format!("filter.{filter}.{direction}"), &command);
        }
        // Git has sent a file through the filter before it asks for its text.
        self.text += &config_entry(&format!("diff.{filter}.textconv"), "cat");
    }

    fn add(&mut self, key: &str, value: &str) {
        let (section, name) = (key.split('.').next(), key.rsplit('.').next());
        let is_wanted = |wanted: &str| match wanted.split_once('.') {
            Some(wanted) => Some(wanted) == section.zip(name),
            None => Some(wanted) == section,
        };
        if WANTED.split_whitespace().any(is_wanted) {
            self.text += &config_entry(key, &without_login(value));
        }
    }
}

/// Returns what a repository keeps of a config file that a run has written: its formats, and the
/// remotes on the web from which a build tool updates it.
pub fn harmless_part_of(file: &Path) -> String {
    let keys = r"^(extensions\.(objectformat|refstorage)|remote\..*\.(url|fetch))$";
    let query =
        ["config", "-z", "--no-includes", "--file", &file.to_string_lossy(), "--get-regexp", keys];
    let listed =
        Git::new("/".as_ref()).with("GIT_DIR", "/dev/null").run(&query).unwrap_or_default();
    let mut text = String::from("[core]\n\trepositoryformatversion = 1\n\tbare = false\n");
    for (key, value) in records(&listed).filter_map(|record| record.split_once('\n')) {
        if !key.ends_with(".url") || value.starts_with("https://") {
            text += &config_entry(key, value);
        }
    }
    text
}

/// The list names whole sections and single keys. A filter is kept so that a commit fails where the
/// filter cannot run, rather than store in the clear what the filter would have encrypted.
const WANTED: &str = "user.name user.email author committer filter diff merge rebase apply pull \
    init.defaultbranch branch.merge remote.url remote.fetch submodule.active submodule.url \
    extensions.objectformat core.filemode core.symlinks core.ignorecase core.autocrlf core.eol \
    core.safecrlf core.whitespace core.quotepath core.hookspath core.sparsecheckout \
    core.sparsecheckoutcone index.sparse remote.promisor remote.partialclonefilter \
    extensions.partialclone core.commentchar commit.cleanup i18n";

const FIXED: &str = "[core]\n\trepositoryformatversion = 1\n\tbare = false\n\tlogallrefupdates = true\n\
    [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n[branch]\n\tautosetupmerge = false\n";
