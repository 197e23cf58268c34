//! The verifying commands, as a user runs them.

use std::process::Command;

use serde_json::Value;

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.out, self.err))
    }
}

/// Runs the words of `line` in `folder`.
fn jobproof_in(folder: &std::path::Path, line: &str) -> Ran {
    let output = Command::new(env!("CARGO_BIN_EXE_jobproof"))
        .args(line.split(' '))
        .current_dir(folder)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

fn jobproof(line: &str) -> Ran {
    jobproof_in(&std::env::temp_dir(), line)
}

fn replay(contents: impl AsRef<[u8]>) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.toml"), contents).unwrap();
    jobproof_in(folder.path(), "replay s.toml")
}

const SCENARIO: &str = r#"format = 1
design = "jobproof"
executor = "held"
nodes = 2
steps = [
  { do = "submit", node = "A", job = "naïve" },
  { do = "register", node = "A", job = "naïve", fate = "reply-lost" },
]
"#;

#[test]
fn designs_lists_the_shipped_one_first() {
    assert_eq!(jobproof("designs --json").json()["designs"][0]["name"], "jobproof");
}

#[test]
fn check_that_holds_exits_0() {
    let ran = jobproof("check --attempts 1 --json");
    assert_eq!((ran.code, &ran.json()["complete"]), (0, &Value::Bool(true)));
    assert_eq!(ran.json()["guarantees"]["no-lost-stop"], "holds");
}

#[test]
fn what_a_blind_executor_cannot_hold_is_shown_and_is_no_failure() {
    let ran = jobproof("check --executor blind --attempts 1 --json");
    assert_eq!(
        (ran.code, ran.json()["guarantees"]["no-orphan"].as_str()),
        (0, Some("not-promised"))
    );
    assert_eq!(ran.json()["counterexamples"]["no-orphan"][0]["do"], "submit");
}

#[test]
fn check_that_is_cut_short_exits_3_and_says_undecided() {
    let ran = jobproof("check --nodes 4 --faults 4 --attempts 3 --time-limit 100ms");
    assert_eq!((ran.code, ran.out.matches("undecided").count()), (3, 6), "{}", ran.out);
}

#[test]
fn story_names_the_step_that_breaks_each_guarantee() {
    let ran = replay(include_str!("scenarios/lease-takeover-breaks-no-double-submission.toml"));
    for told in ["Step 9 breaks no-lost-job", "Step 13 breaks no-double-submission"] {
        assert!(ran.out.contains(told), "{}", ran.out);
    }
}

#[test]
fn saved_failure_replays_to_the_same_broken_guarantee() {
    for command in ["check", "sim --seeds 0..4"] {
        let folder = tempfile::tempdir().unwrap();
        let found =
            jobproof_in(folder.path(), &format!("{command} --design stop-in-memory --save s.toml"));
        assert!(found.code == 1 && found.out.contains("   1. A user submits"), "{}", found.out);
        assert!(found.out.contains("This breaks no-lost-stop"), "{}", found.out);
        let replayed = jobproof_in(folder.path(), "replay s.toml --json");
        assert_eq!(
            (replayed.code, replayed.json()["guarantees"]["no-lost-stop"].as_str()),
            (1, Some("broken"))
        );
    }
}

#[test]
fn failure_is_printed_with_a_command_that_repeats_it() {
    let first = jobproof(
        "sim --design lease-takeover --executor findable --only crash,pause --seeds 5..15 --json",
    )
    .json();
    let failure = &first["failures"][0];
    let command = failure["command"].as_str().unwrap().strip_prefix("jobproof ").unwrap();
    assert_eq!(&jobproof(&format!("{command} --json")).json()["failures"][0], failure);
}

#[test]
fn same_seeds_give_the_same_hash_in_another_process_on_other_threads() {
    let hash = |arguments| jobproof(&format!("sim --json {arguments}")).json()["hash"].clone();
    assert_eq!(hash("--seeds 0..24 --threads 1"), hash("--seeds 0..24 --threads 3"));
    assert_ne!(hash("--seeds 0..2"), hash("--seeds 1..3"));
}

#[test]
fn scenario_as_an_editor_saves_it_gives_the_same_result() {
    let (clean, saved) =
        (replay(SCENARIO), replay(format!("\u{feff}{}", SCENARIO.replace('\n', "\r\n\r\n"))));
    assert_eq!((clean.code, saved.code, &clean.out), (0, 0, &saved.out));
}

#[test]
fn damaged_scenario_exits_2_and_names_the_line() {
    for (from, to, message) in [
        ("format = 1", "format = 2\nnews = 1", "line 1: this is format 2"),
        ("\"jobproof\"", "\"jobpoof\"", "line 2: there is no design named"),
        ("nodes = 2", "nodes = 0", "line 4: `nodes` must be"),
        ("\"submit\", node = \"A\"", "\"submit\", node = \"C\"", "line 6: there is no node C"),
        ("\"submit\", node = \"A\"", "\"submit\"", "line 6: `submit` needs a `node`"),
        ("\"register\"", "\"regsiter\"", "line 7: unknown variant `regsiter`"),
        ("fate =", "fat =", "line 7: unknown field `fat`"),
        ("\"reply-lost\" },", "\"reply-lost },", "line 7: "),
    ] {
        let ran = replay(SCENARIO.replace(from, to));
        assert!(
            ran.code == 2 && ran.err.contains(&format!("s.toml, {message}")),
            "{to}: {}",
            ran.err
        );
    }
    assert!(replay(b"format = 1\n# na\xefve\n").err.contains("line 2 is not UTF-8"));
}

