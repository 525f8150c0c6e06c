//! The stream decoders must take any bytes, and read them the same however they are split.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the host uses the rest of its files")]

#[path = "../../host/replay/array.rs"]
mod array;
#[path = "../../host/config"]
mod config {
    pub mod agent_needs;
    pub mod host_rule;
    pub mod runner;
    pub use runner::Profile;
}
#[path = "../../host/runner"]
mod runner {
    pub mod acp {
        pub mod calls;
    }
    pub mod claude {
        pub mod decode;
        pub mod failure;
    }
    pub mod lines;
    pub mod setback;
}
#[path = "../../host/model"]
mod model {
    pub mod agent;
}
#[path = "../../host/util"]
mod util {
    pub mod clock;
    pub mod json;
    pub mod text;
}

use std::collections::BTreeMap;
use std::sync::LazyLock;

use runner::acp::calls::Call;
use runner::claude::decode::decode;
use runner::lines;

static PROFILES: LazyLock<BTreeMap<String, config::Profile>> =
    LazyLock::new(config::runner::built_in);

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
