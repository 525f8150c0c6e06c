use crate::Claim;

/// One kind of evidence that a task belongs to a pattern.
pub struct Cue {
    /// From -1 to 1. A negative weight speaks against the pattern.
    pub weight: f32,
    /// Lower-case words or phrases, separated by `|`; any one of them is enough. A leading `^`
    /// ties one to the start of the task, and a leading or trailing `*` stands for more letters.
    /// `#long` (18 words or more), `#question` and `#code` are facts about the whole task.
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
        let raw: String = text.chars().take(OPENING_CHARS).collect();
        let is_camel_case = raw
            .as_bytes()
            .windows(3)
            .any(|it| it[..2].iter().all(u8::is_ascii_lowercase) && it[2].is_ascii_uppercase());
        let is_code = is_camel_case
            || ["`", "_", "::", "()", "[", ".py", ".rs", ".js", ".ts"]
                .iter()
                .any(|mark| raw.contains(mark));
        let facts =
            [("#long", words.len() >= 18), ("#question", raw.contains('?')), ("#code", is_code)];
        let facts: Vec<&str> = facts.iter().filter(|fact| fact.1).map(|fact| fact.0).collect();
        Self(format!("^ {} {} ", words.join(" "), facts.join(" ")))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_count_and_evidence_adds_up() {
        let cues = [
            Cue { weight: 0.4, phrases: "^fix" },
            Cue { weight: 0.4, phrases: "crash*" },
            Cue { weight: -0.5, phrases: "joke" },
        ];
        let claims = |text| Words::new(text).claim(&cues).is_some();
        assert!(claims("Please fix the crashes"));
        assert!(
            !claims("prefix the crashes") && !claims("fix it") && !claims("fix the crash joke")
        );
    }
}
