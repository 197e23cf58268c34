//! An HTTP proxy before the API server. It notes calls, holds them up, and serves pods' logs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use tokio::sync::{Notify, watch};

use super::control_plane::Admin;
use super::players::Pods;

pub struct Proxy {
    admin: Admin,
    pods: Pods,
    /// Each as "METHOD PATH BODY".
    pub calls: Mutex<Vec<String>>,
    trap: Mutex<Option<Arc<Trap>>>,
}

/// Catches one call, whose caller then gets no answer.
pub struct Trap {
    catches: Mutex<Box<dyn FnMut(&str) -> bool + Send>>,
    release: Notify,
    stage: watch::Sender<Stage>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Stage {
    Set,
    Holding,
    Delivered(StatusCode),
}

impl Trap {
    pub fn stage(&self) -> Stage {
        *self.stage.borrow()
    }

    /// Lets the call through to the server, now or as soon as it comes.
    pub fn release(&self) {
        self.release.notify_one();
    }
}

impl Proxy {
    /// Returns its URL too.
    pub async fn start(admin: Admin, pods: Pods) -> (Arc<Self>, String) {
        let proxy = Arc::new(Self { admin, pods, calls: Mutex::default(), trap: Mutex::default() });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(relay).with_state(proxy.clone()))
                .into_future(),
        );
        (proxy, url)
    }

    pub fn trap(&self, catches: impl FnMut(&str) -> bool + Send + 'static) -> Arc<Trap> {
        let trap = Trap {
            catches: Mutex::new(Box::new(catches)),
            release: Notify::new(),
            stage: watch::Sender::new(Stage::Set),
        };
        self.trap.lock().unwrap().insert(Arc::new(trap)).clone()
    }

    fn log(self: Arc<Self>, pod: String, follows: bool) -> Response {
        let life = move || self.pods.lock().unwrap()[&pod].clone();
        if life().is_gone {
            return StatusCode::NOT_FOUND.into_response();
        }
        let end = stream::once(async move {
            while follows && life().finished_at.is_none() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            if life().finished_at.is_some() {
                "2027-01-02T03:04:06.000000000Z goodbye\n"
            } else {
                ""
            }
        });
        Body::from_stream(
            stream::iter(["2027-01-02T03:04:05.000000000Z hello\n"]).chain(end).map(Ok::<_, !>),
        )
        .into_response()
    }
}

async fn relay(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    let call = format!("{} {} {}", head.method, head.uri, String::from_utf8_lossy(&body));
    proxy.calls.lock().unwrap().push(call.clone());
    let sending = proxy.admin.http.request(head.method, format!("{}{}", proxy.admin.url, head.uri));
    let sending = sending.headers(head.headers).body(body).send();

    let trap = proxy.trap.lock().unwrap().take_if(|trap| trap.catches.lock().unwrap()(&call));
    if let Some(trap) = trap {
        tokio::spawn(async move {
            trap.stage.send_replace(Stage::Holding);
            trap.release.notified().await;
            trap.stage.send_replace(Stage::Delivered(sending.await.unwrap().status()));
        });
        return std::future::pending().await;
    } else if let Some(pod) = head.uri.path().strip_suffix("/log") {
        return proxy.log(pod.rsplit('/').next().unwrap().into(), call.contains("follow=true"));
    }
    let response = sending.await.unwrap();
    let status = response.status();
    let chunks = stream::unfold(response, |mut response| async {
        Some((response.chunk().await.transpose()?, response))
    });
    (status, Body::from_stream(chunks)).into_response()
}
