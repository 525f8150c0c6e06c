//! This module picks the git settings that a stand-in gets. They say how to treat files and who
//! commits, but hold no credential.

use std::path::{Path, PathBuf};

use super::run::records;
use hermes_util::files::expand_tilde;
use hermes_util::url::without_login;

#[derive(Default)]
pub struct Settings {
    /// This text becomes the stand-in's config file.
    pub text: String,
    /// This is the user's own list of files to ignore.
    pub ignore_file: Option<PathBuf>,
    /// These files and folders tell the user's git what to run. Some may lie in the work tree.
    pub sensitive: Vec<PathBuf>,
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
        while let (Some(scope), Some(origin), Some(entry)) =
            (records.next(), records.next(), records.next())
        {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            // What the host itself has set on the command line comes from no file.
            let Some(origin) = origin.strip_prefix("file:").map(|file| top.join(file)) else {
                continue;
            };
            match key {
                "core.excludesfile" if scope == "global" => {
                    settings.ignore_file = Some(expand_tilde(value.as_ref()))
                }
                "core.hookspath" => {
                    let hooks = top.join(expand_tilde(value.as_ref()));
                    // Husky's `_` only calls the scripts in the folder above.
                    let scripts = hooks.parent().filter(|_| hooks.ends_with("_"));
                    settings.sensitive.push(scripts.unwrap_or(&hooks).into());
                }
                _ if key.starts_with("include") && key.ends_with(".path") => {
                    settings
                        .sensitive
                        .push(origin.with_file_name("").join(expand_tilde(value.as_ref())));
                }
                _ => {}
            }
            settings.add(key, value);
        }
        settings.text += FIXED;
        settings
    }

    fn add(&mut self, key: &str, value: &str) {
        let Some((section, rest)) = key.split_once('.') else { return };
        let (subsection, name) =
            rest.rsplit_once('.').map_or((None, rest), |(sub, name)| (Some(sub), name));
        let is_wanted = WANTED.split_whitespace().any(|wanted| {
            wanted.split_once('.').map_or(wanted == section, |wanted| wanted == (section, name))
        });
        if !is_wanted {
            return;
        }
        let subsection = subsection.map(|name| format!(" {}", quoted(name))).unwrap_or_default();
        self.text +=
            &format!("[{section}{subsection}]\n\t{name} = {}\n", quoted(&without_login(value)));
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// The list names whole sections and single keys. A filter is kept so that a commit fails where the
/// filter cannot run, rather than store in the clear what the filter would have encrypted.
const WANTED: &str = "user.name user.email author committer filter diff merge rebase apply pull \
    init.defaultbranch branch.merge remote.url remote.fetch submodule.active submodule.url \
    extensions.objectformat core.filemode core.symlinks core.ignorecase core.autocrlf core.eol \
    core.safecrlf core.whitespace core.quotepath core.hookspath core.sparsecheckout \
    core.sparsecheckoutcone index.sparse";

const FIXED: &str = "[core]\n\trepositoryformatversion = 1\n\tbare = false\n\tlogallrefupdates = true\n\
    [gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n[branch]\n\tautosetupmerge = false\n";
