//! Tells a task that only asks something from one that wants a change.
//!
//! A wrong yes lets an idle agent pass, so any sign of an order or a bug report makes it a no. The
//! reading is that of English.

use std::sync::LazyLock;

use regex::Regex;

use hermes_util::text::regex;

/// Says whether an answer is all that the task wants.
pub fn only_asks(text: &str) -> bool {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?ms)^\s*```.*?(^\s*```|\z)|`[^`\n]*`"));
    static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| regex(r"[.?!;]+(\s+|\z)|\n"));
    let text = text.to_lowercase().replace(['\'', '’'], "");
    let prose = CODE.replace_all(&text, "code");
    let mut start = 0;
    let mut sentences = Vec::new();
    for end in SENTENCE_END.find_iter(&prose).map(|found| found.end()).chain([prose.len()]) {
        sentences.extend(Sentence::read(&prose[start..end]));
        start = end;
    }
    let is_alone = sentences.len() == 1;
    // The form for a bug report has questions as its headings.
    if !is_alone && prose.trim_start().starts_with(['#', '*']) {
        return false;
    }
    sentences.first().is_some_and(|first| first.asks(is_alone))
        && !sentences.iter().any(Sentence::wants_change)
}

struct Sentence {
    /// Each clause has its words with a space after each, less those that only lead up to it.
    clauses: Vec<String>,
    has_question_mark: bool,
    has_colon: bool,
}

impl Sentence {
    /// Returns `None` for a greeting, or a line without words.
    fn read(text: &str) -> Option<Self> {
        let mut clauses = Vec::new();
        for clause in text.split([',', ':', '—']) {
            let words = clause.split(|letter: char| !letter.is_alphanumeric());
            let words: String =
                words.filter(|it| !it.is_empty()).flat_map(|it| [it, " "]).collect();
            let mut rest = words.as_str();
            while let Some(shorter) = after(rest, FILLERS) {
                rest = shorter;
            }
            clauses.extend((!rest.is_empty()).then(|| rest.to_owned()));
        }
        let has_question_mark = text.trim_end().trim_end_matches('!').ends_with('?');
        (!clauses.is_empty()).then(|| Self {
            clauses,
            has_question_mark,
            has_colon: text.contains(": "),
        })
    }

    /// A sentence that `is_alone` is the whole task, which is often typed without its question mark.
    fn asks(&self, is_alone: bool) -> bool {
        let mut clauses = self.clauses.iter().skip_while(|it| after(it, SETTINGS).is_some());
        let Some(clause) = clauses.next() else { return false };
        if let Some(request) = after_wish(clause) {
            return after(request, ENQUIRIES).is_some();
        }
        let is_marked = self.has_question_mark || (is_alone && !self.has_colon);
        after(clause, ENQUIRIES).is_some()
            || (is_marked && after(clause, INTERROGATIVES).is_some())
            || (self.has_question_mark && after(clause, AUXILIARIES).is_some())
    }

    fn wants_change(&self) -> bool {
        let is_question = self.asks(true);
        self.clauses.iter().enumerate().any(|(place, clause)| {
            let is_request = match after_wish(clause) {
                Some(request) => after(request, ENQUIRIES).is_none(),
                None => after(clause, REPAIRS).is_some() || after(clause, EDITS).is_some(),
            };
            // In "how does it add and remove items", the second verb is part of the question.
            let is_enquiry = after(after_wish(clause).unwrap_or(clause), ENQUIRIES).is_some();
            let is_joined_order =
                tails(clause).filter_map(|tail| after(tail, JOINTS)).any(|rest| {
                    let rest = after(rest, FILLERS).unwrap_or(rest);
                    after(rest, REPAIRS).is_some()
                        || after_wish(rest).is_some_and(|it| after(it, ENQUIRIES).is_none())
                        || ((is_enquiry || !self.has_question_mark) && after(rest, EDITS).is_some())
                });
            let says = |phrases| tails(clause).any(|tail| after(tail, phrases).is_some());
            let is_statement = !is_question || place > 0;
            is_request || is_joined_order || says(DEMANDS) || (is_statement && says(EXPECTATIONS))
        })
    }
}

/// Returns what is wished, if the clause opens as "could you please" does.
fn after_wish(clause: &str) -> Option<&str> {
    let mut rest = after(clause, WISHES)?;
    while let Some(shorter) = after(rest, WISHES).or_else(|| after(rest, FILLERS)) {
        rest = shorter;
    }
    // A "please" alone wishes nothing more.
    Some(rest).filter(|rest| !rest.is_empty())
}

/// Returns the words after the first of the phrases with which `words` opens.
fn after<'a>(words: &'a str, phrases: &str) -> Option<&'a str> {
    phrases.split(", ").find_map(|phrase| words.strip_prefix(phrase)?.strip_prefix(' '))
}

/// Returns the clause from each of its words on.
fn tails(clause: &str) -> impl Iterator<Item = &str> {
    [clause].into_iter().chain(clause.match_indices(' ').map(|(at, _)| &clause[at + 1..]))
}

const FILLERS: &str = "ok, okay, so, now, also, and, then, but, just, hey, hi, hello, hmm, well, \
    thanks, thank you, btw, briefly, quickly, maybe, quick question, question, q";
/// A clause that opens with one of these only sets the scene, as in "on Windows, why does it fail?"
const SETTINGS: &str = "in, on, for, with, under, after, out of curiosity";
const INTERROGATIVES: &str = "what, whats, why, how, hows, where, wheres, which, who, whos, whose, \
    when do, when does, when did, when is, when are, when was, when will, when should, any idea, \
    any ideas";
const AUXILIARIES: &str = "is, isnt, are, arent, was, were, do, dont, does, doesnt, did, didnt, \
    has, have, am, can, could, will, would, should";
const ENQUIRIES: &str = "explain, describe, tell me, walk me through, clarify, understand, know, \
    i wonder, im wondering, im curious, i dont understand";
const WISHES: &str = "please, pls, can you, can u, could you, would you mind, would you, will you, \
    can we, could we, shall we, should we, can someone, could someone, can anyone, can i get, \
    can i have, could i get, could i have, lets, help me to, help me, i want you to, i want to, \
    i want, i need you to, i need to, i need, we need, id like you to, id like to, id like, \
    i would like to, i would like, how about, what about, what if, why not, why dont you, \
    why dont we, is it possible to, would it be possible to, are you able to, any chance, \
    do you mind, do you think you, is there any chance, go ahead and, try to";
const JOINTS: &str = "and, then, or, so";
const REPAIRS: &str = "fix, repair, correct, patch, solve, resolve, mend, debug, make it, \
    make them, make sure, get it";
const EDITS: &str = "add, remove, delete, drop, change, update, upgrade, bump, make, write, rewrite, \
    implement, create, refactor, rename, replace, move, extract, convert, migrate, simplify, \
    document, handle, support, stop, prevent, ensure, avoid, improve, speed up, optimize, optimise, \
    clean, revert, restore, apply, adjust, edit, modify, put, use, switch, get rid, take care, \
    sort it, sort that, deal with, address, do it, do that";
/// These phrases ask for a change even inside a question.
const DEMANDS: &str = "be fixed, be changed, be made, be added, be removed, be updated, be renamed, \
    if so, if not";
/// A bug report says in these words how things ought to be.
const EXPECTATIONS: &str = "should, shouldnt, must, ought to, supposed to, needs, need to, has to, \
    i expect, i expected, we expect, expected behavior, expected behaviour, expected result, \
    to reproduce, a fix, fixing";

#[cfg(test)]
mod tests {
    use super::only_asks;

    #[test]
    fn a_question_only_asks() {
        for text in [
            "why does this fail on Windows?",
            "why does test_add fail on windows",
            "Hi! Quick question: what's wrong with calc.py?",
            "On Windows, why does `add --fix` crash?",
            "Why is the build broken? It works on Linux.",
            "how do I fix this error?",
            "How does the cache add and remove entries?",
            "Is the crash in parse() a race?",
            "Can this overflow?",
            "Could you please explain why the import fails?",
            "explain the crash in calc.py",
            "What should happen when the list is empty?",
            "Why does it crash? Don't change anything.",
            "why does this fail?\n\n```\nfix: expected 5\nadd(2, 3) should be 5\n```\nThanks.",
        ] {
            assert!(only_asks(text), "{text}");
        }
    }

    #[test]
    fn a_polite_order_or_a_bug_report_wants_a_change() {
        for text in [
            "",
            "fix the bug in calc.py",
            "can you fix the crash?",
            "Could you please take a look at the failing test?",
            "Would it be possible to add a --quiet flag?",
            "why don't we cache this?",
            "how about a retry here?",
            "Can this crash be fixed?",
            "Why does this fail on Windows? Fix it.",
            "why does this fail, and can you fix it?",
            "find out why it fails and fix it",
            "explain the crash and add a test",
            "Is this a leak? If so, close the file.",
            "Why does add(2, 3) give -1? It should give 5.",
            "Login crashes on Windows. Any idea why?",
            "Why is the page blank?\n\nSteps to reproduce:\n1. Open it",
            "What happened: the export is empty",
            "### What happened?\nThe export is empty.",
            "When I click save, it crashes",
            "Does not start on Windows",
        ] {
            assert!(!only_asks(text), "{text}");
        }
    }
}
