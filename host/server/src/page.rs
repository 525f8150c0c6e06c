//! This module serves the operator's page. The page's files hold no data, so they need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

/// Lists each file's path and text.
macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[("/", include_str!("../page/index.html")), $((concat!("/", $name), include_str!(concat!("../page/", $name)))),*]
    };
}

/// The list leaves out `types.js`, which is only for the type checker.
const ASSETS: &[(&str, &str)] = files![
    "icon.svg", "style.css", "views.css", "actions.js", "address.js", "advice.js", "api.js",
    "diff.js", "dom.js", "drafts.js", "format.js", "host.js", "learning.js", "main.js",
    "markup.js", "new-task.js", "plot.js", "plugin-actions.js", "plugins.js", "powers.js",
    "question-card.js", "questions.js", "result.js", "review.js", "run-actions.js",
    "run-controls.js", "run.js", "runs.js", "session.js", "status.js", "steps.js", "thread.js",
    "timeline.js",
];

pub fn is_asset(path: &str) -> bool {
    ASSETS.iter().any(|(known, _)| *known == path)
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.iter().fold(Router::new(), |router, &(path, text)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, media_type(path))], text) }))
    })
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}
