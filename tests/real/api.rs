//! The API, as a program with only an HTTP library meets it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Home, Node};

pub fn fetch(node: &Node<'_>, token: &str, line: &str) -> reqwest::RequestBuilder {
    let (method, path) = line.split_once(' ').unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.request(method.parse::<Method>().unwrap(), format!("{}{path}", node.url));
    request.bearer_auth(token)
}

pub async fn send(
    node: &Node<'_>,
    token: &str,
    line: &str,
    body: impl Into<String>,
) -> (u16, Value) {
    let response = fetch(node, token, line).body(body.into()).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

#[tokio::test]
async fn every_documented_route_but_health_needs_the_token() {
    let home = Home::new();
    let node = home.serve("a", "");
    let (_, document) = send(&node, &node.token(), "GET /openapi.json", "").await;
    let mut lines = vec!["GET /openapi.json".to_owned(), "GET /elsewhere".to_owned()];
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.replace("{id}", "1").replace("{name}", "t");
        lines.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    assert!(lines.contains(&"POST /v1/jobs/1/stop".to_owned()));
    for line in lines {
        let expected = if line == "GET /health" { 200 } else { 401 };
        assert_eq!(send(&node, "guess", &line, "{}").await.0, expected, "{line}");
    }
}

#[tokio::test]
async fn one_request_submits_and_one_waits() {
    let home = Home::new();
    let node = home.serve("a", "");
    let token = node.token();
    let (_, job) =
        send(&node, &token, "POST /v1/jobs", r#"{"command": ["sh", "-c", "sleep 0.2; echo hi"]}"#)
            .await;
    assert_eq!((&job["id"], &job["status"]), (&json!(1), &json!("queued")));
    assert_eq!(send(&node, &token, "GET /v1/jobs/1?wait=30s", "").await.1["status"], "succeeded");
    let (_, log) = send(&node, &token, "GET /v1/jobs/1/log", "").await;
    assert_eq!(log["pieces"], json!([{"stream": "stdout", "dropped": 0, "base64": "aGkK"}]));
}

#[tokio::test]
async fn errors_have_a_code_and_say_whether_to_send_again() {
    let home = Home::new();
    let node = home.serve("a", "");
    let with = |field: &str, value: String| json!({"command": ["true"], field: value}).to_string();
    for (line, body, status, code) in [
        ("POST /v1/jobs", "{".to_owned(), 400, "bad-request"),
        ("POST /v1/jobs", "[".repeat(100_000), 400, "bad-request"),
        ("POST /v1/jobs", with("retrys", "1".into()), 400, "bad-request"),
        ("POST /v1/jobs", with("key", "k".repeat(257)), 400, "bad-request"),
        ("POST /v1/jobs", with("cwd", "x".repeat(1 << 20)), 400, "bad-request"),
        ("POST /v1/jobs", with("cwd", "x".repeat(4 << 20)), 413, "too-large"),
        ("GET /v1/jobs?limit=1001", String::new(), 400, "bad-request"),
        ("GET /v1/jobs/first", String::new(), 400, "bad-request"),
        ("POST /v1/jobs/18446744073709551615/stop", String::new(), 404, "no-such-job"),
        ("DELETE /v1/jobs/1", String::new(), 404, "no-such-route"),
    ] {
        let (got, answer) = send(&node, &node.token(), line, body).await;
        assert_eq!(
            (got, &answer["error"]["code"], &answer["error"]["retry"]),
            (status, &json!(code), &json!(false)),
            "{line}"
        );
    }
}
