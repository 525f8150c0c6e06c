//! Others read the graph, so e-mail addresses and phone numbers stay out of it.

use regex_lite::Regex;

pub fn contacts(text: &str) -> String {
    let email = r"[^\s@<>()\[\],;:'\x22]+@[^\s@<>()\[\],;:'\x22]+\.[A-Za-z]{2,}";
    // A number is international, North American, or national with a leading zero. Dates and
    // versions fit none of these forms.
    let phone = r"\+\d([ .()-]{0,2}\d){7,14}|(\(\d{3}\) ?|\b\d{3}[ .-]?)\d{3}[ .-]?\d{4}\b|\b0\d{1,4}([ -]\d{2,8}){2,4}\b|\b0\d{2,4}[ /-]?\d{6,8}\b";
    let mask = |text: &str, source, mark| {
        Regex::new(source).expect("a valid expression").replace_all(text, mark).into_owned()
    };
    mask(&mask(text, email, "[e-mail]"), phone, "[phone]")
}
