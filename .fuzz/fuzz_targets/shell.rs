//! The gate's shell reader must take any text without a crash, within its budget.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the host uses the rest of its files")]

#[path = "../../host/gate"]
mod gate {
    pub mod budget;
    pub mod resolve;
    pub mod shell;
}
#[path = "../../host/util"]
mod util {
    pub mod path;
    pub mod text;
}

use gate::budget::Budget;
use gate::shell::{Context, commands};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let script = String::from_utf8_lossy(bytes);
    commands(&script, Context::new("/work".as_ref()), &Budget::default());
});
