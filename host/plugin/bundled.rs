//! This module lists the components that are embedded in the binary.

pub const BUNDLED_ADAPTERS: [(&str, &[u8]); 2] = [
    ("bonfire-memory", include_bytes!("../../plugins/bonfire-memory.wasm")),
    ("telegram", include_bytes!("../../plugins/telegram.wasm")),
];

pub const BUNDLED_PATTERNS: [(&str, &[u8]); 10] = [
    ("code-change", include_bytes!("../../plugins/code-change.wasm")),
    ("code-question", include_bytes!("../../plugins/code-question.wasm")),
    ("code-review", include_bytes!("../../plugins/code-review.wasm")),
    ("dependency-upgrade", include_bytes!("../../plugins/dependency-upgrade.wasm")),
    ("general-task", include_bytes!("../../plugins/general-task.wasm")),
    ("hermes-bug-fix", include_bytes!("../../plugins/hermes-bug-fix.wasm")),
    ("meeting-capture", include_bytes!("../../plugins/meeting-capture.wasm")),
    ("research-doc", include_bytes!("../../plugins/research-doc.wasm")),
    ("reviewed-change", include_bytes!("../../plugins/reviewed-change.wasm")),
    ("write-tests", include_bytes!("../../plugins/write-tests.wasm")),
];
