//! Reads a backlog: a file with a task on each line, or a Markdown list.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Captures;

use hermes_util::text::regex;

#[derive(Debug, Default, PartialEq)]
pub struct Backlog {
    pub items: Vec<Item>,
    /// A list's file has other text at these lines, or an open item below a ticked one.
    pub skipped_lines: Vec<usize>,
}

#[derive(Debug, PartialEq)]
pub struct Item {
    pub line: usize,
    pub text: String,
}

impl Backlog {
    pub fn read(text: &str) -> Self {
        let text = &with_tidy_bullets(text);
        let Blocks { items, others, trimmings } = Blocks::of(text);
        let line_at = |offset: usize| 1 + text[..offset].matches('\n').count();
        let is_outermost = |item: &Range<usize>| {
            let start = text[..item.start].rfind('\n').map_or(0, |end| end + 1);
            !text[start..].starts_with([' ', '\t'])
        };
        if !others.is_empty() && !items.iter().any(is_outermost) {
            return Self::of_lines(text, &trimmings);
        }
        let skipped_lines = others.iter().map(|range| line_at(range.start)).collect();
        let mut backlog = Self { items: Vec::new(), skipped_lines };
        for range in items {
            let (start, source) = (range.start, &text[range]);
            match item_text(source.trim()) {
                Some(text) => backlog.items.push(Item { line: line_at(start), text }),
                None => backlog.skipped_lines.extend(source.find('\n').and_then(|end| {
                    source[end..].find("[ ]").map(|place| line_at(start + end + place))
                })),
            }
        }
        backlog
    }

    fn of_lines(text: &str, trimmings: &[Range<usize>]) -> Self {
        let (mut items, mut end) = (Vec::<Item>::new(), 0);
        for (whole, line) in text.split_inclusive('\n').zip(1..) {
            end += whole.len();
            let (words, start) = (whole.trim(), end - whole.trim_start().len());
            if words.trim_matches(['-', '=']).is_empty()
                || trimmings.iter().any(|it| it.contains(&start))
            {
                continue;
            }
            match items.last_mut().filter(|_| whole.starts_with([' ', '\t'])) {
                Some(item) => item.text.extend(["\n", words]),
                None => items.push(Item { line, text: words.into() }),
            }
        }
        let if_open = |item: Item| Some(Item { text: unless_ticked(&item.text)?.into(), ..item });
        Self { items: items.into_iter().filter_map(if_open).collect(), skipped_lines: Vec::new() }
    }
}

/// Markdown takes a bullet only if a plain space follows it. Without one, an item would be taken for
/// a part of the item before it.
fn with_tidy_bullets(text: &str) -> String {
    let start =
        regex(r"(?m)^[\s--\n]*([-*+]|\d+[.)])?[\s--\n]*(\[[\s--\n]*.?[\s--\n]*\][\s--\n]*)?");
    let text = start.replace_all(text, |found: &Captures| found[0].replace('\u{a0}', " "));
    let text = regex(r"(?m)^([-*+])\[").replace_all(&text, "$1 [");
    match regex(r"(?m)^- ").is_match(&text) {
        true => regex(r"(?m)^-(\p{L})").replace_all(&text, "- $1").into(),
        false => text.into(),
    }
}

/// Returns the words after any box, unless that is ticked.
fn unless_ticked(words: &str) -> Option<&str> {
    let Some((mark, rest)) = words.strip_prefix('[').and_then(|it| it.split_once(']')) else {
        return Some(words);
    };
    match mark.trim() {
        _ if rest.starts_with('(') => Some(words),
        "" => Some(rest.trim_start()),
        "x" | "X" | "-" | "✓" | "✔" | "✔\u{fe0f}" | "✅" => None,
        _ => Some(words),
    }
}

/// These are the places of the file's blocks.
#[derive(Default)]
struct Blocks {
    items: Vec<Range<usize>>,
    /// These are headings, rules, comments and front matter.
    trimmings: Vec<Range<usize>>,
    others: Vec<Range<usize>>,
}