#[test]
fn step_that_cannot_apply_exits_3_and_says_what_could() {
    let ran = replay(SCENARIO.replace("\"register\"", "\"start\""));
    assert!(
        ran.code == 3 && ran.out.contains("step 2 cannot apply") && ran.out.contains("`register`"),
        "{}",
        ran.out
    );
}

#[test]
fn bad_arguments_exit_2() {
    for line in [
        "check --design nope",
        "check --nodes 0",
        "check --design register-then-submit --executor held",
        "sim --seeds 5..5",
        "replay missing.toml",
    ] {
        assert_eq!(jobproof(line).code, 2, "{line}");
    }
}

#[test]
fn choices_that_a_check_never_comes_to_get_no_clean_verdict() {
    let folder = tempfile::tempdir().unwrap();
    let check = |design: &str| {
        std::fs::write(folder.path().join("d.toml"), design).unwrap();
        let ran =
            jobproof_in(folder.path(), "check --design d.toml --nodes 1 --no-remedies --json");
        (ran.code, ran.json()["unchecked"].to_string())
    };
    assert_eq!(check("choices.submit_error = 'resubmit'"), (1, "[]".into()));
    assert_eq!(check("executor = 'findable'\nchoices.cursor = 'memory'"), (1, "[]".into()));
    assert_eq!(
        check("executor = 'held'\nchoices = { not_found = 'fail', cursor = 'memory' }"),
        (3, r#"["--model schedule","--executor findable"]"#.into())
    );
}

#[test]
fn design_file_is_checked_mended_simulated_replayed_and_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let (run, path) = (|line| jobproof_in(folder.path(), line), |name| folder.path().join(name));
    assert_eq!([run("designs --init").code, run("designs --init").code], [0, 2]);
    assert_eq!(run("check --design design.toml").code, 0);
    let template = std::fs::read_to_string(path("design.toml")).unwrap();
    let flawed = template.replace(r#"submit_error = "unknown""#, r#"submit_error = "Resubmit""#);
    std::fs::write(path("design.toml"), format!("\u{feff}{}", flawed.replace('\n', "\r\n")))
        .unwrap();
    let checked = run("check --design design.toml --save s.toml --json");
    let remedies = &checked.json()["remedies"]["no-double-submission"]["holds_with"];
    assert_eq!(checked.code, 1);
    for remedy in [r#"submit_error = "unknown""#, r#"executor = "held""#] {
        assert!(remedies.as_array().unwrap().contains(&remedy.into()), "{remedies}");
    }
    assert_eq!(run("sim --design design.toml --seeds 0..6 --history h.jsonl").code, 1);
    assert_eq!(run("audit h.jsonl --json").json()["guarantees"]["no-double-submission"], "broken");

    std::fs::write(path("design.toml"), template.replace(r#"keys = "unique""#, r#"keys = "some""#))
        .unwrap();
    let refused = run("check --design design.toml");
    assert!(
        refused.code == 2
            && refused.err.contains("design.toml, line ")
            && refused.err.contains("while-live"),
        "{}",
        refused.err
    );

    let scenario = std::fs::read_to_string(path("s.toml")).unwrap();
    std::fs::write(path("s.toml"), scenario.replace("j1", "<script>")).unwrap();
    assert_eq!(run("replay s.toml --html s.html").code, 1);
    let page = std::fs::read_to_string(path("s.html")).unwrap();
    assert!(
        page.contains("&lt;script&gt;")
            && page.contains("row breaks")
            && page.contains("move fault"),
        "{page}"
    );
    assert!(!page.contains("<script") && !page.contains("http"));
}

#[tokio::test]
async fn explorer_tells_each_move_in_words() {
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_jobproof"));
    let mut explorer = command
        .args(["check", "--explore", "0", "--json"])
        .stdout(std::process::Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(
        explorer.stdout.take().unwrap(),
    ));
    let up: Value = serde_json::from_str(&lines.next_line().await.unwrap().unwrap()).unwrap();
    let (url, client) =
        (up["url"].as_str().unwrap(), reqwest::Client::builder().no_proxy().build().unwrap());
    assert!(url.starts_with("http://127.0.0.1:"));
    for _ in 0..500 {
        if let Ok(moves) = client.get(format!("{url}/.states/0")).send().await {
            return assert!(moves.text().await.unwrap().contains("A user submits j1 to node A"));
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    panic!("it never answered");
}

#[test]
fn manual_draws_the_lifecycle_that_the_model_has() {
    use jobproof_model::lifecycle::Status;
    use strum::VariantArray;
    let moves = Status::VARIANTS
        .iter()
        .flat_map(|&from| Status::VARIANTS.iter().map(move |&to| (from, to)));
    let arrows: String = moves
        .filter(|&(from, to)| from != to && from.may_become(to))
        .map(|(from, to)| format!("  {from} --> {to}\n"))
        .collect();
    let diagram =
        format!("```mermaid\nstateDiagram-v2\n  direction LR\n  [*] --> queued\n{arrows}```");
    assert!(
        include_str!("../docs/guarantees.md").contains(&diagram),
        "put this in the manual:\n{diagram}"
    );
}
