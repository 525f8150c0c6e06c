//! Judges how well a task fits a skill's name and description.

use hermes_plugin_sdk::Claim;

/// One shared word is no evidence, and many are never as sure as a pattern with cues of its own.
pub fn by_description(name: &str, description: &str, task: &str) -> Option<Claim> {
    let (name, about) = (name.to_lowercase(), description.to_lowercase());
    let task = task[..task.floor_char_boundary(OPENING_BYTES)].to_lowercase();
    let (name, about) = (terms(&name), terms(what_it_is_for(&about)));
    let has = |all: &[Term], term: &Term| all.iter().any(|it| it.stem == term.stem);

    let mut asked: Vec<Term> = Vec::new();
    let (mut shared, mut evidence, mut covered, mut whole) = (Vec::new(), 0.0, 0.0, 0.0);
    for term in terms(&task) {
        if has(&asked, &term) {
            continue;
        }
        let is_in_name = has(&name, &term);
        let is_shared = is_in_name || has(&about, &term);
        let weight = if is_among(EVERYDAY, term.stem) { 0.4 } else { 1.0 };
        whole += weight;
        if is_shared {
            covered += weight;
            evidence += if is_in_name { 1.5 * weight } else { weight };
            shared.push(term.word);
        }
        asked.push(term);
    }
    // A long task has words that no description could foresee.
    let share = covered / f32::min(whole, 10.0);
    if shared.len() < 2 || evidence < 1.85 || share < 0.34 {
        return None;
    }
    shared.truncate(6);
    Some(Claim {
        confidence: 0.3 + 0.2 * share.min(1.0) + 0.2 * f32::min(evidence / 5.0, 1.0),
        reasoning: ["the task and its description both say: ", &shared.join(", ")].concat(),
    })
}

struct Term<'a> {
    word: &'a str,
    stem: &'a str,
}

/// Cuts off examples of dialogue, and what the skill is not for, because they would only mislead.
fn what_it_is_for(description: &str) -> &str {
    let marks = ["<example", "do not use", "don't use", "do not trigger", "not for "];
    let end = marks.iter().filter_map(|mark| description.find(mark)).min();
    &description[..end.unwrap_or(description.len())]
}

fn terms(text: &str) -> Vec<Term<'_>> {
    let mut terms = Vec::new();
    for word in text.split(|letter: char| !letter.is_alphanumeric()) {
        if word.contains(is_unspaced) {
            terms.extend(pairs(word).map(|word| Term { word, stem: word }));
        } else if word.len() > 1 && !is_among(FILLERS, word) {
            terms.push(Term { word, stem: stem(word) });
        }
    }
    terms
}

/// A script without spaces is matched in overlapping pairs of characters.
fn pairs(word: &str) -> impl Iterator<Item = &str> {
    let ends = word.char_indices().skip(1).map(|(at, letter)| at + letter.len_utf8());
    word.char_indices().zip(ends).map(|((start, _), end)| &word[start..end])
}

fn is_unspaced(letter: char) -> bool {
    matches!(u32::from(letter), 0xe00..=0xeff | 0x3040..=0x9fff | 0xac00..=0xd7af)
}

/// Strips enough of an ending to make "merge", "merges" and "merging" one word.
fn stem(word: &str) -> &str {
    const ENDINGS: [&str; 13] = [
        "ations", "ation", "ating", "ated", "ates", "ate", "ing", "ies", "ed", "es", "s", "e", "y",
    ];
    let mut stems = ENDINGS.iter().filter_map(|ending| word.strip_suffix(ending));
    let stem = stems.find(|stem| stem.len() >= 3).unwrap_or(word);
    match stem.as_bytes() {
        [_, _, .., a, b] if a == b && b.is_ascii() => &stem[..stem.len() - 1],
        _ => stem,
    }
}

fn is_among(sorted: &[&str], word: &str) -> bool {
    sorted.binary_search(&word).is_ok()
}

/// What is asked for comes first; a pasted log below it would only mislead.
const OPENING_BYTES: usize = 600;

/// This list is sorted.
const FILLERS: &[&str] = &[
    "about", "after", "agent", "all", "also", "an", "and", "any", "are", "as", "ask", "asks", "at",
    "be", "been", "before", "but", "by", "can", "claude", "could", "do", "does", "each", "for",
    "from", "has", "have", "how", "if", "in", "into", "is", "it", "its", "just", "let", "like",
    "me", "more", "my", "need", "needs", "no", "not", "of", "on", "one", "or", "other", "our",
    "out", "please", "proactively", "should", "skill", "so", "some", "such", "than", "that", "the",
    "their", "them", "then", "there", "these", "they", "this", "those", "to", "up", "us", "use",
    "used", "user", "users", "using", "via", "want", "wants", "was", "we", "what", "when",
    "whenever", "where", "which", "while", "who", "why", "will", "with", "would", "you", "your",
];
/// Any task for a coding agent may have words with these stems. The list is sorted.
const EVERYDAY: &[&str] = &[
    "add", "app", "build", "chang", "check", "cod", "cre", "current", "data", "error", "fil",
    "find", "fix", "function", "gener", "get", "help", "implement", "issu", "mak", "new",
    "project", "run", "set", "show", "task", "test", "tool", "upd", "work", "writ",
];
