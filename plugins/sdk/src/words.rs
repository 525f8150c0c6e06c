use crate::Claim;

/// One kind of evidence that a task belongs to a pattern.
pub struct Cue {
    /// From -1 to 1. A negative weight speaks against the pattern.
    pub weight: f32,
    /// Lower-case words or phrases, separated by `|`; any one of them is enough. A leading `^`
    /// ties one to the start of the task, and a leading or trailing `*` stands for more letters.
    pub phrases: &'static str,
}

/// A task's opening, split into whole words, so that "prefix" never counts as "fix".
pub struct Words(String);

impl Words {
    pub fn new(text: &str) -> Self {
        let opening: String = text
            .chars()
            .take(OPENING_CHARS)
            .filter(|letter| !matches!(letter, '\'' | '’'))
            .flat_map(char::to_lowercase)
            .collect();
        let words: Vec<&str> = opening
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .filter(|word| !word.is_empty())
            .skip_while(|word| COURTESIES.contains(word))
            .collect();
        Self(format!("^ {} ", words.join(" ")))
    }

    /// Weighs the cues as independent evidence, and claims the task if they reach one half.
    pub fn claim(&self, cues: &[Cue]) -> Option<Claim> {
        let (mut doubt, mut discount) = (1.0, 1.0);
        let mut found = Vec::new();
        for cue in cues {
            let Some(phrase) = cue.phrases.split('|').find(|phrase| self.has(phrase)) else {
                continue;
            };
            if cue.weight < 0.0 {
                discount *= 1.0 + cue.weight;
            } else {
                doubt *= 1.0 - cue.weight;
                found.push(format!("\"{}\"", phrase.trim_matches(['^', '*'])));
            }
        }
        let confidence = ((1.0_f32 - doubt) * discount).min(MOST_CONFIDENT);
        (confidence >= 0.5)
            .then(|| Claim { confidence, reasoning: format!("the task says {}", found.join(", ")) })
    }

    fn has(&self, phrase: &str) -> bool {
        let needle = match phrase.strip_prefix('^') {
            Some(rest) => format!("^ {rest} "),
            None => format!(" {phrase} "),
        };
        self.0.contains(needle.trim_start_matches(" *").trim_end_matches("* "))
    }
}

/// What is asked for comes first; a pasted log or transcript below it would only mislead.
const OPENING_CHARS: usize = 600;
/// Keywords are never certain, which leaves room for a more specific pattern to win.
const MOST_CONFIDENT: f32 = 0.85;
const COURTESIES: &[&str] = &["please", "can", "could", "would", "you", "kindly", "hey", "hi"];
