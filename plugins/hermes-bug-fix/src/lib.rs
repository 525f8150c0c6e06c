//! This pattern fixes bugs. Its watcher sends back, once, an agent that edited code and ran
//! nothing.

use hermes_plugin_sdk::{
    About, Advice, Claim, Cue, Manifest, MemoryHit, Pattern, Plan, Recipe, Step, Task, ToolCall,
    Watcher, Words,
};
use pattern_common::{Phrases, Request};

pub struct BugFix;

hermes_plugin_sdk::export_pattern!(BugFix);
hermes_plugin_sdk::export_watcher!(BugFix);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: &["Bash", "Read", "Edit", "Write", "Grep", "Glob"],
    max_cost_usd: 2.0,
    instructions: include_str!("prompt.md"),
};

const CUES: &[Cue] = &[
    Cue {
        weight: 0.8,
        phrases: &["^fix", "^debug", "^repair", "^bugfix", "^hotfix", "^troubleshoot", "^bug"],
    },
    Cue {
        weight: 0.55,
        phrases: &["fix", "fixing", "bug", "bugs", "buggy", "regressed", "regression"],
    },
    Cue {
        weight: 0.6,
        phrases: &[
            "crash*", "segfault*", "segmentation fault", "sigsegv", "panics", "panicked",
            "traceback", "stack trace", "deadlock*", "leak", "leaks", "leaking", "race", "hangs",
            "hang", "freezes", "freeze", "infinite loop", "overflow*", "off by one",
            "null pointer", "assertion", "out of bounds", "use after free", "timed out",
        ],
    },
    Cue {
        weight: 0.55,
        phrases: &[
            "fails", "failing", "failed", "failure", "failures", "fail", "broken", "breaks",
            "broke", "flaky", "intermittent*", "throws", "not working", "stopped working",
            "no longer", "*error", "*exception", "errors",
        ],
    },
    Cue {
        weight: 0.52,
        phrases: &[
            "wrong", "wrongly", "incorrect*", "unexpected*", "stuck", "undefined", "invalid",
            "corrupt*", "ignored", "ignores", "mismatch*", "inconsistent*", "disappear*",
            "flicker*", "misaligned", "unresponsive", "garbled", "cut off", "malformed", "glitch*",
            "misleading", "inaccessible", "erroneous*", "spurious*",
        ],
    },
    Cue {
        weight: 0.55,
        phrases: &[
            "ci is red", "ci red", "build is red", "main is red", "tests are red", "went red",
            "gone red", "a 500", "500s", "a 502", "a 404", "404s", "a 403", "a 401",
            "nothing happens", "does nothing", "used to work", "should return", "but got",
            "but it returns", "times out", "timing out", "blows up", "exit code", "root cause",
            "diagnose", "build break", "figure out why",
        ],
    },
    // With the name of a function, these tell of a wrong value.
    Cue { weight: 0.15, phrases: &["gives", "returns", "yields", "prints", "outputs", "produces"] },
    // A report says what does not happen.
    Cue {
        weight: 0.52,
        phrases: &[
            "cannot", "cant", "can not", "could not", "couldnt", "unable", "wont", "will not",
            "doesnt", "does not", "didnt", "did not", "isnt", "is not", "arent", "are not",
            "not being", "not shown", "not showing", "not found", "not updated", "not visible",
        ],
    },
    Cue {
        weight: 0.38,
        phrases: &[
            "not", "dont", "never", "missing", "lost", "empty", "blank", "twice", "duplicate*",
            "slow", "issue", "problem", "warning*",
        ],
    },
    Cue {
        weight: 0.25,
        phrases: &[
            "when", "after", "while", "instead of", "returns", "gives", "causes", "shows", "only",
            "still", "always", "sometimes", "yields", "prints", "outputs", "produces",
        ],
    },
    Cue {
        weight: 0.25,
        phrases: &["#code", "test", "tests", "build", "compil*", "ci", "linux", "windows", "macos"],
    },
    Cue {
        weight: -0.5,
        phrases: &[
            "^add", "^implement", "^feature", "^feat", "^write", "^explain", "^rewrite", "^allow",
            "^support", "^expose", "^provide", "^proposal", "^create", "^make", "^give", "^tell",
            "^list", "^find", "^search", "^print", "^remove", "^delete", "^given",
            "feature request", "option to", "ability to", "support for", "to provide", "would be",
        ],
    },
    Cue {
        weight: -0.5,
        phrases: &[
            "^research", "^summarize", "^summarise", "^recap", "^compare", "^analyze", "^what",
            "^how", "^who", "^where",
        ],
    },
    Cue {
        weight: -0.5,
        phrases: &[
            "grammar", "spelling", "sentence", "paragraph", "you are", "youre", "your", "a place",
            "my card", "meeting", "merge conflict*", "the conflicts",
        ],
    },
];

/// No test can show that such a thing has been fixed, unless it causes one of the faults.
const WORDING: Phrases = "typo*, spelling, misspel*, grammar, wording, broken link*, dead link*, \
    fix the readme, fix readme, fix the docs, fix docs, fix the documentation, fix documentation";
const FAULTS: Phrases = "bug, crash*, fail*, *error, *exception, breaks, wrong";

impl About for BugFix {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for BugFix {
    fn classify(task: Task) -> Option<Claim> {
        // "My car won't start" is no bug. Only a doubtful claim pays for the closer reading.
        let claim = Words::new(&task.text).claim(CUES)?;
        (claim.confidence >= 0.8 || !Request::is_about_life(&task.text)).then_some(claim)
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        let request = Request::read(&task.text);
        let is_about_wording = request.says(WORDING) && !request.says(FAULTS);
        let plan = RECIPE.plan(task, &past).expecting_changes();
        Ok(if is_about_wording { plan } else { plan.expecting_proof() })
    }
}

// The watcher's notes are one of these, or empty.
const UNCHECKED: &str = "unchecked";
const SENT_BACK: &str = "sent-back";

impl Watcher for BugFix {
    fn before_call(_: Task, _: ToolCall, steps: Vec<Step>, notes: String) -> (Advice, String) {
        (Advice::Proceed, follow(&steps, &notes).into())
    }

    fn before_finish(_: Task, _: String, steps: Vec<Step>, notes: String) -> (Advice, String) {
        match follow(&steps, &notes) {
            UNCHECKED => {
                let message = "You edited code and ran nothing afterwards. Run the reproduction or \
                               the nearest tests now, then report what they showed.";
                (Advice::Nudge(message.into()), SENT_BACK.into())
            }
            state => (Advice::Proceed, state.into()),
        }
    }
}

fn follow<'a>(steps: &[Step], notes: &'a str) -> &'a str {
    steps.iter().fold(notes, |state, step| match step.call.tool.as_str() {
        _ if state == SENT_BACK => state,
        "Bash" => "",
        "Edit" | "Write" if !step.failed && !edits_prose(&step.call) => UNCHECKED,
        _ => state,
    })
}

fn edits_prose(call: &ToolCall) -> bool {
    let path = call.text("file_path").unwrap_or_default();
    [".md", ".rst", ".adoc", ".txt"].iter().any(|ending| path.ends_with(ending))
        && !["CMakeLists.txt", "requirements.txt"].iter().any(|name| path.ends_with(name))
}