impl Blocks {
    fn of(text: &str) -> Self {
        let (mut blocks, mut depth, mut is_in_list) = (Self::default(), 0, false);
        let parser = Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);
        for (event, range) in parser.into_offset_iter() {
            match event {
                Event::Start(tag) => {
                    is_in_list = if depth == 0 { matches!(tag, Tag::List(_)) } else { is_in_list };
                    let source = text[range.clone()].trim();
                    match (depth, tag) {
                        (0, Tag::List(_)) => {}
                        // Several lines above a rule are tasks, although Markdown makes a heading of them.
                        (0, Tag::Heading { .. }) if source.lines().count() <= 2 => {
                            blocks.trimmings.push(range)
                        }
                        (0, Tag::MetadataBlock(_)) => blocks.trimmings.push(range),
                        (0, Tag::HtmlBlock) if source.starts_with("<!--") => {
                            blocks.trimmings.push(range)
                        }
                        (0, _) => blocks.others.push(range),
                        (1, Tag::Item) if is_in_list => blocks.items.push(range),
                        _ => {}
                    }
                    depth += 1;
                }
                Event::Rule => blocks.trimmings.push(range),
                Event::End(_) => depth -= 1,
                _ => {}
            }
        }
        blocks
    }
}

/// Returns an item without its marker and its indentation, unless it is ticked, struck out or empty.
fn item_text(item: &str) -> Option<String> {
    let (first, rest) = item.split_once('\n').unwrap_or((item, ""));
    let first = first.split_once([' ', '\t']).map_or("", |(_, words)| words.trim());
    let first = unless_ticked(first)?;
    if first.starts_with("~~") && first.ends_with("~~") {
        return None;
    }
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let least = rest.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let lines = rest.lines().map(|line| line.get(least..).unwrap_or_default());
    let text = [first].into_iter().chain(lines).collect::<Vec<_>>().join("\n");
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(file: &str) -> Vec<String> {
        Backlog::read(file).items.into_iter().map(|item| item.text).collect()
    }

    #[test]
    fn a_list_gives_its_open_items_with_all_that_is_indented_below_them() {
        let file = "---\ntitle: x\n---\n# Tonight\nSome words.\n\n- [ ] one\n  more\n\n  ```\n  - code\n  ```\n\
            - [x] done\n  - also done\n* two\n\t- part\n-\n\nLater\n=====\n<!--\n- hidden\n-->\n1. three\n2) [X] four";
        assert_eq!(texts(file), ["one\nmore\n\n```\n- code\n```", "two\n- part", "three"]);
        assert_eq!(Backlog::read(file).skipped_lines, [5]);
        let done = Backlog::read("- [x] a\n  - [ ] b\n- [-] c\n- [ ] ~~d~~");
        assert_eq!(done, Backlog { items: Vec::new(), skipped_lines: vec![2] });
    }

    #[test]
    fn a_slip_in_a_bullet_or_a_box_neither_loses_a_task_nor_makes_one() {
        for file in [
            "- [x] done\n-one\n- [ ] two",
            "- [ ] one\n-[ ] two\n-[x] done",
            "- [x] done\n-\u{a0}[\u{a0}]\u{a0}one\n1.\u{a0}two",
            "- [ x] done\n- one\n- [x ] done\n- [✓] done\n- [] two",
            "[ ] one\n[x] done\n  in part\ntwo",
        ] {
            assert_eq!(texts(file), ["one", "two"], "{file}");
        }
        assert_eq!(texts("- [x](a) is dead\n- [UI] slow"), ["[x](a) is dead", "[UI] slow"]);
        assert_eq!(texts("-v is ignored\nso is -q"), ["-v is ignored", "so is -q"]);
    }

    #[test]
    fn with_no_list_each_line_is_a_task() {
        assert_eq!(texts("a\n  - detail\nb"), ["a\n- detail", "b"]);
        assert_eq!(texts("a\nb\n---\nc\n\n***\n"), ["a", "b", "c"]);
        let file =
            "# Tonight\nfix *this*\n#12 is broken\n  since May\n\n> a quote\n\n<div> is wrong\n";
        assert_eq!(
            texts(file),
            ["fix *this*", "#12 is broken\nsince May", "> a quote", "<div> is wrong"]
        );
    }
}
