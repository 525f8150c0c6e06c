//! Reads a task as a programmer types it: is it about code, and does it ask or order?
//!
//! The SDK's cues find a topic in a few words. The patterns that use this module share one topic
//! with a vocabulary of thousands, and differ in how a sentence opens once its "ok, can you just"
//! is skipped.

mod lexicon;
mod marks;
mod topic;

use hermes_plugin_sdk::Claim;
use lexicon::ACTIONS;

/// Phrases are in lower case and without apostrophes, with a comma and a space between them. A `*`
/// at the end of one stands for more letters.
pub type Phrases = &'static str;

/// What is asked for comes first; a pasted log below it would only mislead.
const OPENING_BYTES: usize = 800;

/// These phrases stand before an order, and make it an order even if a question mark follows.
const WISHES: Phrases = "can you, can u, can we, could you, could u, could we, would you mind, \
    would you, will you, shall we, please, pls, plz, lets, let us, i want you to, i want to, \
    i wanna, i need you to, i need to, id like you to, id like to, i would like you to, \
    i would like to, we want to, we need to, we have to, we should, we must, we can, we could, \
    you should, you need to, you can, you must, need to, want to, help me to, help me, help us, \
    go ahead and, try to, try and, time to, how about we, how about, what if we, why dont we, \
    why dont you, why not, your task is to, your job is to, is it possible to, \
    would it be possible to, are you able to, were going to, we are going to";
const FILLERS: Phrases = "ok, okay, k, alright, right, so, now, next, first, finally, also, and, \
    then, but, just, hey, hi, hello, claude, yes, yeah, yep, sure, no wait, wait, actually, oh, \
    hmm, hm, well, great, good, nice, cool, perfect, thanks, thank you, sorry, maybe, probably, \
    quickly, carefully, thoroughly, kindly, btw, i think, i guess, quick question, question, \
    task, todo, ultrathink, im trying to, i am trying to";
const JOINTS: Phrases = "and, then, but";
/// These phrases start a sentence even where no full stop was typed.
const RESTARTS: Phrases = "can you, could you, please, lets, i want you to";

const INTERROGATIVES: Phrases = "what, whats, wat, how, hows, why, where, wheres, which, who, \
    whos, when do, when does, when is, when are, when did, when was, when should, when will, \
    any idea*, any reason, anything, in which, in what";
/// These phrases open a question too, unless a name from the code stands before them as their
/// subject.
const AUXILIARIES: Phrases = "is, isnt, are, arent, was, does, doesnt, did, do we, do i, \
    do you, do these, do they, do our, do any, have we, have you, has, can i, should i, should we, \
    should this, should the, will this, will it, will the, would it, would this, am i";
const ENQUIRIES: Phrases = "explain, describe, tell me, show me, walk me, talk me, teach me, \
    remind me how, remind me what, remind me where, remind me why, understand, know, clarify, \
    summarize, summarise, outline, list, find, locate, search, grep, look for, look at, \
    look through, take a look, have a look, read, explore, trace, study, inspect, analyze, \
    analyse, compare, count, identify, check if, check whether, check how, check what, \
    check where, check which, figure out how, figure out where, figure out what, get familiar, \
    familiarize, give me a summary, give me an overview, give me a tour, give me a list, \
    give me a rundown, give me a high, give me an explanation, overview, eli5, i wonder, \
    wondering, im wondering, im curious, curious, i dont understand, i dont get, suggest, \
    recommend, brainstorm, thoughts, ask";
/// After a question, these phrases ask for more than an answer.
const AFTERTHOUGHTS: Phrases = "and fix, then fix, fix it, fix that, fix this, fix them, if so, \
    if not";
const DESIRES: Phrases = "i want, i need, we need, we want, id like, i would like, it should, \
    they should, needs to";
const CURIOSITY: Phrases = "to know, to understand, to learn, to see, to find, an overview, do we need, do i need, do we want";
/// Soon after a first word such as "build" or "copy", these words show that the first word was a
/// noun.
const PREDICATES: Phrases = "is, isnt, are, arent, was, has, does, doesnt, didnt, wont, cant, \
    fails, failed, failure, crashes, hangs, breaks, broke, throws, keeps, seems, still, stopped, \
    not, never, no longer";
const SUBORDINATORS: Phrases = "the, a, an, it, this, that, if, when, so, sure, which, what, why, \
    whether, to";

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The word is the first of a sentence or line, after any fillers.
    Sentence,
    /// The word is the first after a "can you" or a "let's" and any fillers.
    Wish,
    /// The word is the first after a comma or an "and" and any fillers.
    Clause,
    Inside,
    /// The word is a part of a path or a name, and so is no word of the sentence.
    Code,
}

struct Word {
    start: usize,
    end: usize,
    place: Place,
}

