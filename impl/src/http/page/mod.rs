//! Serves the web page's own files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::{MethodRouter, get};

use super::Api;

/// Nothing from elsewhere, no framing, and no way to turn a string into markup.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! assets {
    ($router:expr, $($kind:literal: $($name:literal)+;)+) => {
        $router $($(.route(
            concat!("/assets/", $name),
            file($kind, include_str!(concat!("assets/", $name))),
        ))+)+
    };
}

pub(super) fn routes() -> Router<Api> {
    let page = file("text/html; charset=utf-8", include_str!("assets/index.html"));
    assets! {
        Router::new().route("/", page),
        "text/css; charset=utf-8": "style.css";
        "image/svg+xml": "icon.svg";
        "text/javascript; charset=utf-8":
            "api.js" "attention.js" "dom.js" "feedback.js" "history.js" "job-actions.js" "job.js"
            "jobs.js" "log-screen.js" "log-text.js" "log.js" "main.js" "nodes.js" "parts.js"
            "pass.js" "poll.js" "schedule-actions.js" "schedules.js" "steps.js" "time.js"
            "words.js";
    }
}

fn file(kind: &'static str, text: &'static str) -> MethodRouter<Api> {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
    ];
    get(async move || (headers, text))
}
