//! The stream decoders must take any bytes, and read them the same however they are split.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the host uses the rest of its files")]

#[path = "../../host/replay/array.rs"]
mod array;
#[path = "../../host/runner/claude/decode.rs"]
mod decode;
#[path = "../../host/runner/lines.rs"]
mod lines;
#[path = "../../host/model"]
mod model {
    pub mod agent;
}
#[path = "../../host/util"]
mod util {
    pub mod text;
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let is_array = array::opens_array(bytes) == Some(true);
    let whole = cut(bytes, bytes.len().max(1), is_array);
    assert_eq!(whole, cut(bytes, 1 + bytes.len() % 7, is_array));
    for line in whole {
        if let Ok(object) = lines::object(&line) {
            decode::decode(&object);
        }
    }
});

fn cut(bytes: &[u8], piece_length: usize, is_array: bool) -> Vec<String> {
    let (mut elements, mut lines) = (array::Elements::default(), lines::Lines::default());
    let mut all = Vec::new();
    for piece in bytes.to_vec().chunks_mut(piece_length) {
        if is_array {
            elements.put_on_lines(piece);
        }
        all.extend(lines.feed(piece).flatten());
    }
    all.extend(lines.finish());
    all
}
