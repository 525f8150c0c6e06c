//! This module serves the operator's page. The page's files hold no data, so they need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use rust_embed::Embed;

#[derive(Embed)]
#[folder = "page"]
struct Assets;

pub fn is_asset(path: &str) -> bool {
    Assets::iter().any(|name| path_of(&name) == path)
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new();
    for name in Assets::iter() {
        let Some(file) = Assets::get(&name) else { continue };
        let reply = ([(CONTENT_TYPE, media_type(&name))], file.data);
        router = router.route(&path_of(&name), get(move || async move { reply }));
    }
    router
}

fn path_of(name: &str) -> String {
    if name == "index.html" { "/".into() } else { format!("/{name}") }
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}
