//! Spells out the ranges of a cron line that wrap around, such as the hours `22-2`. The parser
//! refuses them.

/// A field has these values. Its names stand for them in order.
struct Field {
    first: usize,
    last: usize,
    names: &'static str,
}

const FIELDS: [Field; 6] = [
    Field { first: 0, last: 59, names: "" },
    Field { first: 0, last: 59, names: "" },
    Field { first: 0, last: 23, names: "" },
    Field { first: 1, last: 31, names: "" },
    Field { first: 1, last: 12, names: "jan feb mar apr may jun jul aug sep oct nov dec" },
    Field { first: 0, last: 6, names: "sun mon tue wed thu fri sat" },
];

/// Leaves all else as it is, for the parser to read or refuse.
pub fn spell_out(cron: &str) -> String {
    let words: Vec<_> = cron.split_whitespace().collect();
    let fields = match words.len() {
        5 => &FIELDS[1..],
        6 => &FIELDS[..],
        _ => return cron.into(),
    };
    let spell = |(word, field): (&&str, &Field)| {
        let parts = word.split(',').map(|part| field.values_of(part).unwrap_or(part.into()));
        parts.collect::<Vec<_>>().join(",")
    };
    words.iter().zip(fields).map(spell).collect::<Vec<_>>().join(" ")
}

impl Field {
    /// Returns `None` for anything but a range that wraps.
    fn values_of(&self, part: &str) -> Option<String> {
        let (range, step) = part.split_once('/').unwrap_or((part, "1"));
        let (start, end) = range.split_once('-')?;
        let (start, end) = (self.value(start)?, self.value(end)?);
        let step = step.parse().ok().filter(|step| *step > 0)?;
        let values = (start..=self.last).chain(self.first..=end).step_by(step);
        (start > end).then(|| values.map(|it| it.to_string()).collect::<Vec<_>>().join(","))
    }

    fn value(&self, word: &str) -> Option<usize> {
        let named = self.names.split_whitespace().position(|it| it.eq_ignore_ascii_case(word));
        // To the parser, a plus before the weekdays means that the day must match too.
        let number = word.parse().ok().filter(|_| !word.starts_with('+'));
        let value = named.map(|place| self.first + place).or(number)?;
        (self.first..=self.last).contains(&value).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::spell_out;

    #[test]
    fn only_a_range_that_wraps_is_spelled_out() {
        assert_eq!(
            spell_out("0 12,22-2 30-1 DEC-feb fri-1"),
            "0 12,22,23,0,1,2 30,31,1 12,1,2 5,6,0,1"
        );
        assert_eq!(spell_out("50-10/10 0 22-3/2 * * *"), "50,0,10 0 22,0,2 * * *");
        for other in ["@daily", "0 2-22/2 * * mon-fri", "0 25-2 * * 5-7", "0 22-2/0 * * +5-1"] {
            assert_eq!(spell_out(other), other);
        }
    }
}
