use crate::Claim;

/// A cue is one kind of evidence that a task belongs to a pattern.
pub struct Cue {
    /// The weight lies between -1 and 1. A negative weight speaks against the pattern.
    pub weight: f32,
    /// Any one of these lower-case words or phrases is enough. A leading `^` ties one to the start
    /// of the task, and a leading or trailing `*` stands for more letters. `#long` (18 words or
    /// more), `#question` and `#code` are facts about the whole task.
    pub phrases: &'static [&'static str],
}

/// This type holds a task's opening, split into whole words, so that "prefix" never counts as
/// "fix".
pub struct Words {
    /// The text holds the words and then the facts, with a space after each.
    text: String,
    /// The words start at these places in `text`.
    starts: Vec<usize>,
    /// This table says for each byte whether a word starts with it. Most phrases fail on that test
    /// alone.
    initials: [bool; 256],
}

impl Words {
    pub fn new(task: &str) -> Self {
        let opening = task.char_indices().nth(OPENING_CHARS).map_or(task, |(end, _)| &task[..end]);
        let mut lower = opening.to_lowercase();
        lower.retain(|letter| !matches!(letter, '\'' | '’'));

        let (text, starts) = (String::with_capacity(lower.len() + 32), Vec::with_capacity(32));
        let mut words = Self { text, starts, initials: [false; 256] };
        lower
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .filter(|word| !word.is_empty())
            .skip_while(|word| COURTESIES.contains(word))
            .for_each(|word| words.push(word));
        let facts = [
            ("#long", words.starts.len() >= 18),
            ("#question", opening.contains('?')),
            ("#code", has_code(opening.as_bytes())),
        ];
        facts.iter().filter(|fact| fact.1).for_each(|fact| words.push(fact.0));
        words
    }

    /// Weighs the cues as independent evidence, and claims the task if they reach one half.
    pub fn claim(&self, cues: &[Cue]) -> Option<Claim> {
        let (mut doubt, mut discount) = (1.0, 1.0);
        let mut found = Vec::new();
        for cue in cues {
            let Some(phrase) =
                cue.phrases.iter().find(|phrase| self.may_have(phrase) && self.has(phrase))
            else {
                continue;
            };
            if cue.weight < 0.0 {
                discount *= 1.0 + cue.weight;
            } else {
                doubt *= 1.0 - cue.weight;
                let evidence = match phrase.strip_prefix('#') {
                    Some(fact) => format!("({fact})"),
                    None => format!("\"{}\"", phrase.trim_matches(['^', '*'])),
                };
                if !found.contains(&evidence) {
                    found.push(evidence);
                }
            }
        }
        let confidence = ((1.0_f32 - doubt) * discount).min(MOST_CONFIDENT);
        (confidence >= 0.5)
            .then(|| Claim { confidence, reasoning: format!("the task says {}", found.join(", ")) })
    }

    fn push(&mut self, word: &str) {
        self.initials[usize::from(word.as_bytes()[0])] = true;
        self.starts.push(self.text.len());
        self.text.push_str(word);
        self.text.push(' ');
    }

    #[inline(always)]
    fn may_have(&self, phrase: &str) -> bool {
        match phrase.as_bytes() {
            [b'^', first, ..] => self.text.as_bytes().first() == Some(first),
            [first, ..] => *first == b'*' || self.initials[usize::from(*first)],
            [] => false,
        }
    }

    fn has(&self, phrase: &str) -> bool {
        let text = self.text.as_bytes();
        let (phrase, is_open) = match phrase.as_bytes() {
            [opening @ .., b'*'] => (opening, true),
            whole => (whole, false),
        };
        let is_at = |phrase: &[u8], at: usize| {
            text[at..].starts_with(phrase)
                && (is_open || text.get(at + phrase.len()) == Some(&b' '))
        };
        match phrase {
            [b'^', rest @ ..] => is_at(rest, 0),
            [b'*', first, rest @ ..] => {
                (0..text.len()).any(|at| text[at] == *first && is_at(rest, at + 1))
            }
            [first, rest @ ..] => {
                self.starts.iter().any(|&at| text[at] == *first && is_at(rest, at + 1))
            }
            [] => false,
        }
    }
}

/// Says whether the text has marks that prose does not have: those of code, of a source file's
/// name, or of camel case.
fn has_code(text: &[u8]) -> bool {
    (0..text.len()).any(|at| {
        matches!(
            text[at..],
            [b'`' | b'_' | b'[', ..]
                | [b':', b':', ..]
                | [b'(', b')', ..]
                | [b'a'..=b'z', b'(', b'0'..=b'9' | b'"' | b'\'' | b'-', ..]
                | [b'.', b'p', b'y', ..]
                | [b'.', b'r' | b'j' | b't', b's', ..]
                | [b'a'..=b'z', b'a'..=b'z', b'A'..=b'Z', ..]
        )
    })
}

/// What is asked for comes first; a pasted log or transcript below it would only mislead.
const OPENING_CHARS: usize = 600;
/// Keywords are never certain, which leaves room for a more specific pattern to win.
const MOST_CONFIDENT: f32 = 0.85;
const COURTESIES: &[&str] = &["please", "can", "could", "would", "you", "kindly", "hey", "hi"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_count_and_evidence_adds_up() {
        let cues = [
            Cue { weight: 0.4, phrases: &["^fix"] },
            Cue { weight: 0.4, phrases: &["crash*"] },
            Cue { weight: -0.5, phrases: &["joke"] },
        ];
        let claims = |text| Words::new(text).claim(&cues).is_some();
        assert!(claims("Please fix the crashes"));
        assert!(
            !claims("prefix the crashes") && !claims("fix it") && !claims("fix the crash joke")
        );
    }
}
