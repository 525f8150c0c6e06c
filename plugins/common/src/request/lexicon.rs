//! This module holds lists of single words. Each file is in byte order, so that it can be searched
//! in place.

use std::cmp::Ordering;

pub struct Lexicon(&'static [u8]);

/// These words are seldom about anything but software.
pub const SOFTWARE: Lexicon = Lexicon(include_bytes!("software.txt"));
/// Programmers use these words much, but others use them too.
pub const SUGGESTIVE: Lexicon = Lexicon(include_bytes!("suggestive.txt"));
/// These words belong to life away from the code.
pub const EVERYDAY: Lexicon = Lexicon(include_bytes!("everyday.txt"));
/// These verbs open an order to do something, and not just to look.
pub const ACTIONS: Lexicon = Lexicon(include_bytes!("actions.txt"));
/// The names of a project's files have these endings.
pub const EXTENSIONS: Lexicon = Lexicon(include_bytes!("extensions.txt"));

impl Lexicon {
    pub fn has(&self, word: &[u8]) -> bool {
        let mut rest = self.0;
        while !rest.is_empty() {
            let is_gap = |byte: &u8| *byte <= b' ';
            let start = rest[..rest.len() / 2].iter().rposition(is_gap).map_or(0, |gap| gap + 1);
            let end = rest[start..].iter().position(is_gap).map_or(rest.len(), |gap| start + gap);
            match word.cmp(&rest[start..end]) {
                Ordering::Equal => return true,
                Ordering::Less => rest = &rest[..start],
                Ordering::Greater => rest = rest.get(end + 1..).unwrap_or_default(),
            }
        }
        false
    }

    /// Says whether the list has the word, or the word without a regular ending.
    pub fn has_form(&self, word: &[u8]) -> bool {
        let has_stem = |ending: &&[u8]| {
            word.strip_suffix(*ending).is_some_and(|stem| {
                stem.len() >= if *ending == b"s" { 2 } else { 4 } && self.has(stem)
            })
        };
        self.has(word) || [&b"s"[..], b"es", b"d", b"ed", b"ing"].iter().any(has_stem)
    }

    /// Says whether the list has the word with two neighbouring letters swapped.
    pub fn has_mistyped(&self, word: &[u8]) -> bool {
        let mut swapped = word.to_vec();
        word.len() >= 5
            && (1..word.len()).any(|at| {
                swapped.swap(at - 1, at);
                let is_known = self.has(&swapped);
                swapped.swap(at - 1, at);
                is_known
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(lexicon: &Lexicon) -> impl Iterator<Item = &str> {
        str::from_utf8(lexicon.0).unwrap().split_terminator([' ', '\n'])
    }

    #[test]
    fn every_listed_word_is_in_order_and_is_found() {
        for lexicon in [SOFTWARE, SUGGESTIVE, EVERYDAY, ACTIONS, EXTENSIONS] {
            for (word, next) in words(&lexicon).zip(words(&lexicon).skip(1)) {
                assert!(word < next, "{word:?} stands before {next:?}");
            }
            assert!(words(&lexicon).all(|word| lexicon.has(word.as_bytes())));
            assert!(!lexicon.has(b"") && !lexicon.has(b"0") && !lexicon.has(b"zzz"));
        }
    }

    #[test]
    fn no_word_has_two_weights() {
        for (one, other) in [(SOFTWARE, SUGGESTIVE), (SOFTWARE, EVERYDAY), (SUGGESTIVE, EVERYDAY)] {
            assert_eq!(words(&one).find(|word| other.has(word.as_bytes())), None);
        }
    }
}
