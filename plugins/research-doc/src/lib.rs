//! This pattern does research. Its watcher keeps the agent away from sites that have refused a
//! fetch.

use hermes_plugin_sdk::{
    About, Advice, Claim, Cue, Manifest, MemoryHit, Pattern, Plan, Recipe, Step, Task, ToolCall,
    Watcher, Words,
};

pub struct ResearchDoc;

hermes_plugin_sdk::export_pattern!(ResearchDoc);
hermes_plugin_sdk::export_watcher!(ResearchDoc);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: &["Bash", "Read", "Edit", "Write", "Grep", "Glob", "WebFetch", "WebSearch"],
    max_cost_usd: 5.0,
    instructions: include_str!("prompt.md"),
};

const CUES: &[Cue] = &[
    Cue {
        weight: 0.75,
        phrases: &[
            "^research*", "^survey", "^investigate how", "^look into", "^analyze", "^analyse",
            "^evaluate", "^assess", "^examine",
        ],
    },
    Cue {
        weight: 0.55,
        phrases: &[
            "research", "literature", "state of the art", "prior art", "deep dive", "white paper",
            "pros and cons", "trade offs", "tradeoffs", "due diligence", "feasibility", "a paper",
            "review of", "case studies",
        ],
    },
    Cue {
        weight: 0.35,
        phrases: &[
            "investigat*", "look into", "find out", "compar*", "evaluat*", "assess*", "analyz*",
            "analys*", "examin*", "explor*", "elaborate", "differences", "differ", "similarities",
            "advantages", "limitations", "evidence",
        ],
    },
    Cue {
        weight: 0.28,
        phrases: &[
            "report", "overview", "paper", "papers", "study", "studies", "sources", "cite",
            "brief", "detailed", "insights", "theor*",
        ],
    },
    Cue {
        weight: 0.28,
        phrases: &[
            "market", "markets", "industr*", "sector*", "landscape", "trend*", "strateg*",
            "competit*", "invest*", "companies", "econom*", "financial", "regulat*", "policy",
            "policies", "global", "alternatives", "libraries", "framework*", "vendors", "versus",
            "vs",
        ],
    },
    Cue {
        weight: 0.28,
        phrases: &[
            "impact*", "implications", "consequences", "challenges", "advance*", "latest",
            "recent*", "future", "in depth", "comprehensive", "best practices", "influenc*",
            "evol*", "emerging", "potential", "effective*", "role", "roles",
        ],
    },
    Cue {
        weight: 0.22,
        phrases: &[
            "technolog*", "technical", "technique*", "approach*", "method*", "models",
            "algorithm*", "mechanism*", "architectur*", "systems", "scientific", "clinical",
            "factors", "development",
        ],
    },
    // An open question at some length wants a document, not a line.
    Cue { weight: 0.2, phrases: &["#long"] },
    Cue {
        weight: 0.25,
        phrases: &[
            "how do", "how does", "how can", "how should", "how might", "how has", "how have",
            "how is", "how are", "how to", "what are", "why do", "to what extent",
        ],
    },
    Cue {
        weight: -0.5,
        phrases: &[
            "^fix", "^debug", "^implement", "^add", "^recap", "^extract", "^rewrite", "^translate",
            "^classify", "meeting", "meetings", "transcript", "codebase", "this repo", "the repo",
            "this code", "the code", "this branch", "failed", "failing",
        ],
    },
    Cue {
        weight: -0.4,
        phrases: &[
            "the given", "you are given", "the following sentence", "directory", "the discussion",
            "discussing", "do i", "can i",
        ],
    },
];

impl About for ResearchDoc {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for ResearchDoc {
    fn classify(task: Task) -> Option<Claim> {
        Words::new(&task.text).claim(CUES)
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        Ok(RECIPE.plan(task, &past))
    }
}

/// The watcher's notes list the sites that refused, one on each line.
impl Watcher for ResearchDoc {
    fn before_call(_: Task, call: ToolCall, steps: Vec<Step>, notes: String) -> (Advice, String) {
        let refusing = refusing_sites(&steps, &notes);
        let advice = match site(&call) {
            Some(site) if refusing.contains(&site) => Advice::Nudge(format!(
                "{site} has already refused a fetch, so this one was withheld. Use WebSearch to \
                 find the same facts on another site, and mark this source UNREAD."
            )),
            _ => Advice::Proceed,
        };
        (advice, refusing.join("\n"))
    }

    fn before_finish(_: Task, _: String, steps: Vec<Step>, notes: String) -> (Advice, String) {
        (Advice::Proceed, refusing_sites(&steps, &notes).join("\n"))
    }
}

fn refusing_sites(steps: &[Step], notes: &str) -> Vec<String> {
    let mut sites: Vec<String> = notes.lines().map(String::from).collect();
    for site in steps.iter().filter(|step| was_refused(step)).filter_map(|step| site(&step.call)) {
        if !sites.contains(&site) {
            sites.push(site);
        }
    }
    sites.split_off(sites.len().saturating_sub(MOST_SITES))
}

/// A missing page (404) or a passing fault (500) says nothing about the rest of the site.
fn was_refused(step: &Step) -> bool {
    // The agent reports some HTTP errors as a successful call whose text opens with the status.
    let reports_status = step.output.starts_with("The server returned HTTP");
    let first_line = step.output.lines().next().unwrap_or_default().to_lowercase();
    let mut words = first_line.split([' ', ':', ',', '.', '(', ')']);
    (step.failed || reports_status)
        && (words.any(|word| REFUSALS.contains(&word))
            || first_line.contains("unable to fetch from"))
}

fn site(call: &ToolCall) -> Option<String> {
    if call.tool != "WebFetch" {
        return None;
    }
    let url = call.text("url")?.to_lowercase();
    let authority =
        url.split_once("://").map_or(&*url, |parts| parts.1).split(['/', '?', '#']).next()?;
    let host = authority.rsplit('@').next()?;
    let host = MIRRORS.iter().find_map(|prefix| host.strip_prefix(prefix)).unwrap_or(host);
    (host.len() <= LONGEST_HOST && !host.contains('\n')).then(|| host.into())
}

const REFUSALS: &[&str] = &["401", "403", "429", "451", "forbidden", "blocked", "unauthorized"];
/// These prefixes lead to one and the same site.
const MIRRORS: &[&str] = &["www.", "old.", "m."];
// Together these keep the notes within the host's 64 KiB.
const MOST_SITES: usize = 200;
const LONGEST_HOST: usize = 260;
