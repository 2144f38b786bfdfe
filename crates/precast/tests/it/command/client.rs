//! The commands that read and write records.

use std::{
    collections::BTreeSet,
    fs,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{client::Front, harness::*};

/// A running server with one registered identity.
pub(super) struct Session {
    pub(super) process: Process,
    pub(super) folder: TempDir,
    pub(super) root: String,
}

impl Session {
    pub(super) fn start() -> Self {
        Self::with("")
    }

    pub(super) fn with(flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut session = Self {
            process: Process::serve(folder.path(), &format!("--registration open {flags}")),
            folder,
            root: String::new(),
        };
        succeeds(&mut session.run("identity new"));
        session.root =
            format!("cckv://{}", json_lines(&mut session.run("register"))[0]["ccid"].as_str().unwrap());
        session
    }

    pub(super) fn guest(&self, arguments: &str) -> Command {
        let mut command = precast(self.folder.path(), arguments);
        command.env("PRECAST_SERVER", &self.process.url);
        command
    }

    pub(super) fn run(&self, arguments: &str) -> Command {
        self.guest(&format!("--identity me.json {arguments}"))
    }

    /// Registers another identity, whose key file is `NAME.json`, and gives its CCID.
    pub(super) fn join(&self, name: &str) -> String {
        succeeds(&mut self.as_user(name, "identity new"));
        json_lines(&mut self.as_user(name, "register"))[0]["ccid"].as_str().unwrap().to_owned()
    }

    pub(super) fn as_user(&self, name: &str, arguments: &str) -> Command {
        self.guest(&format!("--identity {name}.json {arguments}"))
    }

    /// Whether a user, or with "" a guest, may read a record of the first identity's.
    #[track_caller]
    pub(super) fn is_readable_by(&self, name: &str, path: &str) -> bool {
        let get = format!("get {}/{path}", self.root);
        let output =
            if name.is_empty() { self.guest(&get) } else { self.as_user(name, &get) }.output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() || message.contains("403"), "{message}");
        output.status.success()
    }

    #[track_caller]
    pub(super) fn is_public(&self, path: &str) -> bool {
        self.is_readable_by("", path)
    }

    /// Runs commands that have to succeed with nothing to say.
    #[track_caller]
    pub(super) fn quietly(&self, commands: &[&str]) {
        for command in commands {
            assert_eq!(notes(&mut self.run(command)), "", "{command}");
        }
    }

    pub(super) fn paths(&self, arguments: &str) -> Vec<String> {
        let items = json_lines(&mut self.run(arguments));
        items.iter().map(|item| item["cckv"].as_str().unwrap()[self.root.len() + 1..].to_owned()).collect()
    }
}

