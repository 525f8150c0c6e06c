//! The operator's page. Its files hold no data, so they need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/learning.js", SCRIPT, include_str!("page/learning.js")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/plugins.js", SCRIPT, include_str!("page/plugins.js")),
    ("/questions.js", SCRIPT, include_str!("page/questions.js")),
    ("/run.js", SCRIPT, include_str!("page/run.js")),
    ("/runs.js", SCRIPT, include_str!("page/runs.js")),
    ("/timeline.js", SCRIPT, include_str!("page/timeline.js")),
];

pub fn is_asset(path: &str) -> bool {
    ASSETS.iter().any(|(known, ..)| *known == path)
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.iter().fold(Router::new(), |router, &(path, kind, text)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, kind)], text) }))
    })
}
