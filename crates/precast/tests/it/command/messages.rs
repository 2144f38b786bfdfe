//! Common mistakes get a message that says what to do.

use std::fs;

use super::client::Session;
use crate::harness::*;

#[test]
fn a_damaged_key_file_is_named_and_never_quoted() {
    let session = Session::start();
    let whole = fs::read_to_string(session.folder.path().join("me.json")).unwrap();
    let secret = whole.split('"').nth(3).unwrap();
    for (text, cause) in
        [(whole[..100].to_owned(), "line 3"), (whole.replace(secret, &secret[1..]), "secretKey")]
    {
        fs::write(session.folder.path().join("bad.json"), text).unwrap();
        let message = String::from_utf8(session.as_user("bad", "ls").output().unwrap().stderr).unwrap();
        assert!(
            ["bad.json", cause, "recovery phrase"].iter().all(|words| message.contains(words)),
            "{message}"
        );
        assert!(!message.contains(&secret[1..]));
    }
    fs::write(session.folder.path().join("precast-data/server.key"), &secret[1..]).unwrap();
    fails(&mut session.guest("users"), "every backup has a copy");
}

#[test]
fn writing_before_registering_says_to_register() {
    let session = Session::start();
    succeeds(&mut session.as_user("new", "identity new"));
    for command in ["put a 1", "put --from -", "rm a", "share a --nobody", "subkey new bot.json"] {
        fails(
            feeding(&mut session.as_user("new", command), r#"{"key": "a", "value": 1}"#),
            "run `precast register`",
        );
    }
}

#[test]
fn https_to_a_plain_port_suggests_http() {
    let session = Session::start();
    let url = &session.process.url;
    fails(&mut session.run(&format!("ls --server {}", url.replace("http", "https"))), &format!("try {url}"));
}

#[test]
fn rm_of_a_key_that_only_has_keys_below_it_names_the_range() {
    let session = Session::start();
    session.quietly(&["put notes/1 x"]);
    fails(&mut session.run("rm notes"), "rm 'notes*'");
}
