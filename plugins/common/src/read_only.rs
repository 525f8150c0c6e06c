//! This module serves the patterns that only read.

use hermes_plugin_sdk::{Advice, ToolCall};

pub const TOOLS: &[&str] = &[
    "Read",
    "Grep",
    "Glob",
    "Bash(git status:*)",
    "Bash(git diff:*)",
    "Bash(git log:*)",
    "Bash(git show:*)",
    "Bash(git blame:*)",
    "Bash(git merge-base:*)",
    "Bash(git rev-parse:*)",
    "Bash(git ls-files:*)",
    "Bash(git rev-list:*)",
    "Bash(git branch)",
    "Bash(git branch -a)",
    "Bash(git branch -r)",
    "Bash(git branch --show-current)",
    "Bash(cd:*)",
    "Bash(ls:*)",
    "Bash(head:*)",
    "Bash(tail:*)",
    "Bash(wc:*)",
    "Bash(echo:*)",
    "Bash(true)",
];

/// Withholds `git diff --output=FILE`, `git log > FILE` and the expansions that could spell them. A
/// scope sees only a command's first words, so it would let both write.
pub fn advise(call: &ToolCall) -> Advice {
    if call.tool != "Bash" || call.text("command").is_some_and(|line| only_reads(line.as_bytes())) {
        return Advice::Proceed;
    }
    let message = "This task is read-only. Run git with plain arguments: no `>`, `--output`, `$`, \
                   backticks or brace lists. To use one command's output, run it first.";
    Advice::Nudge(message.into())
}

fn only_reads(line: &[u8]) -> bool {
    let mut bare = disarm_single_quoted(line);
    bare.retain(|byte| !b"'\"\\\n".contains(byte));
    (0..bare.len()).all(|at| {
        let (before, rest) = bare.split_at(at);
        match rest[0] {
            b'$' | b'`' => false,
            // Such a brace is harmless, as in `@{upstream}` and `HEAD^{tree}`.
            b'{' => matches!(before, [.., b'@' | b'^']),
            b'>' => [&b">&1"[..], b">/dev/null"].iter().any(|harmless| {
                matches!(rest.strip_prefix(*harmless), Some([] | [b' ' | b';' | b'|' | b'&', ..]))
            }),
            _ => !rest.starts_with(b"--output"),
        }
    })
}

/// Between single quotes, as in `--format='%an <%ae>'`, the shell's marks are only text.
fn disarm_single_quoted(line: &[u8]) -> Vec<u8> {
    // A comment may hold a lone quote, which would hide what follows it.
    if line.contains(&b'#') {
        return line.to_vec();
    }
    let (mut quote, mut is_escaped) = (None, false);
    let disarm = |&byte: &u8| {
        match (quote, byte) {
            _ if is_escaped => is_escaped = false,
            (Some(b'\''), b'$' | b'`' | b'>' | b'{') => return b'_',
            (Some(open), _) if open == byte => quote = None,
            (None | Some(b'"'), b'\\') => is_escaped = true,
            (None, b'\'' | b'"') => quote = Some(byte),
            _ => {}
        }
        byte
    };
    line.iter().map(disarm).collect()
}
