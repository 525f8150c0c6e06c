//! The stream decoders must take any bytes, and read them the same however they are split.

#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use hermes_agents::acp::calls::Call;
use hermes_agents::claude::decode::decode;
use hermes_agents::{array, lines};
use hermes_config::{Config, Profile};

static PROFILES: LazyLock<BTreeMap<String, Profile>> = LazyLock::new(|| Config::default().runners);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let is_array = array::opens_array(bytes) == Some(true);
    let whole = cut(bytes, bytes.len().max(1), is_array);
    assert_eq!(whole, cut(bytes, 1 + bytes.len() % 7, is_array));
    let mut call = Call::default();
    for line in whole {
        let Ok(object) = lines::object(&line) else { continue };
        decode(&object);
        call.update(&object.into());
        for profile in PROFILES.values() {
            call.translate("1", profile);
            call.result("1", profile);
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
