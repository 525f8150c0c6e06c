//! Finds the files that a command line plainly writes. This catches an agent that reaches for `sed
//! -i` when Edit is withheld. It cannot see what a script or a formatter does.

use std::mem::take;

/// This text stands for files that the command does not name.
const UNNAMED: &str = "the files of a patch or a commit";

pub fn written_files(line: &str) -> Vec<String> {
    let (mut written, mut folder) = (Vec::new(), String::new());
    for command in commands(line) {
        let words: Vec<&str> = command.words.iter().map(String::as_str).collect();
        if let ["cd", to] = words[..] {
            folder = within(&folder, to) + "/";
        }
        for path in command.outputs.iter().map(String::as_str).chain(written_by(&words)) {
            written.push(if path == UNNAMED { path.into() } else { within(&folder, path) });
        }
    }
    written
}

fn within(folder: &str, path: &str) -> String {
    String::from(if path.starts_with(['/', '$']) { "" } else { folder }) + path
}

fn written_by<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let mut operands = words.to_vec();
    operands.retain(|word| !word.starts_with('-') && !word.is_empty());
    let is_in_place = words.iter().any(|word| {
        ["-i", "-pi", "-Ei", "-ri", "--in-place"].iter().any(|flag| word.starts_with(flag))
    });
    // Each `-e` brings a script. With none, the first operand is the script.
    let scripts = words.iter().filter(|word| **word == "-e").count().max(1);
    let written = match &operands[..] {
        ["rm" | "mv" | "tee" | "touch" | "truncate", files @ ..]
        | ["git", "rm" | "mv" | "restore" | "checkout", files @ ..] => files,
        ["cp" | "ln" | "install", .., _] => &operands[operands.len() - 1..],
        ["sed" | "perl", rest @ ..] if is_in_place => rest.get(scripts..).unwrap_or_default(),
        ["patch", ..] | ["git", "apply" | "am" | "revert" | "cherry-pick", ..] => &[UNNAMED],
        _ => &[],
    };
    written.to_vec()
}

#[derive(Default)]
struct Command {
    words: Vec<String>,
    /// One of these words stands after each `>`.
    outputs: Vec<String>,
}

fn commands(line: &str) -> Vec<Command> {
    let (mut commands, mut command) = (Vec::new(), Command::default());
    let (mut word, mut quote) = (String::new(), None);
    // `operator` says what the next word is for, and `delimiter` is the word that ends a
    // here-document.
    let (mut operator, mut delimiter) = (String::new(), None);
    let mut rest = line.chars().chain(['\n']);
    while let Some(letter) = rest.next() {
        match letter {
            '\\' if quote != Some('\'') => word.extend(rest.next().filter(|next| *next != '\n')),
            _ if quote == Some(letter) => quote = None,
            _ if quote.is_some() => word.push(letter),
            '\'' | '"' => quote = Some(letter),
            // `2>&1` names no file.
            '&' if word.is_empty() && operator == ">" => operator.push(letter),
            ' ' | '\t' | '<' | '>' | ';' | '&' | '|' | '(' | ')' | '`' | '\n' => {
                let is_descriptor = letter == '>' && matches!(word.as_str(), "1" | "2");
                if is_descriptor {
                    word.clear();
                } else if !word.is_empty() {
                    match take(&mut operator).as_str() {
                        "" => command.words.push(take(&mut word)),
                        ">" | ">>" => command.outputs.push(take(&mut word)),
                        "<<" => delimiter = Some(take(&mut word)),
                        _ => word.clear(),
                    }
                }
                match letter {
                    ' ' | '\t' => {}
                    '<' | '>' => operator.push(letter),
                    _ => commands.push(take(&mut command)),
                }
                if let Some(delimiter) = delimiter.take_if(|_| letter == '\n') {
                    skip_document(&mut rest, &delimiter);
                }
            }
            _ => word.push(letter),
        }
    }
    commands
}

fn skip_document(rest: &mut impl Iterator<Item = char>, delimiter: &str) {
    let delimiter = delimiter.strip_prefix('-').unwrap_or(delimiter);
    let mut line = String::new();
    for letter in rest {
        match letter {
            '\n' if line == delimiter => return,
            '\n' => line.clear(),
            '\t' => {}
            _ => line.push(letter),
        }
    }
}
