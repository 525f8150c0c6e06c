//! Reads one string from a JSON object, with a small part of the code that `serde_json` adds to a
//! component.

use std::str::Chars;

/// Returns the string under a key of the outermost object. The text must be valid JSON, as all JSON
/// from the host is. Of two equal keys the last counts.
pub fn json_text(object: &str, key: &str) -> Option<String> {
    let mut rest = object.chars();
    let (mut depth, mut found) = (0, None);
    let (mut in_value, mut is_wanted) = (false, false);
    while let Some(mark) = rest.next() {
        match mark {
            '{' | '[' => depth += 1,
            '}' | ']' => depth -= 1,
            ',' if depth == 1 => in_value = false,
            ':' if depth == 1 => {
                in_value = true;
                if is_wanted {
                    found = None;
                }
            }
            '"' => {
                let text = string(&mut rest)?;
                if depth == 1 && !in_value {
                    is_wanted = text == key;
                } else if depth == 1 && is_wanted {
                    found = Some(text);
                }
            }
            _ => {}
        }
    }
    found
}

/// Reads on to the closing quote.
fn string(rest: &mut Chars) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match rest.next()? {
            '"' => return Some(text),
            '\\' => escaped(rest)?,
            letter => letter,
        });
    }
}

fn escaped(rest: &mut Chars) -> Option<char> {
    Some(match rest.next()? {
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'u' => match code_unit(rest)? {
            high @ 0xd800..0xdc00 => {
                // The other half of the pair follows, after its own `\u`.
                rest.next().and(rest.next())?;
                char::from_u32(0x10000 + ((high & 0x3ff) << 10) + (code_unit(rest)? & 0x3ff))?
            }
            unit => char::from_u32(unit)?,
        },
        itself => itself,
    })
}

fn code_unit(rest: &mut Chars) -> Option<u32> {
    (0..4).try_fold(0, |unit, _| Some(unit * 16 + rest.next()?.to_digit(16)?))
}

#[cfg(test)]
mod tests {
    use super::json_text;

    #[test]
    fn it_agrees_with_a_whole_parser() {
        for object in [
            r#"{"key":"plain"}"#,
            r#" { "a" : 1 , "key" : "a\"b\\c\/\b\f\n\r\t é \u00e9 \ud83d\ude00" } "#,
            r#"{"a":"\"key\":\"inside a string\"","b":"key","c":"d"}"#,
            r#"{"a":{"key":"deeper"},"b":["key","listed"]}"#,
            r#"{"a":{"b":[1,{}]},"k\u0065y":"after"}"#,
            r#"{"key":"first","key":"last"}"#,
            r#"{"key":"first","key":null}"#,
            r#"{"key":["listed"],"a":"b"}"#,
            r#"["key","listed"]"#,
            r#"{"key":"cut"#,
            "",
        ] {
            let parsed: serde_json::Value = serde_json::from_str(object).unwrap_or_default();
            assert_eq!(json_text(object, "key").as_deref(), parsed["key"].as_str(), "{object}");
        }
    }
}
