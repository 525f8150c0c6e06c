//! The bug-fix pattern. Its watcher sends back, once, an agent that edited code and ran nothing.

use hermes_plugin_sdk::{
    About, Advice, Claim, Cue, Manifest, MemoryHit, Pattern, Plan, Recipe, Step, Task, ToolCall,
    Watcher, Words,
};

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
    Cue { weight: 0.7, phrases: "^fix|^debug|^repair|^bugfix|^hotfix|^troubleshoot" },
    Cue { weight: 0.55, phrases: "fix|fixing|bug|bugs|buggy|regressed|a regression|^regression" },
    Cue {
        weight: 0.55,
        phrases: "crash*|segfault*|segmentation fault|panics|panicked|traceback|stack trace|\
                  deadlock*|memory leak|race condition|hangs|freezes|infinite loop|overflow*|\
                  off by one|null pointer",
    },
    Cue {
        weight: 0.55,
        phrases: "fails|failing|failed|broken|breaks|flaky|throws|not working|stopped working|\
                  doesnt work|does not work|no longer|*error|*exception",
    },
    Cue {
        weight: 0.35,
        phrases: "wrong|incorrect*|unexpected*|failure*|fail|errors|stuck|undefined|invalid|\
                  corrupt*|missing|ignored|mismatch*",
    },
    Cue {
        weight: 0.35,
        phrases: "cannot|cant|could not|couldnt|unable|wont|doesnt|does not|isnt|is not|not",
    },
    Cue { weight: 0.25, phrases: "when|after|instead of|returns|test|tests|build|compil*" },
    Cue { weight: -0.5, phrases: "^add|^implement|^feature|^feat|^write|^explain|^rewrite" },
    Cue { weight: -0.5, phrases: "^research|^summarize|^summarise|^recap|^compare|^analyze" },
    Cue { weight: -0.5, phrases: "grammar|spelling|sentence|paragraph" },
];

impl About for BugFix {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for BugFix {
    fn classify(task: Task) -> Option<Claim> {
        Words::new(&task.text).claim(CUES)
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        Ok(RECIPE.plan(task, &past))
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
    let input: serde_json::Value = serde_json::from_str(&call.input).unwrap_or_default();
    let path = input["file_path"].as_str().unwrap_or_default();
    [".md", ".rst", ".adoc", ".txt"].iter().any(|ending| path.ends_with(ending))
        && !["CMakeLists.txt", "requirements.txt"].iter().any(|name| path.ends_with(name))
}