pub struct Request {
    /// The words are in lower case, with a space after each.
    text: Vec<u8>,
    words: Vec<Word>,
    /// The task has this many paths, identifiers and the like.
    marks: usize,
    has_compound_name: bool,
    has_question_mark: bool,
}

impl Request {
    /// Reads the task, and returns it if it is about code.
    pub fn about_code(task: &str) -> Option<Self> {
        Some(Self::read(task)).filter(Self::is_about_code)
    }

    pub fn read(task: &str) -> Self {
        let mut request = Self {
            text: Vec::with_capacity(task.len().min(OPENING_BYTES) + 1),
            words: Vec::with_capacity(16),
            marks: 0,
            has_compound_name: false,
            has_question_mark: false,
        };
        let task = task.as_bytes().trim_ascii_start();
        let mut place = Place::Sentence;
        for token in task[..task.len().min(OPENING_BYTES)].split_inclusive(u8::is_ascii_whitespace)
        {
            place = request.take(token.trim_ascii_end(), place);
            if token.ends_with(b"\n") {
                place = Place::Sentence;
            }
        }
        request.skip_fillers();
        request
    }

    /// Returns a claim that quotes how the task opens.
    pub fn claim(&self, confidence: f32, reason: &str) -> Claim {
        let mut reasoning = String::from(reason);
        if let Some(first) = self.first() {
            reasoning.push_str(" (\"");
            for &letter in self.span(first, 4) {
                reasoning.push(char::from(letter));
            }
            reasoning.push_str("\")");
        }
        Claim { confidence, reasoning }
    }

    pub fn word_count(&self) -> usize {
        self.words.len()
    }

    /// Says whether the request has a path, an identifier or the like.
    pub fn names_code(&self) -> bool {
        self.marks > 0
    }

    pub fn says(&self, phrases: Phrases) -> bool {
        self.find(phrases, 0, self.words.len()).is_some()
    }

    /// Says whether the first sentence opens with one of the phrases, after any fillers.
    pub fn opens_with(&self, phrases: Phrases) -> bool {
        self.first().is_some_and(|first| self.has_at(first, phrases))
    }

    /// Says whether any sentence or clause opens with one of the phrases.
    pub fn has_clause(&self, phrases: Phrases) -> bool {
        self.clauses().any(|at| self.has_at(at, phrases))
    }

    /// Says whether the request opens with one of the verbs, and one of the objects follows within
    /// a few words and before any word that would make it the object of something else.
    pub fn orders(&self, verbs: Phrases, objects: Phrases) -> bool {
        const DETOURS: Phrases = "and, to, with, for, in, into, from, that, so, when, if, about";
        const REACH: usize = 6;
        let Some(first) = self.first() else { return false };
        let Some(verb) = self.length_at(first, verbs) else { return false };
        let (from, to) = (first + verb, first + verb + REACH);
        let detour = self.find(DETOURS, from, to).unwrap_or(to);
        self.find(objects, from, detour).is_some()
    }

    /// Says whether the request opens with an order to do something.
    pub fn is_order(&self) -> bool {
        self.first().is_some_and(|first| self.is_order_at(first))
    }

    /// Says whether something is to be done after what the request opens with, as in "find it and
    /// remove it".
    pub fn has_further_order(&self) -> bool {
        // In "how do we parse and store it", the second verb is part of the question.
        let is_interrogative = self.first().is_some_and(|first| self.is_interrogative_at(first))
            || self.says("how, where, whether");
        let counts = |at: usize| self.words[at].place != Place::Clause || !is_interrogative;
        self.clauses().skip(1).any(|at| counts(at) && self.is_order_at(at))
            || self.says(AFTERTHOUGHTS)
    }

    /// Says whether the request wants an answer and nothing else.
    pub fn is_question(&self) -> bool {
        let opens_asking = self.first().is_some_and(|first| self.asks_at(first));
        let wishes =
            self.clauses().any(|at| self.words[at].place == Place::Wish && !self.asks_at(at));
        let desires = self.says(DESIRES) && !self.says(CURIOSITY);
        let comes_to_ask = self.has_question_mark && self.clauses().any(|at| self.asks_at(at));
        (opens_asking || comes_to_ask)
            && !(wishes || desires || self.is_order() || self.has_further_order())
    }

    fn asks_at(&self, at: usize) -> bool {
        let is_noun = || self.find(PREDICATES, at + 1, at + 2).is_some();
        self.is_interrogative_at(at) || (self.has_at(at, ENQUIRIES) && !is_noun())
    }

    fn is_interrogative_at(&self, at: usize) -> bool {
        let has_subject = at > 0 && self.words[at - 1].place == Place::Code;
        self.has_at(at, INTERROGATIVES) || (self.has_at(at, AUXILIARIES) && !has_subject)
    }

