//! This module works out which files the common programs change, going by their arguments.

use std::path::Path;

use super::budget::Budget;
use super::options::Options;
use super::paths::is_cache_name;
use super::shell::UNKNOWN;
use hermes_util::text::base_name;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// The file is made, or only its times or mode change.
    Touch,
    /// The file's content changes. A link to it is followed.
    Rewrite,
    /// Another file takes this file's name.
    Replace,
    /// The file or folder goes, with all that it holds.
    Remove,
}

/// Each path is as written, and may hold wildcards.
pub fn by_program(
    program: &str,
    arguments: &[String],
    cwd: &Path,
    budget: &Budget,
) -> Vec<(Change, String)> {
    let parse = |valued| Options::parse(arguments, valued);
    match program {
        "rm" | "unlink" | "rimraf" | "trash" | "trash-put" => {
            all(Change::Remove, parse("").operands)
        }
        "tee" | "sponge" => all(Change::Rewrite, parse("").operands),
        "shred" | "truncate" => all(Change::Rewrite, parse("-n -s -r --size").operands),
        "touch" => all(Change::Touch, parse("-d -r -t").operands),
        "chmod" | "chown" | "chgrp" => {
            let options = parse("");
            let change =
                if options.has("-R --recursive") { Change::Rewrite } else { Change::Touch };
            all(change, options.operands)
        }
        "dd" => all(Change::Rewrite, arguments.iter().filter_map(|it| it.strip_prefix("of="))),
        "cp" | "mv" | "ln" => transfer(program, &parse("-t -S --target-directory"), cwd, budget),
        "install" => transfer(program, &parse("-t -m -o -g --target-directory"), cwd, budget),
        "rsync" => transfer(program, &parse("-e -f --exclude --include --filter"), cwd, budget),
        "sed" | "perl" | "ruby" => {
            let scripts = if program == "sed" { "-e -f --expression --file" } else { "-e -E" };
            let options = Options::parse(arguments, &format!("{scripts} -M -I"));
            if !options.has("-i --in-place") {
                return Vec::new();
            }
            let files = options.operands.iter().copied().filter(|word| !word.is_empty());
            all(Change::Rewrite, files.skip(usize::from(!options.has(scripts))))
        }
        "gzip" | "bzip2" | "xz" | "gunzip" | "bunzip2" | "unxz" => match parse("-S") {
            options if options.has("-c -k -l -t --stdout --keep --list --test") => Vec::new(),
            options => all(Change::Replace, options.operands),
        },
        "tar" => {
            let options = parse("-C -f --directory --file");
            let is_old_style = arguments.first().is_some_and(|it| it.starts_with('x'));
            let keeps = options.has("-k -O --keep-old-files --skip-old-files --to-stdout");
            match (is_old_style || options.has("-x --extract")) && !keeps {
                true => anything_in(options.value("-C --directory")),
                false => Vec::new(),
            }
        }
        "unzip" if parse("-d").has("-o") => anything_in(parse("-d").value("-d")),
        "curl" | "sort" => all(Change::Rewrite, parse("-o --output").values("-o --output")),
        "wget" => {
            let names = "-O --output-document";
            all(Change::Rewrite, parse(names).values(names))
        }
        "patch" => match parse("-p -i -d -o --input --directory") {
            options if options.has("--dry-run") => Vec::new(),
            options => match (options.value("-o"), options.operands.first()) {
                (Some(file), _) | (None, Some(&file)) => all(Change::Rewrite, [file]),
                (None, None) => all(Change::Rewrite, options.value("-d --directory")),
            },
        },
        _ => Vec::new(),
    }
}

fn all<'a>(change: Change, paths: impl IntoIterator<Item = &'a str>) -> Vec<(Change, String)> {
    paths.into_iter().map(|path| (change, path.into())).collect()
}

/// An archive may hold any name.
fn anything_in(folder: Option<&str>) -> Vec<(Change, String)> {
    vec![(Change::Replace, format!("{}/{UNKNOWN}", folder.unwrap_or(".")))]
}

