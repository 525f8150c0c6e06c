//! Ignored files often hold secrets, and only some of them are in a snapshot.

use super::repository::Repository;
use crate::Verdict;
use crate::options::Options;
use crate::shell::UNKNOWN;
use hermes_util::text::one_line;

/// Judges `git add --force` and `git update-index --add`.
pub fn force_add(repository: &Repository, options: &Options) -> Verdict {
    let paths = &options.operands[..];
    let unsure = Verdict::confirm("it adds files by force, and the gate cannot tell which");
    if options.has("--pathspec-from-file --stdin") || paths.iter().any(|it| it.contains(UNKNOWN)) {
        return unsure;
    }
    let list = ["ls-files", "--others", "--ignored", "--exclude-standard", "--"];
    let pathspecs = if paths.is_empty() { &[":/"] } else { paths };
    let Some(existing) = repository.ask(&[&list[..], pathspecs].concat()) else { return unsure };
    // An earlier command may make the file.
    let by_name = repository.ask(&[&["check-ignore", "--"][..], paths].concat());
    match existing.lines().chain(by_name.as_deref().unwrap_or_default().lines()).next() {
        Some(file) => Verdict::confirm(format!(
            "it adds the ignored file {}, which may hold secrets",
            one_line(file, 200)
        )),
        None => Verdict::AUTO,
    }
}

pub fn deletion() -> Verdict {
    Verdict::confirm("it deletes ignored files, and a snapshot holds only some of those")
}
