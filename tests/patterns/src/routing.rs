use hermes_plugin_sdk::{Claim, Pattern, Task};

type Classify = fn(Task) -> Option<Claim>;

/// The patterns are in the order of their names, which is how the host breaks a tie.
const PATTERNS: &[(&str, Classify)] = &[
    ("code-change", crate::code_change::CodeChange::classify),
    ("code-question", crate::code_question::CodeQuestion::classify),
    ("code-review", crate::code_review::CodeReview::classify),
    ("dependency-upgrade", crate::dependency_upgrade::DependencyUpgrade::classify),
    ("hermes-bug-fix", crate::hermes_bug_fix::BugFix::classify),
    ("meeting-capture", crate::meeting_capture::MeetingCapture::classify),
    ("research-doc", crate::research_doc::ResearchDoc::classify),
    ("reviewed-change", crate::reviewed_change::ReviewedChange::classify),
    ("write-tests", crate::write_tests::WriteTests::classify),
];

fn route(text: &str) -> &'static str {
    let mut best = ("none", 0.0);
    for (name, classify) in PATTERNS {
        if let Some(claim) = classify(Task::new(text)).filter(|claim| claim.confidence > best.1) {
            best = (name, claim.confidence);
        }
    }
    best.0
}

/// The prompts are model-written and model-labelled. Each stands under its pattern's `[name]`.
#[test]
fn each_prompt_gets_its_pattern() {
    let (mut wanted, mut misses) = ("", Vec::new());
    for line in include_str!("prompts.txt").lines().filter(|line| !line.is_empty()) {
        if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            wanted = name;
            continue;
        }
        let got = route(&line.replace("\\n", "\n"));
        if got != wanted {
            misses.push(format!("{got}, not {wanted}: {line}"));
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn text_without_words_gets_no_pattern() {
    for text in ["", " \n", "?", "...", "'", "é", "- - -", "and", "please", "can you", "1. 2."] {
        assert_eq!(route(text), "none", "{text:?}");
    }
}

#[test]
fn a_long_paste_is_routed_by_its_opening_wherever_it_is_cut() {
    for padding in 0..4 {
        let text = format!("refactor the parser{} {}", " ".repeat(padding), "💥 ".repeat(5000));
        assert_eq!(route(&(text + "crash traceback")), "code-change");
    }
}
