//! Job files, placeholders and templates.

use serde_json::json;

use crate::harness::Home;

const GREET: &str = r#"
name = "grüße {{who}}"
command = ["printf", "<%s>", "{{who}}", "{{how:-höflich}}", '\{{who}}']
"#;

#[test]
fn file_gives_the_same_job_however_it_was_saved() {
    let home = Home::new();
    let node = home.serve("a", "");
    for text in [
        GREET.to_owned(),
        GREET.replace('\n', "\r\n"),
        format!("\u{feff}{}", GREET.replace('\n', "\r\n\r\n")),
    ] {
        home.write("job.toml", text);
        let ran = node.run("run --wait --key same --file job.toml --set 'who=$(touch x); 世界'");
        assert_eq!(ran.ok(), "<$(touch x); 世界><höflich><{{who}}>");
    }
    assert!(!home.path("x").exists());
    assert_eq!(node.show("1")["name"], "grüße $(touch x); 世界");
}

#[test]
fn bad_file_is_refused_with_its_line_or_its_cause_and_nothing_is_stored() {
    let home = Home::new();
    let node = home.serve("a", "");
    for (text, words) in [
        ("command = ['true']\r\n\r\nretrys = 2\r\n", "job.toml, line 3: unknown field `retrys`"),
        ("command = 'echo hi'", "line 1: expected a list"),
        ("command = ['true']\ntimeout = 'soon'", "line 2"),
        ("name = 'x'", "job.toml: there is no `command`"),
        ("command = ['true']\nenv = { A = '(hidden)' }", "put the real one back"),
        ("command = []", "the command is empty"),
        (
            "command = ['echo', '{{b}}', '{{a}}']\nenv = { C = '{{c}}' }",
            "no value was given for a, b, c",
        ),
        ("command = ['echo', '{{.State}}']", "is not a placeholder"),
        ("command = [\"a\\u0000\"]", "NUL"),
    ] {
        home.write("job.toml", text);
        node.run("run --file job.toml").fails(2, words);
    }
    assert_eq!(node.run("list --json").json()["jobs"], json!([]));
}

#[test]
fn plain_command_has_no_placeholders() {
    let home = Home::new();
    let node = home.serve("a", "");
    assert_eq!(node.run(r"run --wait -- printf %s '{{.State}} \{{a}}'").ok(), r"{{.State}} \{{a}}");
}

#[test]
fn restart_lays_new_values_over_the_last_and_each_attempt_shows_what_it_ran() {
    let home = Home::new();
    let node = home.serve("a", "");
    node.run("run --wait --set a=1 --set b=2 -- test {{a}} = {{b}}").fails(1, "failed");
    node.run("restart 1 --set c=1").fails(2, "no placeholder for c");
    node.run("restart 1 --wait --set a=3").fails(1, "failed");
    node.run("restart 1 --wait --set b=3").ok();
    let ran = Vec::from_iter(
        node.show("1")["attempts"].as_array().unwrap().iter().map(|a| a["command"].clone()),
    );
    assert_eq!(
        json!(ran),
        json!([["test", "1", "=", "2"], ["test", "3", "=", "2"], ["test", "3", "=", "3"]])
    );
}

#[test]
fn template_serves_every_node_and_cannot_be_dropped_under_a_live_job() {
    let home = Home::new();
    let (a, b) = (home.serve("a", ""), home.serve("b", ""));
    a.run("template add nap --key nap-{{time}} --env PASS=hunter2 -- sleep {{time}}").ok();
    a.run("template add nap -- true").fails(1, "a different template has this name");
    a.run("template add ../nap -- true").fails(2, "letters");
    b.run("run --template nap").fails(2, "no value was given for time");
    for _ in 0..2 {
        assert_eq!(b.run("run --template nap --set time=600").ok(), "1");
    }
    let shown = a.run("template show nap").ok() + &a.run("template list --json").ok();
    assert!(shown.contains("PASS") && !shown.contains("hunter2"), "{shown}");

    a.run("template update nap -- echo new").ok();
    assert_eq!(a.show("1")["attempts"][0]["command"], json!(["sleep", "600"]));
    assert_eq!(b.run("run --wait --template nap").ok(), "new");
    assert_eq!(a.run("list --template nap --json").json()["jobs"].as_array().unwrap().len(), 2);
    a.run("template drop nap").fails(1, "job 1 was made from this template");
    a.run("stop 1 --wait").ok();
    a.run("template drop nap").ok();
    b.run("run --template nap").fails(1, "no such template");
}