    fn is_order_at(&self, at: usize) -> bool {
        let verb = self.span(at, 1);
        let has_predicate = || {
            let end = self.clauses().find(|&next| next > at).unwrap_or(usize::MAX).min(at + 7);
            let end = self.find(SUBORDINATORS, at + 1, end).unwrap_or(end);
            self.find(PREDICATES, at + 1, end).is_some()
        };
        (ACTIONS.has(verb) || ACTIONS.has_mistyped(verb)) && !self.asks_at(at) && !has_predicate()
    }

    /// Adds a token's words, the first of them at `place`, and returns the next one's place.
    fn take(&mut self, token: &[u8], mut place: Place) -> Place {
        // A slash command is read as the words that it has.
        let is_command =
            matches!(token, [b'/', name @ ..] if self.words.is_empty() && !name.contains(&b'/'));
        let is_code = marks::is_code(token);
        self.marks += usize::from(is_code);
        self.has_compound_name |= marks::is_compound_name(token);
        self.has_question_mark |= token.ends_with(b"?");

        // An apostrophe, plain or curly, does not end a word.
        let is_gap = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric() && *byte != b'\'';
        for part in token.split(is_gap) {
            let start = self.text.len();
            for byte in part.iter().filter(|byte| byte.is_ascii_alphanumeric()) {
                self.text.push(byte.to_ascii_lowercase());
            }
            let end = self.text.len();
            if end == start {
                continue;
            }
            self.text.push(b' ');
            if is_code && !is_command {
                self.words.push(Word { start, end, place: Place::Code });
            } else {
                self.words.push(Word { start, end, place });
                place = Place::Inside;
            }
        }
        match token {
            [.., b'.' | b'!' | b'?' | b':' | b';' | b']'] | [b'-'] => Place::Sentence,
            [.., b','] if place == Place::Inside => Place::Clause,
            _ => place,
        }
    }

    /// Moves the start of each sentence and clause past the words that only lead up to it.
    fn skip_fillers(&mut self) {
        for at in 0..self.words.len() {
            let (length, place) = match self.words[at].place {
                Place::Code => continue,
                Place::Inside if self.has_at(at, JOINTS) => (1, Place::Clause),
                Place::Inside if !self.has_at(at, RESTARTS) => continue,
                place => match self.length_at(at, WISHES) {
                    Some(length) => (length, Place::Wish),
                    None if self.span(at, 1).iter().all(u8::is_ascii_digit) => (1, place),
                    None => (self.length_at(at, FILLERS).unwrap_or(0), place),
                },
            };
            self.words[at].place = Place::Inside;
            let next = self.words.iter_mut().skip(at + length).find(|it| it.place != Place::Code);
            if let Some(next) = next.filter(|next| next.place != Place::Sentence) {
                next.place = place;
            }
        }
    }

    /// Returns the word at which each sentence and clause starts.
    fn clauses(&self) -> impl Iterator<Item = usize> {
        (0..self.words.len()).filter(|&at| {
            matches!(self.words[at].place, Place::Sentence | Place::Wish | Place::Clause)
        })
    }

    fn first(&self) -> Option<usize> {
        self.clauses().next()
    }

    /// Returns up to `count` words, from the one at `at`.
    fn span(&self, at: usize, count: usize) -> &[u8] {
        let last = (at + count).min(self.words.len()) - 1;
        &self.text[self.words[at].start..self.words[last].end]
    }

    fn has_at(&self, at: usize, phrases: Phrases) -> bool {
        self.length_at(at, phrases).is_some()
    }

    /// Returns the number of words in the first of the phrases that stands at `at`.
    fn length_at(&self, at: usize, phrases: Phrases) -> Option<usize> {
        let phrase = each(phrases).find(|phrase| self.stands_at(at, phrase))?;
        Some(1 + phrase.iter().filter(|&&byte| byte == b' ').count())
    }

    /// Returns the first word from `from` and before `to` at which one of the phrases stands.
    fn find(&self, phrases: Phrases, from: usize, to: usize) -> Option<usize> {
        let place =
            |phrase| (from..to.min(self.words.len())).find(|&at| self.stands_at(at, phrase));
        each(phrases).filter_map(place).min()
    }

    fn stands_at(&self, at: usize, phrase: &[u8]) -> bool {
        let rest = &self.text[self.words[at].start..];
        match phrase {
            _ if rest.first() != phrase.first() => false,
            [opening @ .., b'*'] => rest.starts_with(opening),
            whole => matches!(rest.strip_prefix(whole), Some([b' ', ..])),
        }
    }
}

fn each(phrases: Phrases) -> impl Iterator<Item = &'static [u8]> {
    phrases.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii_start)
}
