//! An output never takes the place of a key, and goes where its path leads.

use std::{fs, os::unix::fs::symlink};

use super::client::Session;
use crate::harness::*;

#[test]
fn export_overwrites_no_key_under_any_name() {
    let session = Session::start();
    let path = |name: &str| session.folder.path().join(name);
    succeeds(&mut session.run("subkey new bot.json"));
    symlink("me.json", path("link")).unwrap();
    fs::hard_link(path("me.json"), path("twin")).unwrap();
    fs::write(path("phrase.json"), succeeds(&mut session.as_user("other", "identity new"))).unwrap();
    for name in [
        "me.json",
        "./me.json",
        "link",
        "twin",
        "bot.json",
        "phrase.json",
        "precast-data/server.key",
        "precast-data/data.mdb",
        "precast-data/lock.mdb",
    ] {
        let before = fs::read(path(name)).unwrap();
        fails(&mut session.run(&format!("export {name}")), "never overwritten");
        assert_eq!(fs::read(path(name)).unwrap(), before, "{name}");
    }
    let appended = fs::File::options().append(true).open(path("me.json")).unwrap();
    fails(session.run("export").stdout(appended), "never overwritten");

    session.quietly(&[r#"put k {"secretKey":1,"phrase":2}"#, "export all.jsonl", "export all.jsonl"]);
}

#[test]
fn outputs_go_through_links_and_into_devices() {
    let session = Session::start();
    let path = |name: &str| session.folder.path().join(name);
    let export = succeeds(&mut session.run("export"));
    fs::create_dir_all(path("disk/empty")).unwrap();
    fs::write(path("disk/old"), "old").unwrap();
    for (command, target) in
        [("export {}", "old"), ("export {}", "missing"), ("subkey new {}", "bot"), ("backup {}/", "empty")]
    {
        let link = format!("to-{target}");
        symlink(format!("disk/{target}"), path(&link)).unwrap();
        succeeds(&mut session.run(&command.replace("{}", &link)));
        assert!(path(&link).is_symlink() && path(&link).exists(), "{command}");
    }
    assert_eq!(fs::read_to_string(path("disk/old")).unwrap(), export);
    assert!(path("disk/empty/server.key").exists());

    succeeds(std::process::Command::new("mkfifo").arg(path("pipe")));
    let pipe = path("pipe");
    let reader = std::thread::spawn(move || fs::read_to_string(pipe).unwrap());
    succeeds(&mut session.run("export pipe"));
    assert!(!path("pipe").is_file() && reader.join().unwrap().starts_with(&export));
}
