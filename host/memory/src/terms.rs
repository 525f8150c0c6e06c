//! This module extracts the words by which a task is found.

use std::collections::HashSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Returns the stems of a text's words. An identifier counts whole and in its parts, a path in its
/// parts, and a script without spaces in overlapping pairs of characters.
pub fn terms(text: &str) -> Vec<String> {
    let is_accent = |letter: &char| ('\u{300}'..='\u{36f}').contains(letter);
    let text: String =
        text.chars().take(SEARCHED_CHARS).nfkd().filter(|it| !is_accent(it)).nfc().collect();
    let (stemmer, mut terms) = (Stemmer::create(Algorithm::English), Vec::new());
    // A version says much as a whole, and little in its parts.
    let dotted = text
        .split(|letter: char| !letter.is_ascii_digit() && letter != '.')
        .map(|it| it.trim_matches('.'));
    terms.extend(
        dotted.filter(|number| number.contains('.')).map(|number| number.replace('.', "·")),
    );
    for word in text.split(|letter: char| !letter.is_alphanumeric() && !is_combining_mark(letter)) {
        let letters: Vec<char> = word.chars().collect();
        for run in letters.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)) {
            if is_unspaced(run[0]) {
                terms.extend(run.windows(run.len().min(2)).map(String::from_iter));
                continue;
            }
            let parts = camel_case_parts(run);
            for part in (parts.len() > 1).then_some(run).into_iter().chain(parts) {
                let word = String::from_iter(part).to_lowercase();
                if !FILLERS.split(' ').any(|filler| filler == word) {
                    terms.push(stemmer.stem(&word).into_owned());
                }
            }
        }
    }
    terms
}

/// Rates two texts from 0, for no shared word, to 1, for the same words.
pub fn likeness(a: &str, b: &str) -> f32 {
    let [a, b] = [a, b].map(|text| HashSet::<String>::from_iter(terms(text)));
    a.intersection(&b).count() as f32 / ((a.len() * b.len()).max(1) as f32).sqrt()
}

/// A topic holds the words that set a task apart from other tasks.
pub struct Topic {
    words: HashSet<String>,
    /// The text has only commonplace words, so those are its topic.
    is_commonplace: bool,
}

impl Topic {
    pub fn of(text: &str) -> Self {
        let telling = telling_terms(text);
        match telling.is_empty() {
            true => Self { words: terms(text).into_iter().collect(), is_commonplace: true },
            false => Self { words: telling, is_commonplace: false },
        }
    }

    /// Says whether another text has enough of these words. The shorter of the two sets the measure,
    /// so that a title can resemble a whole report.
    pub fn is_shared_by(&self, text: &str) -> bool {
        let other = match self.is_commonplace {
            true => terms(text).into_iter().collect(),
            false => telling_terms(text),
        };
        let shared = self.words.intersection(&other).count();
        shared > 0 && shared as f32 >= LEAST_OVERLAP * self.words.len().min(other.len()) as f32
    }
}

fn telling_terms(text: &str) -> HashSet<String> {
    static STEMS: LazyLock<HashSet<String>> =
        LazyLock::new(|| terms(COMMONPLACE).into_iter().collect());
    terms(text).into_iter().filter(|term| !STEMS.contains(term)).collect()
}

/// Returns a key that stands for a whole text, and is never 0.
pub fn text_key(text: &str) -> i64 {
    i64::from_le_bytes(Sha256::digest(text).as_chunks().0[0]) | 1
}

/// `parseHTTPHeader` is `parse`, `HTTP` and `Header`.
fn camel_case_parts(word: &[char]) -> Vec<&[char]> {
    let starts_part = |at: &usize| {
        let opens_word =
            word.get(at + 1..at + 3).is_some_and(|next| next.iter().all(|it| it.is_lowercase()));
        word[*at].is_uppercase() && (word[at - 1].is_lowercase() || opens_word)
    };
    let cuts: Vec<usize> =
        [0].into_iter().chain((1..word.len()).filter(starts_part)).chain([word.len()]).collect();
    cuts.windows(2).map(|cut| &word[cut[0]..cut[1]]).collect()
}

/// Says whether a letter is Thai, Lao, Myanmar, Khmer, kana, Han, or Hangul, whose words carry
/// their particles.
fn is_unspaced(letter: char) -> bool {
    matches!(u32::from(letter), 0xe00..=0xeff | 0x1000..=0x109f | 0x1780..=0x17ff | 0x3040..=0x9fff | 0xac00..=0xd7af | 0x20000..=0x3ffff)
}

const SEARCHED_CHARS: usize = 2000;
const LEAST_OVERLAP: f32 = 0.2;
/// Tasks on any topic have these words.
const COMMONPLACE: &str = "about add after all also any been before broken bug but c can cannot \
    change code cpp could did do does doesn don error expected fail failure file fix get go h has \
    have how i if instead into issue its java js lib like make me more my need new no not now only \
    our out problem py rb return rs s see should so some src still t test than then there they try \
    ts up update us use want we were what when where which while why will work would wrong you";
const FILLERS: &str =
    "a an and are as at be by for from in is it of on or please that the this to was with";
