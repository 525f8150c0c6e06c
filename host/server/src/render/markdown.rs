//! This module turns Markdown into a tree of a few harmless elements.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;
use utoipa::ToSchema;

use hermes_util::text::printable;

/// A node is either text or an element.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = Markup)]
pub enum Node {
    Text(String),
    Element(Element),
}

#[derive(Serialize, ToSchema)]
pub struct Element {
    /// The tag is the element's name in HTML.
    tag: &'static str,
    /// A link's address is always `http`, `https` or `mailto`.
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    /// A list starts at this number.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    #[schema(no_recursion)]
    children: Vec<Node>,
}

/// HTML in the text stays text, and a picture becomes a link, so that nothing is ever fetched.
pub fn render(text: &str) -> Vec<Node> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut tree = Tree { top: Vec::new(), open: Vec::new(), too_deep: 0 };
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(tag) => tree.start(tree.element_for(&tag)),
            Event::End(_) => tree.end(),
            Event::Code(code) => {
                tree.start(Element::new("code"));
                tree.write(&code);
                tree.end();
            }
            Event::Rule => {
                tree.start(Element::new("hr"));
                tree.end();
            }
            Event::SoftBreak | Event::HardBreak => tree.write("\n"),
            Event::TaskListMarker(is_done) => tree.write(if is_done { "☑ " } else { "☐ " }),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => tree.write(&text),
        }
    }
    tree.top
}

struct Tree {
    top: Vec<Node>,
    open: Vec<Element>,
    /// This many open elements have been left out for their depth. Their text is kept.
    too_deep: usize,
}

impl Tree {
    fn element_for(&self, tag: &Tag) -> Element {
        let is_in = |name: &str| self.open.iter().any(|element| element.tag == name);
        match tag {
            Tag::Paragraph => Element::new("p"),
            // All headings in the text rank below the page's own.
            Tag::Heading { .. } => Element::new("h3"),
            Tag::BlockQuote(_) => Element::new("blockquote"),
            Tag::CodeBlock(_) | Tag::HtmlBlock => Element::new("pre"),
            Tag::List(None) => Element::new("ul"),
            Tag::List(start) => Element { start: *start, ..Element::new("ol") },
            Tag::Item => Element::new("li"),
            Tag::Table(_) => Element::new("table"),
            Tag::TableHead => Element::new("thead"),
            Tag::TableRow => Element::new("tr"),
            Tag::TableCell if is_in("thead") => Element::new("th"),
            Tag::TableCell => Element::new("td"),
            Tag::Emphasis => Element::new("em"),
            Tag::Strong => Element::new("strong"),
            Tag::Strikethrough => Element::new("del"),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } if !is_in("a") => {
                match safe_address(dest_url) {
                    None => Element::new("span"),
                    href => Element { href, ..Element::new("a") },
                }
            }
            _ => Element::new("span"),
        }
    }

    fn start(&mut self, element: Element) {
        match self.open.len() < DEEPEST {
            true => self.open.push(element),
            false => self.too_deep += 1,
        }
    }

    fn end(&mut self) {
        if self.too_deep > 0 {
            self.too_deep -= 1;
        } else if let Some(element) = self.open.pop() {
            self.children().push(Node::Element(element));
        }
    }

    fn write(&mut self, text: &str) {
        let (text, children) = (printable(text), self.children());
        match children.last_mut() {
            Some(Node::Text(earlier)) => earlier.push_str(&text),
            _ => children.push(Node::Text(text)),
        }
    }

    fn children(&mut self) -> &mut Vec<Node> {
        self.open.last_mut().map_or(&mut self.top, |element| &mut element.children)
    }
}

impl Element {
    fn new(tag: &'static str) -> Self {
        Self { tag, href: None, start: None, children: Vec::new() }
    }
}

fn safe_address(text: &str) -> Option<String> {
    let url: reqwest::Url = text.parse().ok()?;
    matches!(url.scheme(), "http" | "https" | "mailto").then(|| url.into())
}

const DEEPEST: usize = 20;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn inside_paragraph(text: &str) -> serde_json::Value {
        json!(render(text))[0]["children"].clone()
    }

    #[test]
    fn nothing_in_the_text_can_run_or_be_fetched() {
        assert_eq!(inside_paragraph("a <b onclick=x>c</b>"), json!(["a <b onclick=x>c</b>"]));
        assert_eq!(inside_paragraph("a&#x202e;b"), json!(["a\\u{202e}b"]));
        for address in ["javascript:x", "JaVa&#9;script:x", "data:text/html,x", "#token=x", "/v1"] {
            let link = inside_paragraph(&format!("[a]({address})"));
            assert_eq!(link, json!([{ "tag": "span", "children": ["a"] }]), "{address}");
        }
        assert_eq!(
            inside_paragraph("![a](https://example.org/b.png)"),
            json!([{ "tag": "a", "href": "https://example.org/b.png", "children": ["a"] }])
        );
    }

    #[test]
    fn endless_nesting_is_flattened_and_keeps_its_text() {
        let tree = json!(render(&format!("{} deep", ">".repeat(50_000)))).to_string();
        assert_eq!(tree.matches("blockquote").count(), DEEPEST);
        assert!(tree.contains("deep"));
    }
}
