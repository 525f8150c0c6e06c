//! This pattern recaps a meeting.

use hermes_plugin_sdk::{
    About, Claim, Cue, Manifest, MemoryHit, Pattern, Plan, Recipe, Task, Words,
};

pub struct MeetingCapture;

hermes_plugin_sdk::export_pattern!(MeetingCapture);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: &["Bash", "Read", "Edit", "Write", "Grep", "Glob"],
    max_cost_usd: 3.0,
    instructions: include_str!("prompt.md"),
};

const CUES: &[Cue] = &[
    Cue {
        weight: 0.6,
        phrases: &[
            "meeting notes", "meeting minutes", "minutes of", "the minutes", "review minutes",
            "minutes for", "minutes from", "action items", "^recap", "^transcribe", "voice memo",
            "the discussion", "their discussion*", "when discussing", "talking about",
        ],
    },
    Cue {
        weight: 0.45,
        phrases: &[
            "meeting", "meetings", "standup", "stand up", "retro", "retrospective", "all hands",
            "huddle", "the call", "our call", "this call", "discussion", "discussions", "discuss",
            "discussed", "presentation",
        ],
    },
    Cue { weight: 0.45, phrases: &["transcript*", "recording", "m4a", "mp3", "wav", "vtt", "srt"] },
    Cue {
        weight: 0.35,
        phrases: &[
            "recap", "summar*", "capture", "notes", "minutes", "takeaways", "what did", "why did",
            "what was", "what were", "write up",
        ],
    },
    Cue {
        weight: 0.3,
        phrases: &[
            "decision*", "decide*", "agree*", "disagree*", "said", "say", "talk about", "think of",
            "think about", "conclu*",
        ],
    },
    Cue { weight: 0.2, phrases: &["the team", "the group", "attendees", "participants"] },
    Cue {
        weight: -0.5,
        phrases: &[
            "schedule a", "schedule my", "scheduled", "reschedule", "upcoming", "calendar",
            "book a", "invite", "an agenda", "prepare for",
        ],
    },
    Cue {
        weight: -0.5,
        phrases: &[
            "^fix", "^debug", "^research", "^implement", "^add", "bug", "crash*", "market",
            "industry",
        ],
    },
];

impl About for MeetingCapture {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for MeetingCapture {
    fn classify(task: Task) -> Option<Claim> {
        Words::new(&task.text).claim(CUES)
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        Ok(RECIPE.plan(task, &past))
    }
}
