//! This module lists the components that are embedded in the binary.

pub const BUNDLED_OTHERS: [(&str, &[u8]); 5] = [
    ("no-secrets", include_bytes!("../bundled/no-secrets.wasm")),
    ("bonfire-memory", include_bytes!("../bundled/bonfire-memory.wasm")),
    ("gitea", include_bytes!("../bundled/gitea.wasm")),
    ("github", include_bytes!("../bundled/github.wasm")),
    ("telegram", include_bytes!("../bundled/telegram.wasm")),
];

pub const BUNDLED_PATTERNS: [(&str, &[u8]); 10] = [
    ("code-change", include_bytes!("../bundled/code-change.wasm")),
    ("code-question", include_bytes!("../bundled/code-question.wasm")),
    ("code-review", include_bytes!("../bundled/code-review.wasm")),
    ("dependency-upgrade", include_bytes!("../bundled/dependency-upgrade.wasm")),
    ("general-task", include_bytes!("../bundled/general-task.wasm")),
    ("hermes-bug-fix", include_bytes!("../bundled/hermes-bug-fix.wasm")),
    ("meeting-capture", include_bytes!("../bundled/meeting-capture.wasm")),
    ("research-doc", include_bytes!("../bundled/research-doc.wasm")),
    ("reviewed-change", include_bytes!("../bundled/reviewed-change.wasm")),
    ("write-tests", include_bytes!("../bundled/write-tests.wasm")),
];
