//! For patterns that only look.

use hermes_plugin_sdk::{Advice, ToolCall};

pub const TOOLS: &[&str] = &[
    "Read", "Grep", "Glob", "Bash(git status:*)", "Bash(git diff:*)", "Bash(git log:*)",
    "Bash(git show:*)", "Bash(git blame:*)", "Bash(git merge-base:*)", "Bash(git rev-parse:*)",
    "Bash(git ls-files:*)",
];

/// A scope sees only a command's first words, and `git diff --output=FILE` or `git log > FILE`
/// writes all the same. This withholds both, and the expansions that could spell them.
pub fn advise(call: &ToolCall) -> Advice {
    if call.tool != "Bash" || call.text("command").is_some_and(|line| only_reads(line.as_bytes())) {
        return Advice::Proceed;
    }
    let message = "This task is read-only. Run git with plain arguments: no `>`, `--output`, `$`, \
                   backticks or brace lists. To use one command's output, run it first.";
    Advice::Nudge(message.into())
}

fn only_reads(line: &[u8]) -> bool {
    let mut bare = line.to_vec();
    bare.retain(|byte| !b"'\"\\\n".contains(byte));
    (0..bare.len()).all(|at| {
        let (before, rest) = bare.split_at(at);
        match rest[0] {
            b'$' | b'`' => false,
            // As in `@{upstream}` and `HEAD^{tree}`.
            b'{' => matches!(before, [.., b'@' | b'^']),
            b'>' => [&b">&1"[..], b">/dev/null"].iter().any(|harmless| {
                matches!(rest.strip_prefix(*harmless), Some([] | [b' ' | b';' | b'|' | b'&', ..]))
            }),
            _ => !rest.starts_with(b"--output"),
        }
    })
}
