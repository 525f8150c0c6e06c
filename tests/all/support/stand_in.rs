use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;

/// A stand-in plays an outside service on loopback. It answers as the test says, and keeps what it
/// hears.
pub struct StandIn {
    pub url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
    _runtime: tokio::runtime::Runtime,
}

#[derive(Clone, Debug)]
pub struct Heard {
    pub path: String,
    pub authorization: String,
    pub body: Value,
    /// The stand-in answered with this status.
    pub status: u16,
}

impl StandIn {
    /// `answer` gets a request, and all the requests before it.
    pub fn start(
        answer: impl Fn(&Heard, &[Heard]) -> (u16, Value) + Send + Sync + 'static,
    ) -> Self {
        let (heard, answer) = (Arc::new(Mutex::new(Vec::new())), Arc::new(answer));
        let log = heard.clone();
        let handle = move |uri: Uri, headers: HeaderMap, body: String| async move {
            let authorization =
                headers.get("authorization").map_or("", |it| it.to_str().unwrap()).into();
            let request = Heard {
                path: uri.to_string(),
                authorization,
                body: body.parse().unwrap_or_default(),
                status: 0,
            };
            let mut log = log.lock().unwrap();
            let (status, body) = answer(&request, &log);
            log.push(Heard { status, ..request });
            (
                StatusCode::from_u16(status).unwrap(),
                [("retry-after", "1"), ("location", "/elsewhere")],
                body.to_string(),
            )
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
        Self { url, heard, _runtime: runtime }
    }

    /// Returns the requests to paths that end like this, which the stand-in answered with 200.
    pub fn took(&self, ending: &str) -> Vec<Heard> {
        self.heard()
            .into_iter()
            .filter(|it| it.status == 200 && it.path.ends_with(ending))
            .collect()
    }

    pub fn heard(&self) -> Vec<Heard> {
        self.heard.lock().unwrap().clone()
    }
}
