//! Reads a `.env` file as the agents themselves do, which is by the rules of Node's `dotenv`. Unlike
//! a shell, that expands no `$`, and takes a quote within a value as it is.

use hermes_util::text::regex;

/// Returns the names and values. A line that sets nothing is skipped.
pub fn variables_in(text: &str) -> Vec<(String, String)> {
    let setting = regex(
        r#"(?mx) ^\s* (?:export\s+)? (?<name>[\w.-]+) [^\S\n]* (?:=|:\ ) [^\S\n]*
           (?: '(?<single>[^']*)' | "(?<double>(?:\\"|[^"])*)" | (?<bare>[^\#\n]*) )
           [^\S\n]* (?:\#.*)? $"#,
    );
    let variables = setting.captures_iter(text).map(|found| {
        let part = |name| found.name(name).map(|it| it.as_str());
        let value = match (part("single"), part("double")) {
            (Some(text), _) => text.into(),
            (_, Some(text)) => text.replace("\\n", "\n"),
            _ => part("bare").unwrap_or_default().trim().into(),
        };
        (found["name"].to_owned(), value)
    });
    variables.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_taken_as_it_is_typed_and_spoils_no_other() {
        for (line, value) in [
            ("A=O'Brien", "O'Brien"),
            ("A=ab$cd12", "ab$cd12"),
            ("export A = My Shop  # a comment", "My Shop"),
            (r"A=C:\Users\me", r"C:\Users\me"),
            (r#"A="C:\Users\me""#, r"C:\Users\me"),
            ("A='one # two' # three", "one # two"),
            ("A=\"one\\ntwo\nthree\"", "one\ntwo\nthree"),
            ("A=", ""),
        ] {
            let read = variables_in(&format!("# C=1\nnot a setting\n{line}\nB=it's"));
            assert_eq!(read, [("A".into(), value.into()), ("B".into(), "it's".into())], "{line}");
        }
    }
}