#[test]
fn put_get_and_rm() {
    let session = Session::start();
    let value = |key: &str| json_lines(&mut session.run(&format!("get {key} --value"))).remove(0);
    for (given, expected) in [
        ("hello", json!("hello")),
        ("-5", json!(-5)),
        ("{\"a\":[1]}", json!({"a": [1]})),
        ("42 --text", json!("42")),
    ] {
        succeeds(&mut session.run(&format!("put a {given}")));
        assert_eq!(value("/a"), expected);
    }
    succeeds(feeding(
        &mut session.run("put d/b --policy private --schema s --distributes feed"),
        "two\r\nlines\r\n",
    ));
    assert_eq!(value(&format!("{}/d/b", session.root)), "two\r\nlines");
    fails(&mut session.guest(&format!("get {}/d/b", session.root)), "403");

    fails(&mut session.run("put a [0.1234567890123456789012]"), "write it as a string");
    succeeds(&mut session.run(r#"put a ["\"12345678901234567890123",18446744073709551615]"#));
    fails(session.guest("get a").env("PRECAST_IDENTITY", ""), "a guest has no namespace");
    fails(&mut session.run("put a {broken"), "--text");
    fails(&mut session.run("put a 1 --policy privat"), "give private");
    fails(&mut session.run("put a//b 1"), "empty segment");
    fails(&mut session.guest("put a 1"), "--identity");
    fails(&mut session.guest("get a"), "a guest has no namespace");
    fails(&mut session.run("rm cckv://elsewhere.test/a"), "holds nothing");
    succeeds(&mut session.run("rm d/*"));
    fails(&mut session.run("rm d/b"), "404");
    assert_eq!(session.paths("ls"), ["a"]);
}

#[test]
fn a_file_of_records_is_written_in_batches_and_listed_exactly_once() {
    let session = Session::start();
    let lines: String = (0..1100)
        .map(|number| format!("{}\r\n\r\n", json!({"key": format!("n/{number}"), "value": number})))
        .collect();
    let utf16: Vec<u8> = format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(session.folder.path().join("n.jsonl"), utf16).unwrap();
    for (last, cause) in [
        (r#"{"key": "a*", "value": 1}"#, "line 2201: key"),
        (r#"{"key": "a"}"#, "line 2201: missing field `value`"),
        ("{", "line 2201: invalid JSON"),
    ] {
        fails(feeding(&mut session.run("put --from -"), &format!("{lines}{last}")), cause);
    }
    assert_eq!(session.paths("ls").len(), 0);

    assert_eq!(json_lines(&mut session.run("put --from n.jsonl")).len(), 1100);
    let items = json_lines(&mut session.run("query --parent n/ --order ASC --all"));
    let documents: Vec<Value> =
        items.iter().map(|item| serde_json::from_str(item["document"].as_str().unwrap()).unwrap()).collect();
    assert!(documents.iter().map(|document| document["value"].as_u64().unwrap()).eq(0..1100));
    assert_eq!(
        documents.iter().map(|document| document["createdAt"].to_string()).collect::<BTreeSet<_>>().len(),
        1100
    );

    let mut reader_leaves =
        session.run("query --prefix n --all").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(reader_leaves.stdout.take());
    let output = reader_leaves.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());

    let mixed = "{\"key\": \"ok\", \"value\": 1}\n{\"key\": \"cckv://elsewhere.test/a\", \"value\": 1}";
    fails(feeding(&mut session.run("put --from -"), mixed), "only 1 of 2 records were stored: line 2: 421");
}

#[test]
fn query_takes_every_parameter_and_times_as_people_say_them() {
    let session = Session::start();
    for (key, schema) in [("d/b", "s"), ("d/a", "t"), ("d/c/e", "s")] {
        succeeds(&mut session.run(&format!("put {key} 1 --schema {schema}")));
    }
    let ccid = &session.root["cckv://".len()..];
    for (arguments, expected) in [
        ("--prefix d --since 2h --verify".into(), "d/c/e d/a d/b"),
        ("--prefix d --until 2H".into(), ""),
        ("--prefix cckv:// --since 2020-01-01 --until 2260-01-01T00:00:00+09:00 --limit 1".into(), "d/c/e"),
        (format!("--parent {ccid}/d --schema s --author {ccid}"), "d/b"),
        ("--parent d --orderby key --order asc --since d/b".into(), "d/b d/c"),
    ] {
        assert_eq!(session.paths(&format!("query {arguments}")).join(" "), expected, "{arguments}");
    }
    let today = &precast_protocol::Time::from(std::time::SystemTime::now()).to_string()[..10];
    assert_eq!(session.paths(&format!("query --prefix d --until {today}")).len(), 3);
    fails(&mut session.run("query --prefix d --since 2026-08-01T12:00"), "time zone");
    fails(&mut session.run("query --prefix d --since 01/02/2026"), "--since");
    fails(&mut session.run("query --prefix d --orderby key"), "--parent");
    fails(&mut session.run("query --prefix d --parent d"), "cannot be used with");
}

#[tokio::test(flavor = "multi_thread")]
async fn tree_sends_one_batch_for_each_level() {
    let alice = Server::start().await.user().await;
    alice.put(&["a", "a/x/1", "a/y", "b/z/2", "b/z/3"]).await;
    let front = Front::plain(&alice.server).await;
    let tree = |more: &str| {
        json_lines(&mut precast(
            &std::env::temp_dir(),
            &format!("tree {} --server {} {more}", alice.root(), front.url),
        ))
    };
    let keys: Vec<_> = tree("").iter().map(|item| item["cckv"].clone()).collect();
    assert_eq!(keys, ["a", "a/x", "a/x/1", "a/y", "b", "b/z", "b/z/2", "b/z/3"].map(|path| alice.key(path)));
    assert_eq!(front.paths(), ["/api/v2/query", "/api/v2/batch", "/api/v2/batch", "/api/v2/batch"]);
    assert_eq!(tree("--depth 1").len(), 2);
}

#[test]
fn batch_answers_each_line_and_sends_nothing_if_one_is_bad() {
    let session = Session::start();
    let signed = json_lines(&mut session.run("put a 1")).remove(0);
    let lines = [
        json!({"id": "doc", "path": format!("/api/v2/resolve?uri={}/a", session.root)}).to_string(),
        String::new(),
        json!({"path": "/api/v2/commit", "body": signed}).to_string(),
        json!({"id": 7, "method": "put", "path": "/api/v2/query?prefix=é #"}).to_string(),
    ];
    let input = lines.join("\r\n");
    let answers = json_lines(feeding(&mut session.run("batch"), &input));
    assert_eq!(answers[0], json!({"id": "doc", "status": 200, "body": signed}));
    assert_eq!(
        answers[1..].iter().map(|it| json!([it["id"], it["status"]])).collect::<Vec<_>>(),
        [json!([3, 200]), json!([7, 405])]
    );
    fails(feeding(&mut session.run("batch --fail"), &input), "1 of 3");

    for (line, cause) in [
        (r#"{"id": 7, "path": "/"}"#, "line 5: the id 7 is also that of line 4"),
        (r#"{"path": "api"}"#, "line 5: path"),
        (r#"{"url": "/"}"#, "line 5: unknown field `url`"),
        (r#"{"path": "/", "method": "FETCH"}"#, "line 5: method"),
        ("GET /", "line 5: invalid JSON"),
    ] {
        let output = feeding(&mut session.run("batch"), &format!("{input}\n{line}")).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.stdout.is_empty() && message.contains(cause) && message.lines().count() == 1,
            "{message}"
        );
    }
}

#[test]
#[ignore = "needs util-linux's script, for a terminal"]
fn a_terminal_gets_tables_in_which_users_text_stays_text() {
    let session = Session::start();
    let hostile = "\u{1b}]0;title\u{7}\u{9b}2J\u{202e}";
    succeeds(session.run("put").args([hostile, hostile, "--schema", hostile]));
    for (arguments, expected) in [
        ("ls", "KEY"),
        ("tree", "└── "),
        ("query --prefix cckv:// --json", "\"cckv\""),
        ("get \"$KEY\"", "createdAt"),
        ("get \"$KEY/\"", "createdAt"),
        ("get \"$KEY/x\"", "404"),
    ] {
        let line = format!("{} {arguments} --identity me.json", env!("CARGO_BIN_EXE_precast"));
        let mut script = Command::new("script");
        script
            .args(["-qc", &line, "/dev/null"])
            .current_dir(session.folder.path())
            .envs([("KEY", hostile), ("TERM", "dumb")]);
        let screen = String::from_utf8(script.output().unwrap().stdout).unwrap();
        assert!(screen.contains(expected) && screen.contains("\\u202e"), "{screen}");
        assert!(!screen.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{screen:?}");
    }
}

#[test]
fn completions_know_the_commands() {
    assert!(succeeds(&mut precast(&std::env::temp_dir(), "completions bash")).contains("--orderby"));
}
