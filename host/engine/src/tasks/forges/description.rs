//! Updates the host's part of a pull request's description, and keeps what people have written.

use hermes_util::text::short_digest;

const OPENING: &str = "<!-- hermes-host ";
const CLOSING: &str = "<!-- /hermes-host -->";

/// The host's earlier part is replaced only if nobody has edited it. Otherwise it is theirs now.
pub fn updated(present: &str, own: &str) -> String {
    let present = present.replace("\r\n", "\n");
    let untouched = present.rfind(OPENING).and_then(|start| {
        let (digest, rest) = present[start + OPENING.len()..].split_once(" -->")?;
        let (text, after) = rest.split_once(CLOSING)?;
        (short_digest(text.trim()) == digest).then_some((&present[..start], after))
    });
    let (before, after) = untouched.unwrap_or((&present, ""));
    let part = format!("{OPENING}{} -->\n{}\n\n{CLOSING}", short_digest(own.trim()), own.trim());
    format!("{}\n\n{part}{after}", before.trim_end()).trim_start().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_host_wrote_is_replaced() {
        let first = updated("", "One.\nMore.");
        assert_eq!(updated(&first, "Two."), updated("", "Two."));
        let framed = format!("Mine.\n\n{first}\nAlso mine.").replace('\n', "\r\n");
        assert_eq!(
            updated(&framed, "Two."),
            format!("Mine.\n\n{}\nAlso mine.", updated("", "Two."))
        );
        let edited = first.replace("More.", "My words.");
        let third = updated(&updated(&edited, "Two."), "Three.");
        assert_eq!(third, format!("{edited}\n\n{}", updated("", "Three.")));
    }
}