/// Copying into a folder changes only the entries that have the sources' names.
fn transfer(
    program: &str,
    options: &Options,
    cwd: &Path,
    budget: &Budget,
) -> Vec<(Change, String)> {
    let is_rsync = program == "rsync";
    let folder = options.value("-t --target-directory");
    let (sources, destination) = match (folder, options.operands.split_last()) {
        _ if is_rsync && options.has("-n --dry-run") => return Vec::new(),
        _ if program == "install" && options.has("-d") => {
            return all(Change::Touch, options.operands.iter().copied());
        }
        (Some(folder), _) => (&options.operands[..], folder),
        (None, Some((last, sources))) if !sources.is_empty() => (sources, *last),
        _ => return Vec::new(),
    };
    let mut changes = all(Change::Touch, [destination]);
    if program == "mv" || options.has("--remove-source-files") {
        changes.extend(all(Change::Remove, sources.iter().copied()));
    }
    let change = match program {
        "ln" if !options.has("-f --force") => Change::Touch,
        "cp" | "mv" if options.has("-n --no-clobber") => Change::Touch,
        "cp" => Change::Rewrite,
        _ => Change::Replace,
    };
    let is_file = options.has("-T --no-target-directory")
        || (program == "ln" && options.has("-n --no-dereference"))
        || !cwd.join(destination).is_dir();
    if is_file {
        changes.push((change, destination.into()));
        return changes;
    }
    let deletes = options.has("--delete --delete-after --delete-before --delete-excluded");
    for source in sources.iter().take_while(|_| budget.has_time()) {
        let is_contents = base_name(source) == "." || (is_rsync && source.ends_with('/'));
        let listed = match is_contents {
            true if deletes => vec![UNKNOWN.into()],
            true => names_in(&cwd.join(source)),
            false => names_matching(&cwd.join(source)),
        };
        let paths = listed.iter().map(|name| format!("{destination}/{name}"));
        changes.extend(paths.take_while(|it| budget.take_text(it.len())).map(|it| (change, it)));
    }
    changes
}

/// Returns the names for the last part of a path. A bare `*` is narrowed down, since it would match
/// everything in the target.
fn names_matching(path: &Path) -> Vec<String> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if name == "*" => names_in(folder),
        (_, Some(name)) => vec![name.to_string_lossy().into_owned()],
        _ => vec![UNKNOWN.into()],
    }
}

/// Returns the names in a folder. If the folder is not there yet or holds very many, the result
/// stands for any name.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MOST_NAMES);
    let names: Vec<String> = entries.map(|it| it.file_name().to_string_lossy().into()).collect();
    if (1..MOST_NAMES).contains(&names.len()) { names } else { vec![UNKNOWN.into()] }
}

/// Returns patterns for what `find` would print.
pub fn found_by(arguments: &[String], cwd: &Path) -> Vec<String> {
    let words = arguments.iter().map(String::as_str);
    let words = words.skip_while(|word| ["-H", "-L", "-P"].contains(word));
    let mut roots: Vec<&str> = words.take_while(|it| !it.starts_with(['-', '(', '!'])).collect();
    if roots.is_empty() {
        roots.push(".");
    }
    let has_others = arguments.iter().any(|it| ["-o", "-or", "!", "-not"].contains(&it.as_str()));
    let name = arguments.windows(2).find(|pair| pair[0] == "-name" && !has_others);
    let name = name.map(|pair| pair[1].as_str()).filter(|name| name.len() < 256);
    let pattern = |root: &str| match name {
        _ if cwd.join(root).is_file() => root.into(),
        Some(name) if is_cache_name(name) || root.trim_end_matches('/') == "/tmp" => {
            format!("{root}/{name}")
        }
        _ => format!("{root}/{UNKNOWN}"),
    };
    roots.into_iter().map(pattern).collect()
}

const MOST_NAMES: usize = 100;
